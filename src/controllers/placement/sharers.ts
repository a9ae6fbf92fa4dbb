// What the policies that send one object to one cluster ask for together. They must all want the same copy.
import { byAge, defineMemo, type Reader } from "../../runtime/index.js";
import { formerPlanOf, termsOfPlan } from "./rollout/plans.js";
import { demandsOn, destinationsOf, wantsStatus } from "./selection.js";
import type { ClusterItem } from "./cluster-items.js";

export interface JointTerms {
  /** As between clauses, so between policies: one that asks for these decides for all. */
  createOnly: boolean;
  wantsStatus: boolean;
  /** The policy with the oldest DeliveryPlan, if any has one. Its stages and overrides hold. */
  decider?: string;
}

export const selectsCluster = defineMemo({
  name: "policy selects cluster",
  compute: (read, policy: string, cluster: string): boolean => read.memo(destinationsOf, policy).includes(cluster),
});

export function jointTermsOf(clusterItem: ClusterItem, sender: string, read: Reader): JointTerms {
  const { type, cluster, stored } = clusterItem;
  const demands = demandsOn(type, clusterItem, read).filter(({ policy }) => read.memo(selectsCluster, policy, cluster));
  const policies = demands.map(({ policy }) => policy);
  const plans = policies.flatMap((policy) => read.memo(termsOfPlan, policy) ?? read.memo(formerPlanOf, policy) ?? []);
  const [oldest] = plans.sort(byAge);
  // What only an earlier revision has is sent as that has it, unless another plan has taken it over.
  const fallback = stored ? sender : undefined;
  return {
    createOnly: demands.some(({ modulations }) => modulations.createOnly),
    wantsStatus: demands.some(({ modulations }) => wantsStatus(modulations)),
    decider: oldest?.metadata.name ?? fallback,
  };
}

// What a policy makes of its DeliveryPlan: which clusters wait, and why.
import { APPROVE, defineMemo, digest, someOf } from "../../../runtime/index.js";
import type { ParentResult, ItemStage, Problem, Reader } from "../../../runtime/index.js";
import type { BindingPolicy } from "../api.js";
import type { PolicyState } from "../policy-state.js";
import { destinationsOf, selectionOf } from "../selection.js";
import { DeliveryPlan } from "./api.js";
import { clustersByStage, termsOfPlan } from "./plans.js";
import { factsOf } from "./progress.js";
import { isBehind, sourceOf } from "./sources.js";

type Staging = Pick<ParentResult<PolicyState>, "stages" | "pending" | "state" | "approval" | "problems">;

/** A creationTimestamp is rounded down to the second, so the real wait is at least two seconds. */
const PLAN_GRACE_MS = 3000;

/** The sync that prunes a plan may go on to change the objects, or apply the plan again. */
const PRUNE_GRACE_MS = 60_000;

export const AWAITS_PLAN = "The policy is new, and a DeliveryPlan for it may be about to follow";

const allWaiting = (clusters: readonly string[], name: string): Map<string, ItemStage> =>
  new Map(clusters.map((cluster) => [cluster, { name, waits: true }]));

const stagesOf = defineMemo({
  name: "stages of",
  compute(read, policy: string): Map<string, ItemStage> {
    const stages = read.memo(termsOfPlan, policy)?.spec.stages ?? [];
    const byCluster = new Map<string, ItemStage>();
    for (const { stage, names } of clustersByStage(stages, read.memo(destinationsOf, policy), read)) {
      for (const cluster of names) {
        const { waits } = read.memo(sourceOf, policy, cluster);
        const itemStage = { name: stage.name, waits, isBehind: read.memo(isBehind, policy, cluster) };
        if (stages.length > 0 || waits) byCluster.set(cluster, itemStage);
      }
    }
    return byCluster;
  },
});

/** When this process began to ask. It bounds a wait, also where the hub's clock is ahead of ours. */
const firstSeen = defineMemo({ name: "first sight of", compute: (read, _subject: string): number => read.now() });

/** Tools apply a policy and its plan one after the other, in either order. */
function mayGetPlan({ metadata: { uid, creationTimestamp } }: BindingPolicy, read: Reader): boolean {
  if (!uid || !creationTimestamp || read.skipsWaits) return false;
  const created = Date.parse(creationTimestamp);
  if (read.passed(Math.min(created, read.memo(firstSeen, uid)) + PLAN_GRACE_MS)) return false;
  return read.attempt(() => read.require(DeliveryPlan)).problem === undefined;
}

/** Without its plan, a policy would send everything at once, and without the overrides. */
function afterPlanDeleted({ metadata }: BindingPolicy, planUid: string | undefined, read: Reader): Staging {
  const { name, annotations } = metadata;
  if (read.skipsWaits) {
    const message = `DeliveryPlan ${name} is gone, so any change to a cluster waits for approval`;
    return { problems: [{ severity: "Warning", reason: "PlanDeleted", message, remedy: "Keep it, or approve then." }] };
  }
  const clusters = read.memo(destinationsOf, name);
  const stages = allWaiting(clusters, "(no plan)");
  const { types, gaps } = read.memo(selectionOf, name);
  const token = digest([name, planUid, types.flatMap(({ objects }) => objects.map(({ content }) => content))], 12);
  const facts = clusters.map((cluster) => factsOf(name, cluster, read));
  const mayChange = facts.filter(({ isInStep, isDoubted }) => !isInStep || isDoubted || gaps.length > 0);
  const isHarmless = mayChange.length === 0 && read.passed(read.memo(firstSeen, `without ${planUid}`) + PRUNE_GRACE_MS);
  // The clusters go on waiting until this is stored.
  if (isHarmless || annotations?.[APPROVE] === token) return { stages, state: {} };
  if (mayChange.length === 0) return { stages };
  if (mayChange.every(({ health }) => !health)) return { stages, pending: "Waiting to hear from every cluster" };
  const names = someOf(mayChange.map((cluster) => cluster.name));
  const problem: Problem = {
    severity: "Error",
    reason: "PlanDeleted",
    message: `DeliveryPlan ${name} is gone, and without it ${names} may change at once, so nothing is delivered`,
    remedy: `Apply the plan again. To go on without it: kubectl annotate --overwrite bindingpolicies.control.kubestellar.io/${name} ${APPROVE}=${token}`,
  };
  return { stages, problems: [problem], approval: { token, subject: `delivery without a plan, to ${names},` } };
}

export function stagingOf(policy: BindingPolicy, state: PolicyState | undefined, read: Reader): Staging {
  const { name } = policy.metadata;
  const plan = read.memo(termsOfPlan, name);
  if (!plan && state?.plan && !read.fromFiles) return afterPlanDeleted(policy, state.plan.uid, read);
  if (!plan) {
    const clusters = read.memo(destinationsOf, name);
    return mayGetPlan(policy, read) ? { stages: allWaiting(clusters, "(new)"), pending: AWAITS_PLAN } : {};
  }
  const stages = read.memo(stagesOf, name);
  if (read.fromFiles) return { stages };
  const { uid, creationTimestamp } = plan.metadata;
  const waiting = [...stages].flatMap(([cluster, { isBehind }]) => (isBehind ? cluster : []));
  const pending = `DeliveryPlan ${name} holds the current content back from ${someOf(waiting)}`;
  return { stages, state: { plan: { uid, creationTimestamp } }, pending: waiting.length > 0 ? pending : undefined };
}

// Which content each cluster is given. Only a state that is stored counts, so a crash never lets a cluster go early.
import { defineMemo } from "../../../runtime/index.js";
import type { ClusterRecord, RolloutState } from "./api.js";
import { undoShownBy } from "./history.js";
import { formerPlanOf, planOf, termsOfPlan } from "./plans.js";
import { draftOf, isIntact, planId } from "./revisions.js";
import { PLAIN, storedVariant, variantOf } from "./variants.js";

/** In place of a revision: what the hub has now. */
export const HUB = "";

export interface Source {
  revision: string;
  /** Default: by the cluster's labels and properties as they are now. */
  variant?: string;
  /**
   * It is not known which revision the cluster runs: it is new, or the plan is, or the plan's state was lost. It is then
   * only compared with `revision`, and keeps what it has.
   */
  waits: boolean;
}

interface Assignments extends Pick<RolloutState, "revision" | "hub"> {
  clusters: Map<string, Pick<ClusterRecord, "revision" | "variant">>;
}

/** Without health and times, so that their changes concern no object. */
const assignmentsOf = defineMemo({
  name: "revisions assigned by",
  compute(read, name: string): Assignments | undefined {
    const stored = read.stateOf(planId(name)) as RolloutState | undefined;
    const plan = stored ? undefined : planOf(name, read);
    const state = plan ? undoShownBy(plan) : stored;
    if (!state) return undefined;
    const clusters = new Map(state.clusters.map(({ name, revision, variant }) => [name, { revision, variant }]));
    return { revision: state.revision, hub: state.hub, clusters };
  },
});

/** Where the fleet is heading: the hub, unless that has been undone and has not changed since. */
export const goalOf = defineMemo({
  name: "revision wanted by",
  compute(read, policy: string): string {
    if (read.fromFiles || !read.memo(termsOfPlan, policy)) return HUB;
    const { revision = HUB, hub = revision } = read.memo(assignmentsOf, policy) ?? {};
    if (revision === hub) return HUB;
    return (read.memo(draftOf, policy).id ?? hub) === hub ? revision : HUB;
  },
});

export const sourceOf = defineMemo({
  name: "revision for",
  compute(read, policy: string, cluster: string): Source {
    const plan = read.memo(termsOfPlan, policy);
    if (!plan) return { revision: HUB, waits: !read.skipsWaits && read.memo(formerPlanOf, policy) !== undefined };
    const isStaged = !!plan.spec.stages?.length && !read.skipsWaits && !read.fromFiles;
    const running = isStaged ? read.memo(assignmentsOf, policy)?.clusters.get(cluster) : undefined;
    const { revision, variant = PLAIN } = running ?? {};
    if (revision && read.memo(isIntact, policy, revision) && read.memo(storedVariant, policy, variant))
      return { revision, variant, waits: false };
    const goal = read.memo(goalOf, policy);
    if (goal !== HUB && !read.memo(isIntact, policy, goal)) return { revision: HUB, waits: true };
    return { revision: goal, waits: isStaged };
  },
});

/** Whether a cluster has yet to be given what the fleet is heading for. */
export const isBehind = defineMemo({
  name: "lag of",
  compute(read, policy: string, cluster: string): boolean {
    const { revision, variant, waits } = read.memo(sourceOf, policy, cluster);
    if (variant === undefined) return waits;
    if (revision !== (read.memo(goalOf, policy) || read.memo(draftOf, policy).id)) return true;
    return variant !== read.memo(variantOf, policy, revision, cluster).key;
  },
});

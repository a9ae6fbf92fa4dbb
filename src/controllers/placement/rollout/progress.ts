// How a cluster stands on what it is given.
import { defineMemo, describeRef, HEALTHY } from "../../../runtime/index.js";
import type { Health, ClusterProgress, Reader } from "../../../runtime/index.js";
import { policyId } from "../api.js";
import { isClusterCredential } from "../inventory.js";
import { isHeldBack, isSameEverywhere, preparedFor } from "../manifests.js";
import type { ClusterItem } from "../cluster-items.js";
import type { ClusterFacts } from "./advance.js";
import { contentOf } from "./revisions.js";
import { goalOf, isBehind, sourceOf } from "./sources.js";

interface Survey {
  /** How many objects the cluster is sent. */
  size: number;
  /** Why one of them cannot be made. */
  fault?: string;
  /** Another plan, which decides for one of them and still holds it back. */
  awaits?: string;
}

/** How many of a revision's objects are the same for every cluster, and the others, which each must look at for itself. */
const varyingIn = defineMemo({
  name: "objects that vary by cluster in",
  compute(read, policy: string, revision: string): { same: number; varying: Omit<ClusterItem, "cluster">[] } {
    const sent = [...read.memo(contentOf, policy, revision).values()].filter((one) => !isClusterCredential(one, read));
    // eslint-disable-next-line attempts/take-problem -- Each cluster's survey meets it again, and reports it.
    const varying = sent.filter((ordered) => !read.attempt(() => isSameEverywhere(ordered, policy, read)).value);
    return { same: sent.length - varying.length, varying };
  },
});

/** Of what a cluster is given `now`, or `next`. */
const surveyOf = defineMemo({
  name: "content for",
  compute(read, policy: string, cluster: string, when: "now" | "next"): Survey {
    const source = when === "now" ? read.memo(sourceOf, policy, cluster) : undefined;
    const revision = source?.revision ?? read.memo(goalOf, policy);
    const { same, varying } = read.memo(varyingIn, policy, revision);
    const survey: Survey = { size: same };
    for (const ordered of varying) {
      const clusterItem = { ...ordered, cluster, variant: source?.variant };
      const attempt = read.attempt(() => preparedFor(clusterItem, policy, read));
      const { value: prepared, problem } = attempt.value ?? { problem: attempt.problem, value: undefined };
      survey.fault ??= problem?.message;
      if (prepared?.manifest) survey.size++;
      const { decider = policy } = prepared ?? {};
      if (decider !== policy && isHeldBack(clusterItem, decider, read)) survey.awaits ??= decider;
    }
    return survey;
  },
});

function healthIn({ worst, leftovers }: ClusterProgress, { awaits }: Survey): Health {
  if (worst) {
    // An object that cannot be judged has until the deadline.
    const isUnjudged = worst.is === "unknown" && !worst.isSilent;
    const message = `${describeRef({ ...worst.object, cluster: undefined })}: ${worst.message}`;
    return { is: isUnjudged ? "progressing" : worst.is, message };
  }
  if (awaits) return { is: "progressing", message: `DeliveryPlan ${awaits} holds back an object that it shares` };
  return leftovers > 0 ? { is: "progressing", message: `objects are yet to be deleted: ${leftovers}` } : HEALTHY;
}

type Progress = ClusterFacts & Pick<ClusterProgress, "unlisted" | "isHeld">;

const progressOf = defineMemo({
  name: "progress of",
  compute(read, policy: string, name: string): Progress {
    const { revision, variant, waits } = read.memo(sourceOf, policy, name);
    const survey = read.memo(surveyOf, policy, name, "now");
    const next = !waits && read.memo(isBehind, policy, name) ? read.memo(surveyOf, policy, name, "next") : survey;
    const progress = read.clusterProgress(policyId(policy), name);
    const { total, inStep, loading, leftovers, isDoubted, isHeld, unlisted } = progress;
    const isKnown = loading === 0 && total >= survey.size;
    return {
      name,
      revision,
      variant,
      isDoubted,
      isHeld,
      unlisted,
      isCompared: waits,
      isInStep: isKnown && inStep === total && leftovers === 0 && !survey.fault && !survey.awaits,
      health: isKnown ? healthIn(progress, survey) : undefined,
      fault: next.fault,
    };
  },
});

export const isStillServed = defineMemo({
  name: "there are objects for",
  compute(read, policy: string, cluster: string): boolean {
    const { total, leftovers, isHeld } = read.clusterProgress(policyId(policy), cluster);
    return total + leftovers > 0 || isHeld;
  },
});

/**
 * A kind that cannot be listed may hide objects that are yet to be deleted, so the cluster is then neither in step nor
 * healthy. `mayHave` tells which kinds the policy may have left there.
 */
export function factsOf(
  policy: string,
  cluster: string,
  read: Reader,
  mayHave: (type: { group: string; kind: string }) => boolean = () => true,
): ClusterFacts & { isHeld: boolean } {
  const { unlisted, ...facts } = read.memo(progressOf, policy, cluster);
  const hidden = unlisted.filter(mayHave);
  if (hidden.length === 0) return facts;
  if (facts.health?.is === "failed") return { ...facts, isInStep: false };
  const message = hidden.find(({ problem }) => problem)?.problem?.message;
  const health: Health | undefined = message === undefined ? undefined : { is: "unknown", message };
  return { ...facts, isInStep: false, health };
}

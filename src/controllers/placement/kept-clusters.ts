import { defineMemo, DELETION_POLICY, refTo, type Problem, type Reader } from "../../runtime/index.js";
import { ManagedCluster } from "./api.js";

interface ClusterTerms {
  /** Nothing is to be deleted from it. */
  isKept: boolean;
  isLeaving: boolean;
}

/** A memo, so that a cluster's other changes do not concern its cluster items. */
export const termsOfCluster = defineMemo({
  name: "deletion policy of cluster",
  compute(read, name: string): ClusterTerms {
    const { annotations, deletionTimestamp } = read.get(ManagedCluster, { name })?.metadata ?? {};
    // Whoever misspells Keep meant to keep.
    return { isKept: (annotations?.[DELETION_POLICY] ?? "Delete") !== "Delete", isLeaving: !!deletionTimestamp };
  },
});

/** Also the user's proof that the annotation was seen, which must come before the cluster is deleted. */
export const keptWarnings = (clusters: readonly string[], read: Reader): Problem[] =>
  clusters
    .filter((name) => read.memo(termsOfCluster, name).isKept)
    .map((name) => ({
      severity: "Warning",
      reason: "ClusterKept",
      object: refTo(ManagedCluster, { name }),
      message: `Nothing is deleted from cluster ${name}`,
      remedy: `To prune there again, remove ${DELETION_POLICY} from its ManagedCluster.`,
    }));

// Splits a policy into one item per cluster and object.
import { defineMemo, ensure, someOf } from "../../runtime/index.js";
import type { Problem, Reader } from "../../runtime/index.js";
import { deliverablesOf } from "./deliverables.js";
import { isClusterCredential } from "./inventory.js";
import { describeObject } from "./names.js";
import { contentOf, type StoredObject } from "./rollout/revisions.js";
import { goalOf, HUB, sourceOf } from "./rollout/sources.js";
import { destinationsOf, isPaused, registeredClusters } from "./selection.js";
import { itemKey, keyPrefix, type OrderedSubject } from "./subjects.js";
import { KUBECONFIG } from "./withheld.js";

export interface ClusterItem extends OrderedSubject {
  cluster: string;
  /** Set if its content comes from a revision, and not from the hub as it is now. */
  stored?: StoredObject;
  /** With `stored`: the key of the cluster's stored variant. Default: its labels and properties as they are now. */
  variant?: string;
  /** The cluster's revision has it, and the one that is being rolled out does not. */
  isLeaving?: boolean;
  /** Set if nothing is sent, and what an earlier delivery left on the cluster is only let go of. */
  withheld?: string;
}

/** In place of a cluster, in the keys of the items that return status. */
export const ON_HUB = "@hub";

/** The withheld objects whose copies, if there are any, must not be pruned. */
const releasedBy = defineMemo({
  name: "objects left to each cluster by",
  compute: (read, policy: string): Omit<ClusterItem, "cluster">[] =>
    read
      .memo(deliverablesOf, policy)
      .objects.flatMap(({ type, namespace, name, withheld }) =>
        withheld?.leavesCopies ? { type, namespace, name, prerequisites: [], withheld: withheld.reason } : [],
      ),
});

/** A paused policy may have objects on a cluster that its Binding does not list, since that can lag or be deleted. */
const clustersOf = (policy: string, read: Reader): string[] =>
  read.memo(isPaused, policy) ? registeredClusters(read) : read.memo(destinationsOf, policy);

/** What a revision has, and the fleet is to lose. It follows the hub at once, so that the brake sees it with the edit. */
const leavingFrom = defineMemo({
  name: "objects that are to leave",
  compute(read, policy: string, revision: string): Set<string> {
    if (revision === HUB) return new Set();
    const goal = read.memo(contentOf, policy, read.memo(goalOf, policy));
    const unknown = read.memo(deliverablesOf, policy).gaps.map((gap) => keyPrefix("", gap));
    const keys = [...read.memo(contentOf, policy, revision).keys()];
    return new Set(keys.filter((key) => !goal.has(key) && !unknown.some((prefix) => key.startsWith(prefix))));
  },
});

/** A memo, so that a cluster which moves to another revision costs nothing for the others. */
const clusterItemsTo = defineMemo({
  name: "objects for",
  compute(read, policy: string, cluster: string): Map<string, ClusterItem> {
    const clusterItems = new Map<string, ClusterItem>();
    const { revision, variant } = read.memo(sourceOf, policy, cluster);
    const leaving = read.memo(leavingFrom, policy, revision);
    for (const [key, ordered] of read.memo(contentOf, policy, revision)) {
      const clusterItem: ClusterItem = revision === HUB ? { ...ordered, cluster } : { ...ordered, cluster, variant };
      if (leaving.has(key)) clusterItem.isLeaving = true;
      clusterItems.set(cluster + key, clusterItem);
    }
    for (const ordered of read.memo(releasedBy, policy))
      clusterItems.set(itemKey(cluster, ordered), { ...ordered, cluster });
    return clusterItems;
  },
});

export function* clusterItemsOf(policy: string, read: Reader): Iterable<[string, ClusterItem]> {
  for (const cluster of clustersOf(policy, read)) yield* read.memo(clusterItemsTo, policy, cluster);
}

/** The beginnings of the keys of cluster items that may exist, but whose type cannot be listed. */
export function unknownClusterItems(policy: string, read: Reader): string[] {
  const { gaps } = read.memo(deliverablesOf, policy);
  return [ON_HUB, ...clustersOf(policy, read)].flatMap((cluster) => gaps.map((gap) => keyPrefix(cluster, gap)));
}

/** Names what is selected, and stays on the hub. What a person may miss is also a warning. */
export function withheldBy(policy: string, read: Reader): { notes: string[]; problems: Problem[] } {
  const byReason = new Map<string, { remedy?: string; names: string[] }>();
  for (const object of read.memo(deliverablesOf, policy).objects) {
    const { withheld } = object;
    if (!withheld) continue;
    const isRegistered = withheld.reason === KUBECONFIG.reason && isClusterCredential(object, read);
    const { reason, remedy } = isRegistered ? { reason: "a cluster's kubeconfig", remedy: undefined } : withheld;
    ensure(byReason, reason, () => ({ remedy, names: [] })).names.push(describeObject(object));
  }
  const notes: string[] = [];
  const problems: Problem[] = [];
  for (const [reason, { remedy, names }] of byReason) {
    notes.push(`not delivered: ${reason} (${names.length}): ${someOf(names)}`);
    const message = `${someOf(names, undefined, 10)}: ${reason} is not delivered`;
    if (remedy) problems.push({ severity: "Warning", reason: "Withheld", message, remedy });
  }
  return { notes, problems };
}

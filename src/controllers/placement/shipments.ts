// Splits a policy into one shipment per cluster and object.
import { defineMemo, ensure, nameKey, someOf } from "../../runtime/index.js";
import type { ApiResource, ObjectName, Problem, Reader } from "../../runtime/index.js";
import { isClusterCredential } from "./inventory.js";
import { destinationsOf, isPaused, registeredClusters, selectionOf } from "./selection.js";
import { KUBECONFIG } from "./withheld.js";

export interface Subject extends ObjectName {
  type: ApiResource;
}

interface Cargo extends Subject {
  /** Its Namespace and CRD, where the same policy selects them. */
  prerequisites: Subject[];
}

export interface Shipment extends Cargo {
  cluster: string;
  /** Set if nothing is sent, and what an earlier delivery left on the cluster is only let go of. */
  withheld?: string;
}

const isNamespace = ({ group, plural }: ApiResource): boolean => group === "" && plural === "namespaces";
const isCrd = ({ group, plural }: ApiResource): boolean =>
  group === "apiextensions.k8s.io" && plural === "customresourcedefinitions";

/** Deleting one of these would take along objects that are not ours. */
export const holdsOtherObjects = (type: ApiResource): boolean => isNamespace(type) || isCrd(type);

/** The selection without versions and digests, so that a change of content leaves the list of shipments alone. */
export const cargoOf = defineMemo({
  name: "objects delivered by",
  compute(read, policy: string): Cargo[] {
    const subjects = read
      .memo(selectionOf, policy)
      .types.flatMap(({ type, objects }) =>
        objects.flatMap(({ namespace, name, withheld }) => (withheld ? [] : { type, namespace, name })),
      );
    const byName = (wanted: (type: ApiResource) => boolean): Map<string, Subject> =>
      new Map(subjects.filter(({ type }) => wanted(type)).map((subject) => [subject.name, subject]));
    const [namespaces, crds] = [byName(isNamespace), byName(isCrd)];
    return subjects.map((subject) => {
      const { type, namespace = "" } = subject;
      const prerequisites = [namespaces.get(namespace), crds.get(`${type.plural}.${type.group}`)];
      return { ...subject, prerequisites: prerequisites.filter((one) => one !== undefined) };
    });
  },
});

/** In place of a cluster, in the keys of the items that return status. */
export const ON_HUB = "@hub";

/** Keys are stored in ownership marks, so their form must never change. */
const keyPrefix = (cluster: string, { group, plural }: { group: string; plural?: string }): string =>
  `${cluster}/${group || "core"}/${plural === undefined ? "" : `${plural}/`}`;

export const itemKey = (cluster: string, subject: Subject): string =>
  keyPrefix(cluster, subject.type) + nameKey(subject);

/** The withheld objects whose copies, if there are any, must not be pruned. */
const releasedBy = defineMemo({
  name: "objects left to each cluster by",
  compute: (read, policy: string): Omit<Shipment, "cluster">[] =>
    read
      .memo(selectionOf, policy)
      .types.flatMap(({ type, objects }) =>
        objects.flatMap(({ namespace, name, withheld }) =>
          withheld?.leavesCopies ? { type, namespace, name, prerequisites: [], withheld: withheld.reason } : [],
        ),
      ),
});

/** A paused policy may have objects on a cluster that its Binding does not list, since that can lag or be deleted. */
const clustersOf = (policy: string, read: Reader): string[] =>
  read.memo(isPaused, policy) ? registeredClusters(read) : read.memo(destinationsOf, policy);

export function shipmentsOf(policy: string, read: Reader): Map<string, Shipment> {
  const shipments = new Map<string, Shipment>();
  for (const cluster of clustersOf(policy, read)) {
    for (const cargo of [...read.memo(cargoOf, policy), ...read.memo(releasedBy, policy)]) {
      shipments.set(itemKey(cluster, cargo), { ...cargo, cluster });
    }
  }
  return shipments;
}

/** The beginnings of the keys of shipments that may exist, but whose type cannot be listed. */
export function unknownShipments(policy: string, read: Reader): string[] {
  const { gaps } = read.memo(selectionOf, policy);
  return [ON_HUB, ...clustersOf(policy, read)].flatMap((cluster) => gaps.map((gap) => keyPrefix(cluster, gap)));
}

/** Names what is selected, and stays on the hub. What a person may miss is also a warning. */
export function withheldBy(policy: string, read: Reader): { notes: string[]; problems: Problem[] } {
  const byReason = new Map<string, { remedy?: string; names: string[] }>();
  for (const { type, objects } of read.memo(selectionOf, policy).types) {
    for (const { namespace, name, withheld } of objects) {
      if (!withheld) continue;
      const isRegistered =
        withheld.reason === KUBECONFIG.reason && isClusterCredential({ type, namespace, name }, read);
      const { reason, remedy } = isRegistered ? { reason: "a cluster's kubeconfig", remedy: undefined } : withheld;
      ensure(byReason, reason, () => ({ remedy, names: [] })).names.push(
        `${type.kind} ${nameKey({ namespace, name })}`,
      );
    }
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

// The objects that a policy delivers, by name.
import { defineMemo, nameKey, type ApiResource, type ObjectName } from "../../runtime/index.js";
import { selectionOf } from "./selection.js";

export interface Subject extends ObjectName {
  type: ApiResource;
}

export interface Cargo extends Subject {
  /** Its Namespace and CRD, where the same policy selects them. */
  prerequisites: Subject[];
}

const isNamespace = ({ group, plural }: ApiResource): boolean => group === "" && plural === "namespaces";
const isCrd = ({ group, plural }: ApiResource): boolean =>
  group === "apiextensions.k8s.io" && plural === "customresourcedefinitions";

/** Deleting one of these would take along objects that are not ours. */
export const holdsOtherObjects = (type: ApiResource): boolean => isNamespace(type) || isCrd(type);

export function withPrerequisites(subjects: readonly Subject[]): Cargo[] {
  const byName = (wanted: (type: ApiResource) => boolean): Map<string, Subject> =>
    new Map(subjects.filter(({ type }) => wanted(type)).map((subject) => [subject.name, subject]));
  const namespaces = byName(isNamespace);
  const crds = byName(isCrd);
  return subjects.map((subject) => {
    const { type, namespace = "" } = subject;
    const prerequisites = [namespaces.get(namespace), crds.get(`${type.plural}.${type.group}`)];
    return { ...subject, prerequisites: prerequisites.filter((one) => one !== undefined) };
  });
}

/** The selection without versions and digests, so that a change of content leaves the list of shipments alone. */
export const cargoOf = defineMemo({
  name: "objects delivered by",
  compute: (read, policy: string): Cargo[] =>
    withPrerequisites(
      read
        .memo(selectionOf, policy)
        .types.flatMap(({ type, objects }) =>
          objects.flatMap(({ namespace, name, withheld }) => (withheld ? [] : { type, namespace, name })),
        ),
    ),
});

/** Keys are stored in ownership marks, so their form must never change. */
export const keyPrefix = (cluster: string, { group, plural }: { group: string; plural?: string }): string =>
  `${cluster}/${group || "core"}/${plural === undefined ? "" : `${plural}/`}`;

export const itemKey = (cluster: string, subject: Subject): string =>
  keyPrefix(cluster, subject.type) + nameKey(subject);

import { isRecord, LAST_APPLIED, type AnyObject, type Metadata } from "../../kube/objects.js";
import { own } from "../values.js";

const USER_TOOLS = /^(kubectl|helm|argocd|kustomize)/;

function merge(stored: unknown, applied: unknown, owned: unknown): unknown {
  if (Array.isArray(applied) && Array.isArray(stored) && stored.length === applied.length) {
    return applied.map((item, index) => merge(stored[index], item, undefined));
  }
  if (!isRecord(stored) || !isRecord(applied)) return applied;
  const ownedAt = (key: string): unknown => (isRecord(owned) ? own(owned, `f:${key}`) : undefined);
  const entries = Object.keys({ ...stored, ...applied }).flatMap((key): [string, unknown][] => {
    const [was, now, ours] = [own(stored, key), own(applied, key), ownedAt(key)];
    if (now !== undefined) return [[key, merge(was, now, ours)]];
    if (!isRecord(ours)) return [[key, was]];
    const rest = isRecord(was) && Object.keys(ours).length > 0 ? merge(was, {}, ours) : {};
    return Object.keys(rest as object).length > 0 ? [[key, rest]] : [];
  });
  return Object.fromEntries(entries);
}

/** What a forced apply leaves: our fields set, those that we no longer send gone, and the rest as it was. */
export function predictApply(stored: AnyObject, applied: AnyObject, fieldManager: string): AnyObject {
  const ours = stored.metadata.managedFields?.find(
    (entry) => entry.manager === fieldManager && entry.operation === "Apply",
  );
  return merge(stored, applied, ours?.fieldsV1) as AnyObject;
}

/** The labels or annotations that an earlier apply by a user set, and that the next one removes unless it repeats them. */
function formerlyApplied({ metadata }: AnyObject, map: "labels" | "annotations"): string[] {
  const at = (value: unknown, key: string): unknown => (isRecord(value) ? own(value, key) : undefined);
  const serverSide = (metadata.managedFields ?? [])
    .filter(({ operation, manager = "" }) => operation === "Apply" && USER_TOOLS.test(manager))
    .flatMap(({ fieldsV1 }) =>
      Object.keys(at(at(fieldsV1, "f:metadata"), `f:${map}`) ?? {}).map((key) => key.slice(2)),
    );
  try {
    const clientSide: unknown = JSON.parse(metadata.annotations?.[LAST_APPLIED] ?? "{}");
    return [...serverSide, ...Object.keys(at(at(clientSide, "metadata"), map) ?? {})];
  } catch {
    return serverSide;
  }
}

/** What a user's `kubectl apply` leaves: the file's content, under the stored object's identity and status. */
export function predictUserApply(stored: AnyObject | undefined, applied: AnyObject): AnyObject {
  const { name, namespace } = applied.metadata;
  // A file may be another cluster's export.
  const metadata: Metadata = { ...stored?.metadata, name, namespace };
  for (const map of ["labels", "annotations"] as const) {
    const dropped = stored ? formerlyApplied(stored, map) : [];
    const kept = Object.entries(stored?.metadata[map] ?? {}).filter(([key]) => !dropped.includes(key));
    metadata[map] = { ...Object.fromEntries(kept), ...applied.metadata[map] };
  }
  metadata.ownerReferences ??= applied.metadata.ownerReferences;
  return { ...applied, metadata, status: stored?.status };
}

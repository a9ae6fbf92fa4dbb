import { isRecord, type AnyObject } from "../../kube/objects.js";
import { own } from "../values.js";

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

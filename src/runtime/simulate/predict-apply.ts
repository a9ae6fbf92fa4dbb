import { mayBeCustom } from "../../kube/groups.js";
import { withDigitsOf } from "../../kube/integers.js";
import { parseJson } from "../../kube/json.js";
import { groupOf, isOfKind, isRecord, LAST_APPLIED, type AnyObject, type Metadata } from "../../kube/objects.js";
import type { Kind } from "../api/kind.js";
import { fieldsIn } from "../api/managed-fields.js";
import { merge } from "../clusters/index.js";
import { equal, own } from "../values.js";

/** Server-side, and client-side. What any other manager has set, an apply by kubectl leaves. */
const APPLIERS = ["kubectl", "kubectl-client-side-apply"];

/** What a forced apply leaves: our fields set, those that we no longer send gone, and the rest as it was. */
export function predictApply(stored: AnyObject, applied: AnyObject, fieldManager: string): AnyObject {
  const ours = stored.metadata.managedFields?.find(
    (entry) => entry.manager === fieldManager && entry.operation === "Apply",
  );
  return merge(stored, applied, ours?.fieldsV1) as AnyObject;
}

const ownedByUser = ({ metadata }: AnyObject): Record<string, unknown>[] =>
  (metadata.managedFields ?? []).flatMap(({ operation, manager = "", fieldsV1 = {} }) =>
    operation === "Apply" && APPLIERS.includes(manager) ? [fieldsV1] : [],
  );

const lastApplied = ({ metadata }: AnyObject): Partial<AnyObject> =>
  parseJson(metadata.annotations?.[LAST_APPLIED] ?? "null") ?? {};

/** The labels or annotations that an earlier apply by a user set, and that the next one removes unless it repeats them. */
function formerlyApplied(stored: AnyObject, map: "labels" | "annotations"): string[] {
  const serverSide = ownedByUser(stored).flatMap(({ "f:metadata": owned }) =>
    Object.keys((isRecord(owned) && owned[`f:${map}`]) || {}),
  );
  return [...serverSide.map((key) => key.slice(2)), ...Object.keys(lastApplied(stored).metadata?.[map] ?? {})];
}

/** Whether `later` has every key and item that `earlier` has, all the way down. */
function dropsNothing(earlier: unknown, later: unknown): boolean {
  if (typeof earlier !== "object" || earlier === null) return later !== undefined;
  if (typeof later !== "object" || later === null) return false;
  return Object.entries(earlier).every(([key, value]) =>
    dropsNothing(value, own(later as Record<string, unknown>, key)),
  );
}

/** A built-in kind's spec keeps the defaults that the server gave it, where the last apply shows which those are. */
function withDefaults(stored: AnyObject, applied: AnyObject): unknown {
  if (mayBeCustom({ group: groupOf(applied.apiVersion) })) return applied.spec;
  const owned = ownedByUser(stored)[0]?.["f:spec"];
  const last = lastApplied(stored).spec;
  return owned || (last && dropsNothing(last, applied.spec)) ? merge(stored.spec, applied.spec, owned) : applied.spec;
}

/** `wanted`, with the fields of `stored` that another manager owns, unless the `former` manifest had them. */
function withOthers(stored: unknown, wanted: unknown, owned: unknown, former: unknown): unknown {
  if (!isRecord(stored) || !isRecord(owned) || (wanted !== undefined && !isRecord(wanted))) return wanted;
  const kept = Object.entries(stored).flatMap(([key, value]): [string, unknown][] => {
    const theirs = own(owned, `f:${key}`);
    const now = own(wanted, key);
    const before = isRecord(former) ? own(former, key) : undefined;
    if (!isRecord(theirs)) return [];
    const isWhole = !isRecord(value) || Object.keys(theirs).length === 0;
    const result = isWhole
      ? (now ?? (before === undefined ? value : undefined))
      : withOthers(value, now, theirs, before);
    return result === undefined ? [] : [[key, result]];
  });
  return kept.length > 0 ? { ...withDigitsOf(stored, {}), ...wanted, ...Object.fromEntries(kept) } : wanted;
}

/**
 * What a user's `kubectl apply` leaves: the file's content, under the stored object's identity and status.
 * What the `former` manifest had and this one lacks goes, whoever applied it.
 */
export function predictUserApply(stored: AnyObject | undefined, applied: AnyObject, former?: AnyObject): AnyObject {
  const { name, namespace } = applied.metadata;
  // A file may be another cluster's export.
  const metadata: Metadata = { uid: "(new)", ...stored?.metadata, name, namespace };
  for (const map of ["labels", "annotations"] as const) {
    const dropped = [...(stored ? formerlyApplied(stored, map) : []), ...Object.keys(former?.metadata[map] ?? {})];
    const kept = Object.entries(stored?.metadata[map] ?? {}).filter(([key]) => !dropped.includes(key));
    metadata[map] = { ...Object.fromEntries(kept), ...applied.metadata[map] };
  }
  metadata.ownerReferences ??= applied.metadata.ownerReferences;
  if (!stored) return { ...applied, metadata, status: undefined };
  const others = (stored.metadata.managedFields ?? []).filter(({ manager = "" }) => !APPLIERS.includes(manager));
  // What the file adds must count as written, and what it drops no longer.
  const { managedFields = [] } = stored.metadata;
  const model = (managedFields.find((entry) => !others.includes(entry)) ?? managedFields[0])?.fieldsV1;
  if (model) metadata.managedFields = [...others, { manager: "kubectl", fieldsV1: fieldsIn(applied, model) }];
  const content = others.reduce<unknown>(
    (wanted, { fieldsV1 }) => withOthers(stored, wanted, fieldsV1, former ?? lastApplied(stored)),
    { ...applied, spec: withDefaults(stored, applied) },
  );
  return { ...(content as AnyObject), metadata, status: stored.status };
}

/** The brake judges an edit of a parent more strictly than a change around it, and tells them apart by the generation. */
export function withGeneration(kinds: readonly Kind[], before: AnyObject | undefined, after: AnyObject): AnyObject {
  const { schema } = kinds.find((kind) => isOfKind(after, kind)) ?? {};
  // Only one of the two may have its defaults.
  if (
    !before ||
    !schema ||
    equal(schema.spec.safeParse(before.spec ?? {}).data, schema.spec.safeParse(after.spec ?? {}).data)
  )
    return after;
  return { ...after, metadata: { ...after.metadata, generation: (before.metadata.generation ?? 0) + 1 } };
}

import { applyPatch, type Operation } from "rfc6902";
import { describeRef, isRecord, mapValues, nameKey, refTo } from "../../../runtime/index.js";
import type { AnyObject, ApiResource, Attempt, ObjectName, Problem } from "../../../runtime/index.js";
import type { Override } from "./api.js";
import type { PlacedOverride } from "./plans.js";

/** Each copy may double the object. */
const MAX_COPIES = 8;

export const isOverridden = (
  { apiGroup, resource, namespace, name }: Override["objects"],
  subject: ObjectName & { type: ApiResource },
): boolean =>
  (apiGroup ?? subject.type.group) === subject.type.group &&
  (resource ?? subject.type.plural) === subject.type.plural &&
  (namespace ?? subject.namespace) === subject.namespace &&
  (name ?? subject.name) === subject.name;

/** Unlike `structuredClone`, it keeps the digits of large integers. */
const copyOf = (value: unknown): unknown =>
  typeof value === "object" && value !== null ? mapValues(value, copyOf) : value;

const identityOf = ({ apiVersion, kind, metadata }: AnyObject): string =>
  `${apiVersion} ${kind} ${isRecord(metadata) ? nameKey(metadata) : ""}`;

/** What went wrong, if anything did. It never quotes a value, which may be secret. */
function applyOne(object: AnyObject, operation: Override["patch"][number], identity: string): string | undefined {
  if (/^(add|replace|test)$/.test(operation.op) && !("value" in operation)) return "has no value";
  try {
    const [error] = applyPatch(object, [operation as Operation]);
    if (error) return error.name === "TestError" ? "finds another value" : "names a field that is not there";
  } catch {
    // The library lets JavaScript's own TypeError through, which quotes the value.
    return "names a field inside a value that is neither an object nor a list";
  }
  return identityOf(object) === identity ? undefined : "changes what the object is";
}

export function overridden(
  manifest: AnyObject,
  overrides: readonly PlacedOverride[],
  cluster: string,
): Attempt<AnyObject> {
  const [value, identity] = [copyOf(manifest) as AnyObject, identityOf(manifest)];
  let copies = 0;
  for (const { plan, position, patch } of overrides) {
    for (const [step, operation] of patch.entries()) {
      const isOneTooMany = operation.op === "copy" && ++copies > MAX_COPIES;
      const fault = isOneTooMany ? `is past the limit of ${MAX_COPIES} copies` : applyOne(value, operation, identity);
      if (!fault) continue;
      const object = { ...refTo(manifest), cluster };
      const where = `DeliveryPlan ${plan}: spec.overrides[${position}].patch[${step}] (${operation.op} ${operation.path})`;
      const problem: Problem = {
        ...{ severity: "Error", reason: "OverrideFailed", terminal: true, object },
        message: `${where} ${fault}, in ${describeRef(object)}`,
        remedy:
          "Correct it, or narrow its objects. Use add for a field that may be absent. The delivered version stays.",
      };
      return { problem };
    }
  }
  return { value };
}

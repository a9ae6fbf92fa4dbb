// The JSONPaths that a ManifestWork asks its agent for, and the object that their values add up to.
import { conditionsIn, isRecord, own, type AnyObject } from "../../../runtime/index.js";

/** Whether a key or a condition's type can stand in a path. */
export const fitsPath = (text: string): boolean => /^\w[\w./-]*$/.test(text);

export const fieldPath = (keys: readonly string[]): string =>
  keys.map((key) => `.${key.replaceAll(".", "\\.")}`).join("");

export const conditionPath = (type: string, field: string): string =>
  `.status.conditions[?(@.type=="${type}")].${field}`;

/** It has a value if there is any condition at all. Without a feature gate, the agent returns no list itself. */
export const ANY_CONDITION = ".status.conditions[*].type";

const CONDITION_PATH = /^\.status\.conditions\[\?\(@\.type=="(.+)"\)\]\.(.+)$/;

/** Such as `spec.replicas`, or `Ready.reason` for a condition. */
export const nameOfPath = (path: string): string => path.replace(CONDITION_PATH, ".$1.$2").slice(1);

const keysOf = (path: string): string[] =>
  path
    .split(/(?<!\\)\./)
    .slice(1)
    .map((key) => key.replaceAll("\\.", "."));

/** A copy with a value at these keys, or with none there if it is undefined. */
function withField(holder: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  if (!isRecord(holder)) return value === undefined ? holder : { [key]: withField(undefined, rest, value) };
  const inner = withField(own(holder, key), rest, value);
  if (inner !== undefined) return { ...holder, [key]: inner };
  return Object.fromEntries(Object.entries(holder).filter(([other]) => other !== key));
}

/** `values` is by path, with undefined for what the object lacks. */
export function withValues(base: AnyObject, values: ReadonlyMap<string, unknown>): AnyObject {
  const conditions = new Map<string, object>();
  const fields: { keys: string[]; value: unknown }[] = [];
  for (const [path, value] of values) {
    const [, type, field] = CONDITION_PATH.exec(path) ?? [];
    if (type && field && value !== undefined) conditions.set(type, { type, ...conditions.get(type), [field]: value });
    else if (!type && path !== ANY_CONDITION) fields.push({ keys: keysOf(path), value });
  }
  // Removals go first, or a map that the agent could not return would take along the values in it that it could.
  const absent = fields.filter(({ keys, value }) => value === undefined && keys.length > 1);
  const present = fields.filter(({ value }) => value !== undefined);
  let object = base;
  for (const { keys, value } of [...absent, ...present]) object = withField(object, keys, value) as AnyObject;

  const hasConditions = conditions.size > 0 || values.get(ANY_CONDITION) !== undefined;
  if (!hasConditions || conditionsIn(object.status).length > 0) return object;
  return withField(object, ["status", "conditions"], [...conditions.values()]) as AnyObject;
}

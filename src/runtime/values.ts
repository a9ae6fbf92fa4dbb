import { hash } from "node:crypto";
import { haveSameDigits, stringifyExactly } from "../kube/integers.js";
import { compareText, isRecord } from "../kube/objects.js";

/** Deep equality of plain data. An undefined property equals an absent one, as it does in JSON. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i])) && haveSameDigits(a, b);
  if (!isRecord(a) || !isRecord(b)) return false;
  if (a instanceof Map) return b instanceof Map && equal([...a], [...b]);
  if (a instanceof Set) return b instanceof Set && equal([...a], [...b]);
  if (a instanceof Date) return b instanceof Date && a.getTime() === b.getTime();
  // Class instances hide their content, so only identity counts.
  if (!isPlain(a) || !isPlain(b)) return false;
  for (const key in a) if (!equal(a[key], own(b, key))) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return haveSameDigits(a, b);
}

function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Looks up a key that a user chose, which might be `constructor`. */
export const own = <T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;

function sortKeys(map: object): object {
  const isSorted = Object.keys(map).every((key, index, keys) => index === 0 || (keys[index - 1] as string) < key);
  return isSorted ? map : Object.fromEntries(Object.entries(map).sort(([a], [b]) => compareText(a, b)));
}

/** A hex fingerprint of JSON data that does not depend on the order of keys. */
export const digest = (value: unknown, length = 16): string =>
  hash("sha256", stringifyExactly(value, undefined, sortKeys)).slice(0, length);

/**
 * A valid object name or label value of at most 63 characters. It begins with `parts`, for people, and ends in a hash
 * of `parts` and `identity`, so that different inputs give different names.
 */
export function generatedName(parts: readonly string[], ...identity: unknown[]): string {
  const readable = parts
    .join("-")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 46)
    .replace(/^-|-$/g, "");
  return `${readable || "x"}-${digest([parts, identity])}`;
}

/** The value at `key`, which is created first if need be. */
export function ensure<K, V>(
  map: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  create: () => NoInfer<V>,
): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = create()));
  return value;
}

export function setOrDelete<K, V>(map: Map<K, V>, key: K, value: V | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}

/** Changes a count, which is dropped at zero. */
export function bump<K>(counts: Map<K, number>, key: K, change: number): void {
  const total = (counts.get(key) ?? 0) + change;
  setOrDelete(counts, key, total === 0 ? undefined : total);
}

/** Orders rivals: oldest first, one that has no creation time last, then by namespace and name. */
export function byAge(
  a: { metadata: { creationTimestamp?: string; namespace?: string; name: string } },
  b: typeof a,
): number {
  return (
    compareText(a.metadata.creationTimestamp ?? "~", b.metadata.creationTimestamp ?? "~") ||
    compareText(a.metadata.namespace ?? "", b.metadata.namespace ?? "") ||
    compareText(a.metadata.name, b.metadata.name)
  );
}

/** The later value, or the earlier one where that is equal, so that from then on identity tells them apart. */
export const unlessEqual = <T>(earlier: T, later: T): T => (equal(earlier, later) ? earlier : later);

/** The first of each group, then the second of each, and so on. Otherwise the order stays. */
export function takeTurns<T>(items: readonly T[], groupOf: (item: T) => unknown): T[] {
  const seen = new Map<unknown, number>();
  const withTurn = (item: T): { item: T; turn: number } => {
    const group = groupOf(item);
    bump(seen, group, 1);
    return { item, turn: seen.get(group) ?? 0 };
  };
  return items
    .map(withTurn)
    .sort((a, b) => a.turn - b.turn)
    .map(({ item }) => item);
}

import { digitsAt, mapValues, setInteger } from "../../kube/integers.js";
import { isRecord } from "../../kube/objects.js";
import { namesItem } from "../api/managed-fields.js";
import { own } from "../values.js";

/** The fields that are owned in one item of a list that is merged by key. */
const ownedIn = (owned: unknown, item: unknown): unknown =>
  Object.entries(owned ?? {}).find(([key]) => namesItem(key, item))?.[1];

/**
 * As an apply merges: what is sent is set, what is `owned` (in the form of `managedFields`) and no longer sent goes, and
 * the rest stays. Lists of equal length are merged by position, unless they are to be replaced `whole`.
 */
export function merge(stored: unknown, sent: unknown, owned: unknown, lists?: "whole"): unknown {
  if (!lists && Array.isArray(sent) && Array.isArray(stored) && stored.length === sent.length) {
    return mapValues(sent, (item, at) => merge(stored[Number(at)], item, ownedIn(owned, stored[Number(at)])));
  }
  if (!isRecord(stored) || !isRecord(sent)) return sent;
  const entries = Object.keys({ ...stored, ...sent }).flatMap((key): [string, unknown][] => {
    const was = own(stored, key);
    const now = own(sent, key);
    const ours = isRecord(owned) ? own(owned, `f:${key}`) : undefined;
    if (now !== undefined) return [[key, merge(was, now, ours, lists)]];
    if (!isRecord(ours)) return [[key, was]];
    const rest = isRecord(was) && Object.keys(ours).length > 0 ? merge(was, {}, ours, lists) : {};
    return Object.keys(rest as object).length > 0 ? [[key, rest]] : [];
  });
  const merged = Object.fromEntries(entries);
  for (const [key] of entries) {
    const digits = digitsAt(own(sent, key) === undefined ? stored : sent, key);
    if (digits) setInteger(merged, key, digits);
  }
  return merged;
}

// Where objects hold Secret values.
import { mapValues } from "../kube/integers.js";
import { isRecord } from "../kube/objects.js";
import { isPlaceholder } from "./api/placeholder.js";

export const HIDDEN = "<hidden>";

const PUBLIC_FIELDS = new Set(["apiVersion", "kind", "metadata", "type", "immutable"]);

/** In a whole Secret, a field that should not be there counts too: it is most likely a misspelt `data`. */
export function holdsSecretValues(object: Record<string, unknown>, field: string): boolean {
  if (object.kind !== "Secret") return false;
  if (field === "data" || field === "stringData") return true;
  return object.apiVersion === "v1" && isRecord(object.metadata) && !PUBLIC_FIELDS.has(field);
}

/** A copy in which every Secret value is replaced, in Secrets nested inside other objects too. */
export function mapSecretValues<T>(value: T, replace: (encoded: string, key: string) => string): T {
  if (Array.isArray(value)) return mapValues(value, (item) => mapSecretValues(item, replace));
  if (!isRecord(value)) return value;
  const replaced = (item: unknown, key: string | number): unknown => {
    if (item === undefined || item === null) return item;
    const text = typeof item === "string" ? item : JSON.stringify(item);
    return isPlaceholder(text) ? text : replace(text, String(key));
  };
  return mapValues(value, (section, field) => {
    if (!holdsSecretValues(value, String(field))) return mapSecretValues(section, replace);
    return isRecord(section) ? mapValues(section, replaced) : replaced(section, field);
  });
}

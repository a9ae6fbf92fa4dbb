import { mapValues } from "../kube/integers.js";
import { isRecord } from "../kube/objects.js";
import { isPlaceholder } from "./api/core-kinds.js";

/** A copy in which every Secret value is replaced, in Secrets nested inside other objects too. */
export function mapSecretValues<T>(value: T, replace: (encoded: string, key: string) => string): T {
  if (Array.isArray(value)) return mapValues(value, (item) => mapSecretValues(item, replace));
  if (!isRecord(value)) return value;
  const replaced = (section: unknown): unknown =>
    isRecord(section)
      ? mapValues(section, (text, key) => (isPlaceholder(String(text)) ? text : replace(String(text), String(key))))
      : section;
  const isValues = (key: unknown): boolean => value.kind === "Secret" && (key === "data" || key === "stringData");
  return mapValues(value, (item, key) => (isValues(key) ? replaced(item) : mapSecretValues(item, replace)));
}

export const HIDDEN = "<hidden>";

/** Removes these objects' Secret values from a message, since servers and webhooks quote what they refuse. */
export function redact(message: string, ...objects: unknown[]): string {
  const forms: string[] = [];
  mapSecretValues(objects, (encoded) => {
    const plain = Buffer.from(encoded, "base64").toString();
    forms.push(encoded, plain, JSON.stringify(plain).slice(1, -1), ...plain.split("\n").filter((l) => l.length > 15));
    return encoded;
  });
  const longestFirst = forms.filter((form) => form.length > 2).sort((a, b) => b.length - a.length);
  return longestFirst.reduce((text, form) => text.replaceAll(form, HIDDEN), message);
}

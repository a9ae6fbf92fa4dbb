import { stringify } from "yaml";
import { escapeForYaml } from "../kube/json.js";

const STYLE = {
  version: "1.1",
  compat: "core",
  sortMapEntries: true,
  aliasDuplicateObjects: false,
  lineWidth: 0,
  indentSeq: false,
} as const;

/** YAML that kubectl, which reads version 1.1, takes back unchanged. Keys are sorted, as kubectl sorts them. */
export function toYaml(value: unknown): string {
  const text = stringify(value, STYLE);
  if (escapeForYaml(text) === text) return text;
  return escapeForYaml(
    stringify(value, { ...STYLE, defaultStringType: "QUOTE_DOUBLE", defaultKeyType: "QUOTE_DOUBLE" }),
  );
}

export const toYamlDocuments = (objects: readonly unknown[]): string => objects.map(toYaml).join("---\n");

export const toJson = (value: unknown): string => `${escapeForYaml(JSON.stringify(value, undefined, 2))}\n`;

import { stringify } from "yaml";

/** YAML that kubectl, which reads version 1.1, takes back unchanged. Keys are sorted, as kubectl sorts them. */
export const toYaml = (value: unknown): string =>
  stringify(value, {
    version: "1.1",
    compat: "core",
    sortMapEntries: true,
    aliasDuplicateObjects: false,
    lineWidth: 0,
    indentSeq: false,
  });

export const toYamlDocuments = (objects: readonly unknown[]): string => objects.map(toYaml).join("---\n");

export const toJson = (value: unknown): string => `${JSON.stringify(value, undefined, 2)}\n`;

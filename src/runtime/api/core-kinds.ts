import type { KubeObject } from "../../kube/objects.js";
import { own } from "../values.js";
import { isPlaceholder } from "./placeholder.js";
import { defineKind } from "./kind.js";

const core = { group: "", version: "v1", namespaced: true };

export type Namespace = KubeObject;
export const Namespace = defineKind<Namespace>({
  ...core,
  kind: "Namespace",
  plural: "namespaces",
  shortNames: ["ns"],
  namespaced: false,
  fields: [],
});

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
  binaryData?: Record<string, string>;
  immutable?: boolean;
}
export const ConfigMap = defineKind<ConfigMap>({
  ...core,
  kind: "ConfigMap",
  plural: "configmaps",
  shortNames: ["cm"],
  cache: "named",
});

export interface Secret extends KubeObject {
  type?: string;
  immutable?: boolean;
  /** Values are in base64. */
  data?: Record<string, string>;
  /** Plain text, for outputs. What is read has only `data`. */
  stringData?: Record<string, string>;
}
export const Secret = defineKind<Secret>({ ...core, kind: "Secret", plural: "secrets", cache: "named" });

export interface ServicePort {
  name?: string;
  port: number;
  targetPort?: number | string;
  nodePort?: number;
  protocol?: string;
  appProtocol?: string;
}
export interface Service extends KubeObject {
  spec?: { ports?: ServicePort[]; selector?: Record<string, string>; [field: string]: unknown };
}
export const Service = defineKind<Service>({ ...core, kind: "Service", plural: "services", shortNames: ["svc"] });

/** The text under a key of a Secret or ConfigMap. */
export function textAt(object: ConfigMap | Secret, key: string): string | undefined {
  const isSecret = object.kind === Secret.kind;
  const encoded = own(isSecret ? object.data : (object as ConfigMap).binaryData, key);
  return encoded === undefined ? own(object.data, key) : Buffer.from(encoded, "base64").toString();
}

/** Text as a Secret holds it. A placeholder stays readable. */
export const secretValue = (text: string): string =>
  isPlaceholder(text) ? text : Buffer.from(text).toString("base64");

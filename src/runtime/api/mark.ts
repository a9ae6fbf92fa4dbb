import { hash } from "node:crypto";
import { parseJson } from "../../kube/json.js";
import { isRecord, type KubeObject, type ObjectName } from "../../kube/objects.js";
import type { Kind } from "./kind.js";

export const MANAGED_BY = "app.kubernetes.io/managed-by";
export const MARK = "meshwright.dev/owner";
/** A fingerprint of an object that the server stored differently from how it was sent. */
export const ACCEPTED = "meshwright.dev/accepted";

/** On a parent: the only instance that serves it. */
export const INSTANCE = "meshwright.dev/instance";

/** On a parent: with "true", nothing is written for it but what closes a door. */
export const SUSPEND = "meshwright.dev/suspend";
/** On a parent, or on a held object whose parent is gone: the token of the hold that may go ahead. */
export const APPROVE = "meshwright.dev/approve";
/** With `Keep`, nothing is deleted: neither this object from a member cluster, nor anything from this cluster. */
export const DELETION_POLICY = "meshwright.dev/deletion-policy";

export const isSuspended = ({ metadata }: KubeObject): boolean => metadata.annotations?.[SUSPEND] === "true";

/** Whether an object asks never to be deleted from a member cluster. Whoever misspells Keep meant to keep. */
export function asksToBeKept({ metadata: { annotations = {} } }: KubeObject): boolean {
  const helm = annotations["helm.sh/resource-policy"]?.trim().toLowerCase();
  return helm === "keep" || (annotations[DELETION_POLICY] ?? "Delete") !== "Delete";
}

export interface Identity {
  /** The operator's name: its field manager, and the value of its label. */
  operator: string;
  instance: string;
}

/** The ownership mark. It is stored on users' objects: fields may be added, but never change meaning. */
export interface Mark {
  instance: string;
  controller: string;
  /** The parent, as `name` or `namespace/name`, because uids change in a restore. */
  parent: string;
  item?: string;
  /** `Keep` outlives the parent. `Never` also outlives being wanted. */
  deletion: "Delete" | "Keep" | "Never";
  /** Ties the mark to this object, so that a copy of it is foreign. */
  id: string;
  /** Changes with the content of a `whole` object, and with the set of fields of any other. */
  revision: string;
  /** Addresses of the objects that must outlive this one. */
  needs?: string[];
  shared?: boolean;
  /** It holds values that were made at random, and cannot be made again. */
  generated?: boolean;
  /** In another cluster: the instance that the parent has gone to. Names alone would fit another hub's parent too. */
  heir?: string;
  /** The keys that are ours, so that they can be taken back. */
  labels?: string[];
  annotations?: string[];
  keys?: string[];
}

/** `cluster|group|kind|namespace|name`. */
export const addressOf = (type: string, { namespace = "", name }: ObjectName): string => `${type}|${namespace}|${name}`;

export function parseAddress(address: string): { type: string; name: ObjectName } {
  const [cluster, group, kind, namespace, ...name] = address.split("|");
  return { type: [cluster, group, kind].join("|"), name: { namespace: namespace || undefined, name: name.join("|") } };
}

export const identityHash = (operator: string, address: string): string =>
  hash("sha256", `${operator}|${address}`).slice(0, 16);

/** Names a parent, whether or not it exists. */
export type ParentId = Pick<Mark, "controller" | "parent">;

export const idOf = ({ controller, parent }: ParentId): ParentId => ({ controller, parent });

/** Names a derivation. */
export type Author = Pick<Mark, "controller" | "parent" | "item">;

export const isSameAuthor = (a: Author | undefined, b: Author): boolean =>
  a?.parent === b.parent && a.controller === b.controller && (a.item ?? "") === (b.item ?? "");

export const parentKey = ({ controller, parent }: ParentId): string => `${controller}|${parent}`;

/**
 * The items in the marks of the engine's own objects: the first of a saved state, the further ones that a large
 * state and its attachments take, and the one that shows how a parent was deleted.
 */
export const STATE_ITEMS = { state: "@state", "state part": "@state-part", dependent: "@dependent" } as const;

export const isStateItem = (item: unknown): boolean =>
  item === STATE_ITEMS.state || item === STATE_ITEMS["state part"] || item === STATE_ITEMS.dependent;

const isTextList = (value: unknown): boolean =>
  value === undefined || (Array.isArray(value) && value.every((item) => typeof item === "string"));

/** The mark that some instance of this operator put on this very object. */
export function markOn(operator: string, kind: Kind, object: KubeObject): Mark | undefined {
  const text = object.metadata.annotations?.[MARK];
  const mark = text && parseJson(text);
  if (!isRecord(mark) || mark.id !== identityHash(operator, addressOf(kind.type, object.metadata))) return undefined;
  const wellFormed =
    [mark.instance, mark.controller, mark.parent, mark.item ?? ""].every((field) => typeof field === "string") &&
    [mark.needs, mark.labels, mark.annotations, mark.keys].every(isTextList);
  return wellFormed ? (mark as unknown as Mark) : undefined;
}

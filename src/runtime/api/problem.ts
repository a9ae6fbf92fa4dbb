import { messageOf } from "../../kube/errors.js";
import { apiVersionOf, nameKey, type KubeObject, type ObjectName } from "../../kube/objects.js";
import { isRemote, type Kind, type Ref } from "./kind.js";

export type { Ref };

export interface Problem {
  /** An Error makes the parent not Ready. The `objects` beside it are still written. */
  severity: "Warning" | "Error";
  /** An identifier in CamelCase. */
  reason: string;
  /** What is wrong. Never put a Secret's value here. */
  message: string;
  /** What to do about it. */
  remedy: string;
  /** What it is about. Default: the parent. */
  object?: Ref;
  /** Waiting cannot help, so the parent is Stalled. */
  terminal?: boolean;
  /** The fault is `object`'s own: the Event goes there, and the parent stays Ready. */
  tenant?: boolean;
  /** A read failed, so nothing is known either way. A missing object or CRD is no such failure. */
  failedRead?: boolean;
  /** @internal It was given as `evidence`, and makes the parent not Healthy. */
  isEvidence?: boolean;
  /** @internal It counts among the conflicts, though its reason does not end in `Conflict`. */
  isConflict?: boolean;
}

/** What becomes of anything that a controller's code throws. */
export const controllerFailure = (error: unknown): Problem => ({
  severity: "Error",
  reason: "DerivationFailed",
  message: `The controller failed: ${messageOf(error)}`,
  remedy: "Existing objects are kept. Report this as a bug, with the operator's log.",
});

export function refTo(object: KubeObject): Ref;
export function refTo(kind: Kind, name: ObjectName): Ref;
export function refTo(subject: KubeObject | Kind, at?: ObjectName): Ref {
  if ("metadata" in subject) {
    const { namespace, name, uid } = subject.metadata;
    return { apiVersion: subject.apiVersion, kind: subject.kind, namespace, name, uid };
  }
  const namespace = subject.namespaced ? at?.namespace : undefined;
  const cluster = subject.cluster || undefined;
  const ref = { apiVersion: apiVersionOf(subject), kind: subject.kind, namespace, name: at?.name ?? "", cluster };
  return subject.ownership === "borrowed" ? { ...ref, isBorrowed: true } : ref;
}

/** What an object of this kind stands for. */
export const subjectOf = (kind: Kind, object: KubeObject): Ref =>
  kind.standsFor?.(object as never) ?? refTo(kind, object.metadata);

/** As in `Secret pki/corp`. */
export const describeRef = (ref: Ref | Omit<Ref, "apiVersion">): string =>
  `${ref.isBorrowed ? "fields of " : ""}${ref.kind} ${nameKey(ref)}${ref.cluster && isRemote(ref.cluster) ? ` on cluster ${ref.cluster}` : ""}`;

/** The first few of many names. */
export function someOf(names: readonly string[], total = names.length, most = 3): string {
  const rest = total - Math.min(most, names.length);
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest.toLocaleString("en")} more` : "");
}

export function problemText({ message, remedy }: Problem): string {
  return `${message}${/[.!?]$/.test(message) ? "" : "."} ${remedy}`;
}

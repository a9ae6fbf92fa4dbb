import { apiVersionOf, groupOf, nameKey, type AnyObject, type KubeObject, type Labels } from "../../kube/objects.js";
import { secretValue, type Secret } from "./core-kinds.js";
import type { Health } from "./health.js";
import { typeKey, type Kind } from "./kind.js";
import { refTo, type Problem, type Ref } from "./problem.js";

/** A key that keeps writes apart. */
export interface Exclusion {
  key: string;
  /** Writes on the same side may go together. */
  side?: string;
  /** Writes whose scopes give one label different values may go together. */
  scope?: Labels;
  /** Only creating the object needs the key. Default: false. */
  toCreate?: boolean;
}

/** An answer for every object, or for each by itself. */
export type Test<T> = boolean | ((existing: T) => boolean);

/** What becomes of an existing object that is not ours. Unless it is adopted or accepted, it is a Conflict. */
export interface Adoption<T> {
  /** Takes it over, in place. Default: false. */
  when?: Test<T>;
  /** How a user asks for that, for the remedy of a Conflict, as in "set spec.adopt". */
  howTo?: string;
  /** Takes it from another instance of this operator too. Default: false, since both would fight. */
  fromOtherInstances?: boolean;
  /** If it is not taken over, it will do as it is, and is left alone. Default: false. */
  elseAccept?: Test<T>;
  /** @internal Someone must approve before it is taken over. That goes for what a deleted parent has kept too. */
  needsApproval?: boolean;
}

export interface OutputOptions<T = KubeObject> {
  /**
   * Outputs that this one must never exist without. It is written after them and removed before them, and it is
   * removed if one of them is lost and cannot be restored. One that is only kept, or that another parent holds, counts
   * as long as it exists.
   */
  needs?: readonly (Output | Ref)[];
  /**
   * Like `needs`, and this output is created or changed only while those are healthy on their current content. Give them
   * a `health`. Their falling ill removes nothing, and holds up neither a repair nor what closes a door.
   */
  needsHealthy?: readonly (Output | Ref)[];
  /** Outputs that should exist first, if anything wants them. Unlike `needs`, this only orders the writes. */
  after?: readonly (Output | Ref)[];
  /** Takes over an existing object that is not ours, in place. Default: false, which reports a Conflict. */
  adopt?: Test<T> | Adoption<T>;
  /** Creates the object but never updates it. Default: false. */
  createOnly?: boolean;
  /** This version closes a door, so it is written even while the parent is suspended. Default: false. */
  urgent?: boolean;
  /** Leaves the object in place when it is no longer wanted. Default: false. */
  retain?: boolean;
  /** Several parents may want this object, so it is pruned only when the wishes of all are known. Default: false. */
  shared?: boolean;
  /**
   * If the server refuses a change as immutable, the object is deleted and made again: along with what it owns, or
   * leaving that in place. Default: the refusal is reported.
   */
  onImmutable?: "Recreate" | "Orphan";
  /** Judges the object once it is in step, and whenever its status changes. `healthOf` does for most kinds. */
  health?: (live: T) => Health;
  /** Outputs that have one of these keys in common are written in turn, each seeing the last one's result. */
  exclusive?: readonly (string | Exclusion)[];
  /** The least time between two updates, to batch bursts. Default: 0. */
  minIntervalMs?: number;
  /**
   * What becomes of the object at a later stage of a change that is under way. The brake judges that now, with the rest
   * of the change, and its approval still holds then. Meanwhile it is written and repaired as it is given here.
   * @internal
   */
  upcoming?: "deletion" | AnyObject;

  /**
   * @internal For fields whose value is the existing object's business: gives what is wanted in place of that object.
   * The write fails if the object has changed meanwhile. Default: the output as it is.
   */
  adapt?: (desired: AnyObject, existing: AnyObject) => AnyObject;
  /** @internal The existing object grants what is no longer permitted, so it is removed if it cannot be updated. */
  revokes?: boolean;
  /** @internal In place of a fight, the object is left as the other writer has it, and this is reported. */
  onFight?: Problem;
}

/** An object that should exist. */
export interface Output extends OutputOptions<never> {
  readonly kind: Kind;
  readonly object: AnyObject;
  /** @internal It comes from `read.generated`. */
  readonly generated?: boolean;
}

/** Someone else's object that the parent asked to have deleted. */
export interface Removal {
  kind: Kind;
  /** As it was read. If it changes meanwhile, it is judged again. */
  object: KubeObject;
  /** Outputs that must be in step first. */
  needs?: readonly (Output | Ref)[];
}

/** The server never gives `stringData` back, so it could not be compared. */
function withoutStringData(secret: Secret): AnyObject {
  const { stringData, ...rest } = secret;
  const encoded = Object.entries(stringData ?? {}).map(([key, text]) => [key, secretValue(text)] as const);
  return encoded.length > 0 ? { ...rest, data: { ...rest.data, ...Object.fromEntries(encoded) } } : rest;
}

export function output<T extends KubeObject>(
  kind: Kind<T>,
  content: Omit<T, "apiVersion" | "kind" | "status">,
  options: OutputOptions<T> = {},
): Output {
  const object = { apiVersion: apiVersionOf(kind), kind: kind.kind, ...content } as unknown as AnyObject;
  if (kind.namespaced && !object.metadata.namespace) {
    throw new Error(`The output ${kind.kind} ${object.metadata.name} needs a metadata.namespace`);
  }
  return { ...options, kind, object: kind.group === "" && kind.kind === "Secret" ? withoutStringData(object) : object };
}

export const needsOf = ({ needs, needsHealthy }: Output): Output["needs"] =>
  needsHealthy ? [...(needs || []), ...needsHealthy] : needs;

export const typeOfRef = (ref: Ref): string =>
  typeKey(ref.cluster ?? "", groupOf(ref.apiVersion), ref.kind, ref.isBorrowed);

export const asRef = (subject: Output | Ref): Ref =>
  "object" in subject ? refTo(subject.kind, subject.object.metadata) : subject;

/** Of two for one object, the first stands. */
export function distinctOutputs(outputs: readonly Output[]): Output[] {
  const seen = new Set<string>();
  return outputs.filter(({ kind, object }) => {
    const key = `${kind.type} ${nameKey(object.metadata)}`;
    return !seen.has(key) && seen.add(key);
  });
}

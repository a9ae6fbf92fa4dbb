// RFC 6902, with faults that a person can act on. None quotes a value of the object, which may be secret.
import { jsonpatch, JSONPatchTestFailure, JSONPointer, type JSONValue } from "json-p3";
import { digitsAt, isRecord, mapValues, own, setInteger, type AnyObject } from "../../../runtime/index.js";
import type { Override } from "./api.js";

type Operation = Override["patch"][number];

export interface Fault {
  cause: string;
  remedy: string;
}

const isContainer = (value: unknown): value is object => typeof value === "object" && value !== null;

/** A copy in which any key is only a key, `__proto__` too, and a large integer keeps its digits wherever it moves. */
function toDraft(value: unknown): unknown {
  if (!isContainer(value)) return value;
  const copy = mapValues(value, (item, key) => {
    const digits = digitsAt(value, key);
    return digits === undefined ? toDraft(item) : BigInt(digits);
  });
  return Array.isArray(copy) ? copy : Object.setPrototypeOf(copy, null);
}

function fromDraft(draft: unknown): unknown {
  if (!isContainer(draft)) return draft;
  const entries = Object.entries(draft).map(([key, item]) => [key, fromDraft(item)] as const);
  const value = Array.isArray(draft) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
  for (const [key, item] of entries) if (typeof item === "bigint") setInteger(value, key, String(item));
  return value;
}

const INDEX = /^(0|[1-9]\d*)$/;
const NARROW = "or narrow the override's objects";

/** The least value that has all but the last of these steps. */
function emptyFor([step, ...rest]: readonly string[]): object {
  const isList = step === "-" || step === "0";
  if (step === undefined || rest.length === 0) return isList ? [] : {};
  return isList ? [emptyFor(rest)] : { [step]: emptyFor(rest) };
}

function absentParent(path: string, rest: readonly string[]): Fault {
  const operation = JSON.stringify({ op: "add", path, value: emptyFor(rest) });
  return {
    cause: `adds to ${path}, which is not there`,
    remedy:
      `Put ${operation} in an earlier override whose objects name only this object, since it empties what others have there. ` +
      "Or give the hub's object an entry there.",
  };
}

/**
 * Why a pointer leads nowhere, if it does. With `isNew`, its last step need not exist yet. This also keeps out the
 * library's extensions of RFC 6901, such as `#` before a key.
 */
function faultOfPointer(document: unknown, pointer: string, isNew: boolean): Fault | undefined {
  const steps = new JSONPointer(pointer).tokens.map(String);
  let value = document;
  for (const [depth, step] of steps.entries()) {
    const mayBeAbsent = isNew && depth === steps.length - 1;
    if (Array.isArray(value)) {
      const list = JSONPointer.encode(steps.slice(0, depth));
      if (mayBeAbsent && (step === "-" || step === String(value.length))) return undefined;
      if (!INDEX.test(step)) {
        const remedy = "Name an item by its position, from 0. To append one, add it at -.";
        return { cause: `takes "${step}" for a position in the list ${list}`, remedy };
      }
      if (Number(step) >= value.length)
        return { cause: `goes past the end of the list ${list}`, remedy: `Correct the position, ${NARROW}.` };
      value = value[Number(step)];
    } else if (isRecord(value)) {
      if (mayBeAbsent) return undefined;
      value = own(value, step);
      const path = JSONPointer.encode(steps.slice(0, depth + 1));
      if (isNew && (value === undefined || value === null)) return absentParent(path, steps.slice(depth + 1));
      if (value === undefined) {
        const remedy = `Correct ${path}, ${NARROW}. To set a field that may be absent, use add.`;
        return { cause: "names a field that is not there", remedy };
      }
    } else {
      const remedy = `Correct the path, ${NARROW}. In a key, write ~1 for a slash.`;
      return { cause: "names a field inside a value that is neither an object nor a list", remedy };
    }
  }
  return undefined;
}

/** An object in the course of a patch. After a fault it is of no more use. */
export class Patched {
  readonly draft: AnyObject;

  constructor(object: AnyObject) {
    this.draft = toDraft(object) as AnyObject;
  }

  apply(operation: Operation): Fault | undefined {
    const { op, path, from = "", value } = toDraft(operation) as Operation;
    if (op === "move" || op === "copy") return this.transfer(op, from, path);
    if (op !== "remove" && value === undefined) return { cause: "has no value", remedy: "Give it one." };
    return this.change({ op, path, value });
  }

  result(): AnyObject {
    return fromDraft(this.draft) as AnyObject;
  }

  /** In the RFC's own two steps, since the target of a move is found only once its source has gone. */
  private transfer(op: "move" | "copy", from: string, path: string): Fault | undefined {
    const fault = faultOfPointer(this.draft, from, false);
    if (fault) return { cause: `has a from that ${fault.cause}`, remedy: `Correct ${from}, ${NARROW}.` };
    if (op === "move" && path.startsWith(`${from}/`))
      return { cause: "moves a value into itself", remedy: "Use copy, or another path." };
    const value = toDraft(new JSONPointer(from).resolve(this.draft as JSONValue));
    if (op === "move") this.change({ op: "remove", path: from });
    return this.change({ op: "add", path, value });
  }

  private change(operation: Operation): Fault | undefined {
    const fault = faultOfPointer(this.draft, operation.path, operation.op === "add");
    if (fault) return fault;
    try {
      jsonpatch.apply([operation as jsonpatch.OpObject], this.draft as JSONValue);
      return undefined;
    } catch (error) {
      if (!(error instanceof JSONPatchTestFailure)) throw error;
      return { cause: "finds another value", remedy: `Correct the test, ${NARROW}.` };
    }
  }
}

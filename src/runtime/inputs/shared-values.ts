// Thousands of copies of one bundle, manifest or list arrive as thousands of values. Held as one, they cost what one does.
import { haveSameDigits } from "../../kube/integers.js";
import { isRecord, type AnyObject } from "../../kube/objects.js";
import { MARK } from "../api/mark.js";

const SHORTEST = 512;
/** Enough for the texts of a few bundles in mid-rotation. One that is forgotten only costs its size again. */
const MOST_TEXTS = 32;
const MOST_NAMES = 5000;

const recent = new Map<string, string>();

function shared(text: string): string {
  const known = recent.get(text) ?? text;
  recent.delete(known);
  recent.set(known, known);
  for (const oldest of recent.keys()) if (recent.size > MOST_TEXTS) recent.delete(oldest);
  return known;
}

/** Replaces long values by equal ones that are held already. */
export function shareTexts(section: unknown): void {
  if (!isRecord(section)) return;
  for (const [key, value] of Object.entries(section)) {
    if (typeof value === "string" && value.length >= SHORTEST) section[key] = shared(value);
  }
}

type Holder = Record<string | number, unknown>;

const isHolder = (value: unknown): value is Holder => typeof value === "object" && value !== null;

/** Gives `known` if nothing could tell the two apart, not even the order of keys. Otherwise `fresh` takes its equal parts. */
function sharing(fresh: unknown, known: unknown): unknown {
  if (Object.is(fresh, known)) return known;
  if (!isHolder(fresh) || !isHolder(known) || Array.isArray(fresh) !== Array.isArray(known)) return fresh;
  const keys = Object.keys(fresh);
  const knownKeys = Object.keys(known);
  let isSame = keys.length === knownKeys.length && haveSameDigits(fresh, known);
  keys.forEach((key, position) => {
    if (Object.hasOwn(known, key)) fresh[key] = sharing(fresh[key], known[key]);
    isSame &&= key === knownKeys[position] && Object.is(fresh[key], known[key]);
  });
  return isSame ? known : fresh;
}

/** The latest object of each kind, and of each kind and name, for as long as something else holds it. */
const latest = new Map<string, WeakRef<AnyObject>>();

/** For an output that has just been parsed. Its copies in other namespaces and clusters have its name, and are most like it. */
export function shareParts(object: AnyObject): void {
  if (!object.metadata.annotations?.[MARK]) return;
  if (latest.size > MOST_NAMES) latest.clear();
  const ofName = `${object.kind} ${object.metadata.name}`;
  const namesake = latest.get(ofName)?.deref();
  sharing(object, namesake);
  if (namesake && object.spec === namesake.spec) return;
  sharing(object, latest.get(object.kind)?.deref());
  const reference = new WeakRef(object);
  latest.set(object.kind, reference).set(ofName, reference);
}

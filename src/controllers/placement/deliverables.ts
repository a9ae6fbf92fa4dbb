// A policy's selection, with what its envelopes hold in their place.
import { defineMemo, describeRef, someOf, type Problem, type Reader } from "../../runtime/index.js";
import type { ApiResource } from "../../runtime/index.js";
import type { EnclosedObject, Origin } from "./envelopes/contents.js";
import { describeObject, resourceKey, type TypedName } from "./names.js";
import type { Enclosed } from "./policy-state.js";
import { enclosedFor, isInGap, selectionOf, wantsStatus, type Selected, type Selection } from "./selection.js";
import type { Withheld } from "./withheld.js";

interface Deliverable extends TypedName, Origin {
  withheld?: Withheld;
}

interface Deliverables extends Pick<Selection, "gaps"> {
  /** Without versions and digests, so that a change of content leaves the list of cluster items alone. */
  objects: Deliverable[];
  /** Of the envelopes. */
  problems: Problem[];
}

function shadowWarning(shadowed: readonly EnclosedObject[]): Problem[] {
  if (shadowed.length === 0) return [];
  const message = `${someOf(shadowed.map(describeObject), undefined, 10)}: the hub's own object is delivered, and not the one in an envelope`;
  return [
    { severity: "Warning", reason: "Withheld", message, remedy: "Delete or deselect the one that is not meant." },
  ];
}

const envelopesIn = ({ types }: Selection): (Selected & { type: ApiResource })[] =>
  types.flatMap(({ type, objects }) => objects.flatMap((object) => (object.isEnvelope ? { ...object, type } : [])));

const envelopeWarning = (envelope: Deliverable, fault: string, remedy: string): Problem => ({
  severity: "Warning",
  reason: "EnvelopeUnsupported",
  message: `The envelope ${describeObject(envelope)} ${fault}`,
  remedy,
});

/** For `--delivery none`. */
export const unopenedEnvelopes = (policy: string, read: Reader): Problem[] =>
  envelopesIn(read.memo(selectionOf, policy)).map((envelope) =>
    envelopeWarning(envelope, "is not opened, since another controller delivers", "Use --delivery direct or ocm."),
  );

function statusWarnings(selection: Selection): Problem[] {
  const fault = "has a clause that asks for status, and its objects have no original on the hub to return that to";
  const remedy = "Read the policy's Healthy condition, or keep such an object on the hub itself.";
  const asking = envelopesIn(selection).filter(({ modulations }) => wantsStatus(modulations));
  return asking.map((envelope) => envelopeWarning(envelope, fault, remedy));
}

export const deliverablesOf = defineMemo({
  name: "objects and envelopes of",
  compute(read, policy: string): Deliverables {
    const selection = read.memo(selectionOf, policy);
    const contents = read.memo(enclosedFor, policy);
    const byKey = new Map<string, Deliverable>();
    for (const { type, objects } of selection.types) {
      for (const { namespace, name, withheld, isEnvelope } of objects) {
        if (!isEnvelope) byKey.set(resourceKey({ type, namespace, name }), { type, namespace, name, withheld });
      }
    }
    const shadowed: EnclosedObject[] = [];
    for (const { createOnly, ...object } of contents.objects) {
      // The hub may have the same object, which would come first.
      if (isInGap(selection.gaps, object.type.group, object.type.plural)) continue;
      const onHub = byKey.get(resourceKey(object));
      if (!onHub || onHub.withheld) byKey.set(resourceKey(object), object);
      else if (object.envelope && !object.withheld) shadowed.push(object);
    }
    const gaps = contents.unknown ? [...selection.gaps, { problem: contents.unknown }] : selection.gaps;
    const problems = [...contents.problems, ...shadowWarning(shadowed), ...statusWarnings(selection)];
    return { objects: [...byKey.values()], gaps, problems };
  },
});

/** For the policy's state. Undefined while it is not known, and for a policy without envelopes. */
export function enclosedRecordOf(policy: string, read: Reader): Enclosed[] | undefined {
  const { objects, unknown } = read.memo(enclosedFor, policy);
  if (unknown || objects.length === 0) return undefined;
  // A copy that was delivered before its object was withheld is never deleted, and that must hold too.
  const kept = objects.filter(({ withheld }) => !withheld || withheld.leavesCopies);
  return kept.map(({ type, namespace, name, createOnly }) => ({ type, namespace, name, createOnly }));
}

/** One line for each envelope. */
export function envelopeNotes(policy: string, read: Reader): string[] {
  const counts = new Map<string, number>();
  for (const { envelope, withheld } of read.memo(deliverablesOf, policy).objects) {
    if (!envelope || withheld) continue;
    const name = describeRef(envelope);
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return [...counts].map(([envelope, count]) => `objects in the envelope ${envelope}: ${count}`);
}

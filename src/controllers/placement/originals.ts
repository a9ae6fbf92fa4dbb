// The hub's objects, as all clusters get them in common.
import { defineKind, defineMemo, isRecord, nameKey, parseNameKey } from "../../runtime/index.js";
import type { AnyObject, ApiResource, Attempt, KubeObject, ObjectName, Reader } from "../../runtime/index.js";
import type { Subject } from "./cargo.js";
import { transformed } from "./custom-transforms.js";
import { withoutHubFields } from "./hub-fields.js";
import { usesTemplates } from "./templates.js";

/** An object as it goes to a cluster, and the uid of the original. */
export interface Parcel {
  manifest: AnyObject;
  uid?: string;
}

/** A cluster would remove a finished Job after its TTL, and it would be made, and run, again. The hub's TTL still holds. */
function runningOnce(object: AnyObject): AnyObject {
  if (object.apiVersion !== "batch/v1" || object.kind !== "Job" || !isRecord(object.spec)) return object;
  const { ttlSecondsAfterFinished, ...spec } = object.spec;
  return { ...object, spec };
}

const toBody = (object: AnyObject): { body: AnyObject } => ({ body: runningOnce(withoutHubFields(object)) });

type Original = KubeObject & { body: AnyObject };

/** The hub's object, as its deliverable content. Only here is a body fetched and held. */
export const originalOf = (type: ApiResource, name: ObjectName, read: Reader): Original | undefined =>
  read.get(defineKind<Original>({ ...type, cache: "named", project: toBody }), name);

type CommonParcel = Attempt<(Parcel & { templated: boolean }) | undefined>;

/** The part of the work that all clusters and policies share. */
const commonParcel = defineMemo({
  name: "deliverable content of",
  confidential: true,
  compute(read, typeText: string, key: string): CommonParcel {
    const type = JSON.parse(typeText) as ApiResource;
    const original = read.attempt(() => originalOf(type, parseNameKey(key), read));
    if (!original.value) return original.problem ? original : { value: undefined };
    const { body, metadata } = original.value;
    const { value: manifest, problem } = transformed(body, type, read);
    return problem ? { problem } : { value: { manifest, uid: metadata.uid, templated: usesTemplates(body) } };
  },
});

/** Its readers wait until the body has been fetched, but do not run again when it changes. */
const fetched = defineMemo({
  name: "first read of",
  confidential: true,
  compute: (read, typeText: string, key: string): void => void read.memo(commonParcel, typeText, key),
});

const argumentsFor = (subject: Subject): [string, string] => [JSON.stringify(subject.type), nameKey(subject)];

export const commonParcelOf = (subject: Subject, read: Reader): CommonParcel =>
  read.memo(commonParcel, ...argumentsFor(subject));

export const awaitBodyOf = (subject: Subject, read: Reader): void => read.memo(fetched, ...argumentsFor(subject));

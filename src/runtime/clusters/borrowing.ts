// Sets fields on someone else's object, with a record there of how to give them back. It is pure.
import * as z from "zod";
import { ApiError } from "../../kube/errors.js";
import { parseJson } from "../../kube/json.js";
import type { AnyObject, Metadata } from "../../kube/objects.js";
import { ACCEPTED, APPROVE, MANAGED_BY, MARK } from "../api/mark.js";
import { unmarkedMetadata } from "../api/ownership.js";
import { digest } from "../values.js";
import { isEmpty, pathsIn, valueAt, withValue, type Path } from "./field-paths.js";

/** It is stored on users' objects: fields may be added, but never change meaning. */
const recordSchema = z.object({
  /** The object's version when it was first borrowed from. */
  since: z.string(),
  mark: z.string().optional(),
  accepted: z.string().optional(),
  fields: z.array(
    z.object({
      path: z.array(z.union([z.string(), z.object({ name: z.string() })])).min(1),
      /** How many steps of the path existed. */
      found: z.int().min(0),
      was: z.unknown().optional(),
      /** A digest of our value. */
      set: z.string().optional(),
    }),
  ),
});
type Loan = z.infer<typeof recordSchema>;

/** The label and annotation. The usual ones belong to the object's owner, which may be another such operator. */
export const loanKey = (operator: string): string => `${operator}.meshwright.dev/fields`;

const loanOn = ({ metadata }: AnyObject, operator: string): Loan | undefined =>
  recordSchema.safeParse(parseJson(metadata.annotations?.[loanKey(operator)] ?? "null")).data;

export const isBorrowedFrom = ({ metadata }: AnyObject, operator: string): boolean =>
  [metadata.labels, metadata.annotations].some((map) => map?.[loanKey(operator)] !== undefined);

function withLoan(object: AnyObject, operator: string, loan: Loan | undefined): AnyObject {
  const labelled = withValue(object, ["metadata", "labels", loanKey(operator)], loan && "true");
  return withValue(labelled, ["metadata", "annotations", loanKey(operator)], loan && JSON.stringify(loan));
}

const digestAt = (object: AnyObject, path: Path, { since }: Loan): string =>
  digest([since, valueAt(object, path) ?? null]);

/** Records the values that the fields have now as ours. The server may have spelt them its own way. */
export function sealed(object: AnyObject, operator: string, loan = loanOn(object, operator)): AnyObject {
  if (!loan) return object;
  const fields = loan.fields.map((field) => ({ ...field, set: digestAt(object, field.path, loan) }));
  return withLoan(object, operator, recordSchema.parse({ ...loan, fields }));
}

/** Our fields alone, as an object that bears the usual marks. */
export function borrowedPart(object: AnyObject, operator: string): AnyObject {
  const { name, namespace, uid, resourceVersion, labels, annotations } = object.metadata;
  const loan = loanOn(object, operator);
  const metadata: Metadata = {
    name,
    namespace,
    resourceVersion,
    // Fields that are given back and taken again must not look like an object that is known to be gone.
    uid: `${uid}/${loan?.since}`,
    labels: labels?.[loanKey(operator)] ? { [MANAGED_BY]: operator } : {},
  };
  const copies: [Path, unknown][] = [
    ...(loan?.fields ?? []).map(({ path }): [Path, unknown] => [path, valueAt(object, path)]),
    [["metadata", "annotations", MARK], loan?.mark],
    [["metadata", "annotations", ACCEPTED], loan?.accepted],
    [["metadata", "annotations", APPROVE], annotations?.[APPROVE]],
  ];
  return copies.reduce<AnyObject>(
    (part, [path, value]) => (value === undefined ? part : withValue(part, path, value)),
    { apiVersion: object.apiVersion, kind: object.kind, metadata },
  );
}

/** A field that someone has changed since is theirs, and stays. */
export function givenBack(object: AnyObject, operator: string): AnyObject {
  const loan = loanOn(object, operator);
  let result = withLoan(object, operator, undefined);
  if (!loan) return result;
  for (const { path, found, was, set } of loan.fields) {
    // An item that we added goes whole, with the defaults that the server gave it.
    const addedItem = path.findIndex((step, depth) => depth >= found && typeof step !== "string");
    const target = addedItem < 0 ? path : path.slice(0, addedItem + 1);
    if (valueAt(result, target) === undefined || (addedItem < 0 && digestAt(object, path, loan) !== set)) continue;
    result = withValue(result, target, was);
    for (let depth = target.length - 1; depth > found; depth--) {
      if (isEmpty(valueAt(result, path.slice(0, depth)))) result = withValue(result, path.slice(0, depth), undefined);
    }
  }
  return result;
}

/** `object` with the fields of `part`, in place of those that were borrowed before. */
export function borrowed(object: AnyObject, part: AnyObject, operator: string): AnyObject {
  const {
    labels,
    annotations: { [APPROVE]: approval, ...annotations },
  } = unmarkedMetadata(part);
  const wanted = { ...part, apiVersion: undefined, kind: undefined, metadata: { labels, annotations } };
  const base = givenBack(object, operator);
  const fields = pathsIn(wanted).flatMap((path) => {
    const was = valueAt(base, path);
    // An empty map or list asks for nothing more than that there be one.
    if (isEmpty(valueAt(wanted, path)) && was !== undefined) return [];
    if (object.kind === "Secret" && path[0] === "data" && was !== undefined) {
      throw new ApiError(
        422,
        `someone else has set its key ${JSON.stringify(path[1])}, and a Secret's values are never replaced`,
      );
    }
    const found = path.filter((_, depth) => valueAt(base, path.slice(0, depth + 1)) !== undefined).length;
    return { path: [...path], found, was };
  });
  const since = loanOn(object, operator)?.since ?? object.metadata.resourceVersion ?? "";
  const { [MARK]: mark, [ACCEPTED]: accepted } = part.metadata.annotations ?? {};
  const changed = fields.reduce((result, { path }) => withValue(result, path, valueAt(wanted, path)), base);
  return sealed(changed, operator, { since, mark, accepted, fields });
}

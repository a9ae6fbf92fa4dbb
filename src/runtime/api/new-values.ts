// Rules that bind only what is newly written, so that a stored object stays valid, and can still be edited.
import * as z from "zod";
import { isRecord } from "../../kube/objects.js";

export interface Objection {
  /** What was typed. It counts as stored if the stored object has it anywhere. */
  value: string;
  message: string;
  remedy: string;
}

type NewValueRule = (text: string) => Objection | undefined;

const rules = new WeakMap<z.core.$ZodType, NewValueRule>();

/** Previews apply the rule. The CRD does not have it, so the API server needs an admission policy that says the same. */
export function withNewValueRule(schema: z.ZodString, rule: NewValueRule): z.ZodString {
  rules.set(schema, rule);
  return schema;
}

function objectionsIn(schema: z.core.$ZodType, value: unknown): Objection[] {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault)
    return objectionsIn(schema.unwrap(), value);
  if (schema instanceof z.ZodArray && Array.isArray(value))
    return value.flatMap((item) => objectionsIn(schema.element, item));
  if (schema instanceof z.ZodRecord && isRecord(value))
    return Object.values(value).flatMap((item) => objectionsIn(schema.valueType, item));
  if (schema instanceof z.ZodObject && isRecord(value))
    return Object.entries<z.ZodType>(schema.shape).flatMap(([key, field]) => objectionsIn(field, value[key]));
  const objection = typeof value === "string" ? rules.get(schema)?.(value) : undefined;
  return objection ? [objection] : [];
}

/** What the rules refuse in `spec`, less what `stored` already has. */
export function objectionsToNew(schema: z.ZodType, spec: unknown, stored: unknown): Objection[] {
  const known = new Set(objectionsIn(schema, stored).map(({ value }) => value));
  return objectionsIn(schema, spec).filter(({ value }) => !known.has(value));
}

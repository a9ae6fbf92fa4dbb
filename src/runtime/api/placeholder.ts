// What a preview puts in place of an input that it lacks, and assumes to be valid.
import { describeRef, type Ref } from "./problem.js";

/** An object, or with the kind `URL` an address. The name may describe a selector. */
export type MissingInput = Omit<Ref, "apiVersion">;

/** Stands for the name of a Secret that a selector would have found. */
export const UNRESOLVED_NAME = "unresolved";

export const placeholderFor = (input: MissingInput): string => `<unresolved: ${describeRef(input)}>`;

/** Whether this is what `Reader.assume` gave in place of a value. */
export const isPlaceholder = (value: string): boolean => /^<unresolved: .*>$/.test(value);

/** Whether an object holds the placeholder of a Secret's value, or a name that was generated from that of its name. */
export function holdsSecretPlaceholder(object: object): boolean {
  const text = JSON.stringify(object);
  return text.includes("<unresolved: Secret ") || text.includes(`-${UNRESOLVED_NAME}-`);
}

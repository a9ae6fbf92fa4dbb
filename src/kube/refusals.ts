// Why the API server refused a write. It gives these causes no code or reason of their own, so its wording is read here.
// A wording that is not known counts as the plain refusal of its code.
import { hasCode } from "./errors.js";

/** The first that fits counts. The server answers 500 to an apply that does not fit the schema. */
const REFUSALS = [
  // It takes a container with two ports of one number, or two variables of one name, but not by an apply.
  { is: "RepeatedListKey", codes: [400, 422, 500], wording: /duplicate entries for key/ },
  { is: "TooLarge", codes: [413] },
  { is: "TooLarge", codes: [422, 500], wording: /too large|too long: .* bytes|ResourceExhausted/i },
  { is: "UnknownField", codes: [400, 422, 500], wording: /unknown field|not declared in schema/ },
  { is: "Immutable", codes: [422], wording: /immutable|may not change|cannot change|updates to .* are forbidden/i },
  { is: "Invalid", codes: [400, 422] },
  { is: "Invalid", codes: [500], wording: /failed to create typed patch object/ },
  { is: "Escalation", codes: [403], wording: /attempting to grant RBAC permissions/ },
  { is: "Forbidden", codes: [403] },
  { is: "NamespaceNotFound", codes: [404], wording: /^namespaces / },
  { is: "NotFound", codes: [404] },
] as const;

export type Refusal = (typeof REFUSALS)[number]["is"];

/** Undefined for any other failure, such as a conflict, an outage or a lost connection. */
export const refusalIn = (error: unknown): Refusal | undefined =>
  REFUSALS.find((one) => hasCode(error, ...one.codes) && (!("wording" in one) || one.wording.test(error.message)))?.is;

// Argo skips the check of a signature whose Secret has an empty value, so naming a Secret proves nothing.
import { describeRef, refTo, Secret, textAt, type Problem, type Reader } from "../../../runtime/index.js";
import { refusal, type Check, type Endpoint, type Screened } from "./endpoints.js";

/** Argo reads a signature's Secret once, as it starts. */
const RESTART = "and restart the EventSource's pods if they have already started";

type Finding = { is: "checked" } | { is: "empty" | "unknown"; problem: Problem };

function examine(endpoint: Endpoint, { secret, isToken }: Check, namespace: string, read: Reader): Finding {
  if (!secret) return { is: "checked" };
  const at = { namespace, name: secret.name };
  const input = describeRef(refTo(Secret, at));
  const { value: object, problem: failedRead } = read.attempt(() => read.get(Secret, at));
  const value = object && textAt(object, secret.key);
  if (value?.trim() === "") {
    const fault = `${input} has an empty value under the key ${secret.key}`;
    return { is: "empty", problem: refusal(endpoint, "SecretEmpty", fault, `Give it a value, ${RESTART}.`) };
  }
  // Argo reads a token for each request, and lets nobody in while it has none.
  if (value !== undefined || isToken) return { is: "checked" };
  if (failedRead) return { is: "unknown", problem: failedRead };
  if (!object && read.assume(refTo(Secret, at))) return { is: "checked" };
  const fault = object ? `${input} has no key ${JSON.stringify(secret.key)}` : `${input} does not exist`;
  const message = `${endpoint.field} gets no new route, because ${fault}`;
  const remedy = `Add it, ${RESTART}. A route that exists stays meanwhile.`;
  return { is: "unknown", problem: { severity: "Warning", reason: "SecretMissing", message, remedy } };
}

/** The endpoints whose senders Argo can check. Where that cannot be told, one that is published stays, and no other passes. */
export function withSecretValues(
  endpoints: readonly Endpoint[],
  namespace: string,
  isPublished: (endpoint: Endpoint) => boolean,
  read: Reader,
): Screened & { doubts: Problem[] } {
  const result: Screened & { doubts: Problem[] } = { passed: [], refusals: [], doubts: [] };
  for (const endpoint of endpoints) {
    const findings = endpoint.checks.map((check) => examine(endpoint, check, namespace, read));
    const faults = findings.filter((finding) => finding.is !== "checked");
    const fault = faults.find(({ is }) => is === "unknown") ?? faults[0];
    if (!fault || faults.length < findings.length) result.passed.push(endpoint);
    else if (fault.is === "unknown" && isPublished(endpoint)) {
      result.passed.push(endpoint);
      result.doubts.push(fault.problem);
    } else result.refusals.push(fault.problem);
  }
  return result;
}

import { ApiError, messageOf } from "../../kube/errors.js";
import { type Refusal, refusalIn } from "../../kube/refusals.js";
import type { Kind } from "../api/kind.js";
import { describeRef, refTo, type Problem } from "../api/problem.js";
import { oneLine } from "../api/text.js";
import type { Step } from "../plan/index.js";
import type { Redactor } from "../redaction/index.js";

type Diagnosis = Pick<Problem, "reason" | "remedy" | "terminal">;

const REJECTED: Diagnosis = { reason: "Rejected", remedy: "Correct the input, or the policy that refuses it." };
const NOT_FOUND: Diagnosis = { reason: "NotFound", remedy: "Create its namespace, or install its CRD." };

const DIAGNOSES: Record<Refusal, Diagnosis> = {
  TooLarge: { reason: "TooLarge", remedy: "Make it smaller. The last stored version stays.", terminal: true },
  UnknownField: { reason: "Rejected", remedy: "Upgrade that kind's CRD or cluster, or leave the field out." },
  Immutable: {
    reason: "ImmutableField",
    remedy: "Undo the change, or delete the object so that it is made anew.",
    terminal: true,
  },
  Invalid: REJECTED,
  RepeatedListKey: REJECTED,
  Escalation: {
    reason: "Forbidden",
    remedy:
      "The operator can grant only rights that it holds. Give it those too: in an operator of your own, add them to the controller's rules, and apply its RBAC again.",
  },
  Forbidden: { reason: "Forbidden", remedy: "Grant the permission, or lift the quota or policy." },
  NamespaceNotFound: NOT_FOUND,
  NotFound: NOT_FOUND,
};

/** Where the kind tells more than the refusal does. */
function remedyFor(refusal: Refusal, { ownership, group, howToPermit }: Kind): string | undefined {
  if (refusal === "Forbidden") return howToPermit;
  if (refusal !== "NotFound") return undefined;
  if (ownership === "borrowed") return "Create it. This is retried.";
  // The server looks a binding's role up, and reports a missing one as if the binding were missing.
  return group === "rbac.authorization.k8s.io" ? "Create the role that its roleRef names. This is retried." : undefined;
}

function diagnose(error: unknown, kind: Kind): Diagnosis {
  const refusal = refusalIn(error);
  if (refusal) return { ...DIAGNOSES[refusal], remedy: remedyFor(refusal, kind) ?? DIAGNOSES[refusal].remedy };
  const remedy = `It is retried. If this lasts, check the ${error instanceof ApiError ? "API server" : "connection"}.`;
  return { reason: "RequestFailed", remedy };
}

function verbOf(write: Step["write"]): string {
  if (!write) return "read";
  if (write.verb === "delete") return write.successor ? "replace" : "delete";
  if (write.verb === "report" || write.verb === "status") return "report the status of";
  return write.live ? "update" : "create";
}

/** Names the step that failed, why, and what to do. */
export function writeProblem({ kind, name, write, judged }: Step, error: unknown, redactor: Redactor): Problem {
  const object = refTo(kind, name);
  const verb = verbOf(write);
  // A strict patch is refused with the whole object in quotes, and the cause after it.
  const message = messageOf(error).replace(/^.*Invalid value: ".*": (?=strict decoding error)/s, "");
  // What a live read showed has not passed a watch.
  redactor.learn([write?.object, judged]);
  const cause = oneLine(redactor.text(message)).slice(0, 600);
  return {
    severity: "Error",
    object,
    message: `Cannot ${verb} ${describeRef(object)}: ${cause}`,
    ...diagnose(error, kind),
  };
}

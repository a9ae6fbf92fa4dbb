// Whether a parent works now, from its derivations' evidence and the health of its outputs.
import { compareText } from "../kube/objects.js";
import { NO_EVIDENCE } from "./api/evidence.js";
import { DELETIONS_HELD } from "./api/holds.js";
import { describeRef, problemText, type Problem } from "./api/problem.js";
import type { Condition } from "./api/status.js";
import { oneLine } from "./api/text.js";
import { AILING_REASONS, type WorkloadTotals } from "./api/workloads.js";
import { blocksReadiness, distinct, failuresIn, SUSPENDED } from "./problems.js";
import type { ParentView } from "./view.js";

/** These leave every wanted object as it should be, or else show in that object's own health. */
const HARMLESS = [SUSPENDED.reason, DELETIONS_HELD];

const healthy = (status: Condition["status"], reason: string, message: string): Condition => ({
  type: "Healthy",
  status,
  reason,
  message: oneLine(message).slice(0, 2000),
});

function notHealthy([worst, ...rest]: readonly Problem[]): Condition | undefined {
  if (!worst) return undefined;
  const more = rest.length > 0 ? ` (and ${rest.length} more)` : "";
  return healthy("False", worst.reason, problemText(worst) + more);
}

const shareOf = ({ total, failed, unknown, progressing }: WorkloadTotals): string =>
  `${total - failed - unknown - progressing} of ${total} objects are healthy`;

function ofAilingOutputs(workloads: WorkloadTotals): Condition | undefined {
  const { worst, failed, progressing } = workloads;
  if (!worst) return undefined;
  const message = `${shareOf(workloads)}. ${describeRef(worst.object)}: ${worst.message}`;
  return healthy(failed + progressing > 0 ? "False" : "Unknown", AILING_REASONS[worst.is], message);
}

/** Why what has been seen to work may not be all that there is. */
function gapIn({ totals }: ParentView, problems: readonly Problem[]): Condition | undefined {
  const fault = problems.find((problem) => blocksReadiness(problem) && !HARMLESS.includes(problem.reason));
  if (fault) return healthy("Unknown", "NotAllKnown", problemText(fault));
  if (totals.unknown > 0) return healthy("Unknown", "NotAllKnown", "Not all that it depends on has been read");
  if (totals.inStep === totals.desired) return undefined;
  return healthy("Unknown", "Progressing", `${totals.inStep} of ${totals.desired} objects are up to date`);
}

export function healthyCondition(parent: ParentView, problems: readonly Problem[]): Condition {
  const evidence = parent.evidence();
  const failure = notHealthy(failuresIn(evidence));
  if (failure) return failure;
  if (parent.isFromFiles) return healthy("Unknown", "FromFiles", "Files do not show what runs");

  const workloads = parent.workloads();
  const ailment = ofAilingOutputs(workloads);
  if (ailment?.status === "False") return ailment;

  // A derivation's evidence that something works rests on its objects, so it fails with one that cannot be written.
  const isVouchedFor = evidence.some(({ is }) => is === "working");
  const refusals = parent.writeProblems().filter((problem) => blocksReadiness(problem) && !problem.failedRead);
  const refusal = isVouchedFor && notHealthy(distinct(refusals));
  if (refusal) return refusal;

  const doubts = evidence.filter((one) => one.is === "unknown");
  const [doubt] = doubts.sort((a, b) => compareText(a.message, b.message));
  if (doubt) return healthy("Unknown", doubt.reason, doubt.message);
  const gap = ailment ?? gapIn(parent, problems);
  if (gap) return gap;
  if (workloads.total > 0) return healthy("True", "Healthy", shareOf(workloads));
  if (isVouchedFor) return healthy("True", "Healthy", "All that was checked works");
  return healthy("Unknown", NO_EVIDENCE, "Nothing shows whether it works");
}

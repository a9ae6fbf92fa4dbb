// A parent's problems, in the order and the words in which people are told of them.
import { compareText } from "../kube/objects.js";
import { isSuspended, SUSPEND } from "./api/mark.js";
import { describeRef, type Problem } from "./api/problem.js";
import { oneLine } from "./api/text.js";
import { holdProblem } from "./hold-problem.js";
import { takeTurns } from "./values.js";
import type { ParentView } from "./view.js";

export const blocksReadiness = ({ severity, tenant }: Problem): boolean => severity === "Error" && !tenant;

const rank = (problem: Problem): number => (blocksReadiness(problem) ? 0 : problem.severity === "Error" ? 1 : 2);

export const problemKey = ({ reason, object, message }: Problem): string =>
  `${reason}|${object ? describeRef(object) : ""}|${message}`;

export const SUSPENDED: Problem = {
  severity: "Error",
  reason: "Suspended",
  message: "Nothing is written or repaired for it, except what closes a door",
  remedy: `To resume, remove the annotation ${SUSPEND}.`,
};

/** Each once and worst first. Tenants take turns, by namespace and in that by object, so that none crowds out another. */
export function problemsOf(parent: ParentView): Problem[] {
  const distinct = new Map(parent.problems().map((problem) => [problemKey(problem), problem]));
  const sorted = [...distinct].sort(([a], [b]) => compareText(a, b)).map(([, problem]) => problem);
  const [own, tenants] = [sorted.filter(({ tenant }) => !tenant), sorted.filter(({ tenant }) => tenant)];
  const byObject = takeTurns(tenants, ({ object, severity }) => `${severity} ${object && describeRef(object)}`);
  const fair = takeTurns(byObject, ({ object, severity }) => `${severity} ${object?.namespace}`);
  return [
    ...(isSuspended(parent.object) ? [SUSPENDED] : []),
    ...(parent.hold ? [holdProblem(parent.hold)] : []),
    ...[...own, ...fair].sort((a, b) => rank(a) - rank(b)),
  ].map((problem) => ({ ...problem, message: oneLine(problem.message), remedy: oneLine(problem.remedy ?? "") }));
}

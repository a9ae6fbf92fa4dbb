import { mayBeCustom } from "../../kube/definition.js";
import { compareText, timestamp } from "../../kube/objects.js";
import { controllerFailure, describeRef, problemText, refTo, type Problem } from "../api/problem.js";
import { MAX_PROBLEMS, type Condition, type StandardStatus } from "../api/status.js";
import type { Parent } from "../derive/parent.js";
import { checkData, checkIsResult } from "../derive/result-check.js";
import { conditionsIn } from "./status-merge.js";

export const blocksReadiness = ({ severity, tenant }: Problem): boolean => severity === "Error" && !tenant;

const rank = (problem: Problem): number => (blocksReadiness(problem) ? 0 : problem.severity === "Error" ? 1 : 2);

export const problemKey = ({ reason, object, message }: Problem): string =>
  `${reason}|${object ? describeRef(object) : ""}|${message}`;

/** A parent's problems, each once, worst first. */
export function problemsOf(parent: Parent): Problem[] {
  const all = [...parent.runner.commonProblems(parent.parent), ...parent.tally.problems.keys()];
  const distinct = new Map(all.map((problem) => [problemKey(problem), problem]));
  return [...distinct].sort(([a, p], [b, q]) => rank(p) - rank(q) || compareText(a, b)).map(([, problem]) => problem);
}

function conditionsOf({ tally }: Parent, problems: readonly Problem[]): Condition[] {
  const errors = problems.filter(blocksReadiness);
  const [worst] = errors;
  const [wait] = [...tally.waits.keys()].sort();
  const progress = `${tally.inStep} of ${tally.desired} objects are in step`;
  if (!worst && !wait && tally.pending + tally.loading === 0 && tally.inStep === tally.desired) {
    return [{ type: "Ready", status: "True", reason: "InStep", message: progress }];
  }
  const more = errors.length > 1 ? ` (and ${errors.length - 1} more)` : "";
  const cause = worst
    ? { reason: worst.reason, message: problemText(worst).slice(0, 2000) + more }
    : { reason: "Progressing", message: wait ?? progress };
  return [
    { type: "Ready", status: "False", ...cause },
    { type: errors.some(({ terminal }) => terminal) ? "Stalled" : "Reconciling", status: "True", ...cause },
  ];
}

export function standardStatusOf(parent: Parent, problems: readonly Problem[]): StandardStatus {
  const { tally, object } = parent;
  const observedGeneration = object.metadata.generation;
  const zeros = (parent.runner.controller.counts ?? []).map((name) => [name, 0] as const);
  return {
    observedGeneration,
    conditions: conditionsOf(parent, problems),
    objects: { desired: tally.desired, inStep: tally.inStep },
    counts: Object.fromEntries([...zeros, ...tally.counts].sort(([a], [b]) => compareText(a, b))),
    problemCount: problems.length,
    problems: problems.slice(0, MAX_PROBLEMS).map((problem) => ({
      severity: problem.severity,
      reason: problem.reason,
      object: describeRef(problem.object ?? refTo(object)),
      message: problemText(problem).slice(0, 2000),
    })),
    ...parent.root.result?.status,
  };
}

/** A built-in kind has a status of its own, so it gets only what the controller asks for. */
export const hasStandardStatus = ({ runner }: Parent): boolean => mayBeCustom(runner.controller.for);

/** Our part of a parent's status, if it is to have one. It holds times, never ages, so it changes only with the facts. */
export function statusOf(parent: Parent, problems: readonly Problem[]): object | undefined {
  const { controller, observer, name } = parent.runner;
  const standard = standardStatusOf(parent, problems);
  const input = {
    parent: parent.object,
    shared: parent.root.result?.shared as never,
    status: standard,
    problems,
    complete: parent.tally.unknown === 0,
  };
  try {
    const status = controller.status?.(input) ?? (hasStandardStatus(parent) ? standard : parent.root.result?.status);
    if (status !== undefined) checkIsResult(status);
    checkData(status, "the status");
    return status;
  } catch (error) {
    observer.threw?.(name, error);
    return hasStandardStatus(parent) ? standardStatusOf(parent, [controllerFailure(error), ...problems]) : undefined;
  }
}

/** A condition keeps its time until its status changes. */
export function withTransitionTimes(status: object, stored: unknown, now: number): object {
  const conditions = conditionsIn(status).map((condition) => {
    const unmoved = conditionsIn(stored).find(
      ({ type, status }) => type === condition.type && status === condition.status,
    );
    return { ...condition, lastTransitionTime: unmoved?.lastTransitionTime ?? timestamp(now) };
  });
  return conditions.length > 0 ? { ...status, conditions } : status;
}

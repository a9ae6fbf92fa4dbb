// The parts of a derivation's result that people are shown. Its objects and its state are data, and stay as they are.
import { mapValues } from "../../kube/integers.js";
import { isRecord } from "../../kube/objects.js";
import type { ParentResult } from "../api/controller.js";
import type { Output } from "../api/output.js";
import type { Problem } from "../api/problem.js";
import { ensure } from "../values.js";
import type { Redactor } from "./redactor.js";

/** The reference stays whole, since an Event is sent to it. */
export function redactProblem<T extends Pick<Problem, "object" | "message">>(problem: T, redactor: Redactor): T {
  const { object, ...words } = problem;
  const redacted = redactor.data(words);
  return redacted === words ? problem : { ...problem, ...redacted };
}

/** Another kind's status has addresses and the like that its schema insists on, so only its messages are changed. */
function redactMessages<T>(status: T, redactor: Redactor): T {
  if (!Array.isArray(status) && !isRecord(status)) return status;
  return mapValues(status, (value, field) =>
    /(message|error)s?$/i.test(String(field)) ? redactor.data(value) : redactMessages(value, redactor),
  );
}

type Judge = NonNullable<Output["health"]>;

/** The planner compares functions by identity, so each gets one wrapper. */
const judges = new WeakMap<Redactor, WeakMap<Judge, Judge>>();

function redactingJudge(health: Judge, redactor: Redactor): Judge {
  const wrappers = ensure(judges, redactor, () => new WeakMap());
  return ensure(wrappers, health, () => (live) => redactor.call(() => health(live)));
}

function redactOutput(output: Output, redactor: Redactor): Output {
  const { health, onFight } = output;
  if (!health && !onFight) return output;
  const redacted = { ...output };
  if (health) redacted.health = redactingJudge(health, redactor);
  if (onFight) redacted.onFight = redactProblem(onFight, redactor);
  return redacted;
}

const REDACTOR = Symbol("redactor");

type Redacted = ParentResult<unknown> & { [REDACTOR]?: Redactor };

/** Runs code that is given a result's `shared`, which may hold anything, and whose answer people are shown. */
export function callWithShared<T>(result: Redacted | undefined, run: () => T): T {
  const redactor = result?.[REDACTOR];
  return redactor ? redactor.call(run) : run();
}

export function redactResult(result: ParentResult<unknown>, redactor: Redactor): ParentResult<unknown> {
  const { objects, leaving, problems, evidence, announcements, reports, approval } = result;
  for (const { object } of [...(objects || []), ...(leaving || [])]) redactor.learn(object);
  const redacted: Redacted = { ...result };
  if ("shared" in result) redacted[REDACTOR] = redactor;
  for (const field of ["pending", "reason", "notes", "status"] as const) {
    if (result[field]) Object.assign(redacted, { [field]: redactor.data(result[field]) });
  }
  if (objects) redacted.objects = objects.map((output) => redactOutput(output, redactor));
  if (problems) redacted.problems = problems.map((problem) => redactProblem(problem, redactor));
  if (evidence) redacted.evidence = evidence.map((one) => (one.is === "working" ? one : redactProblem(one, redactor)));
  if (announcements) redacted.announcements = announcements.map((one) => redactProblem(one, redactor));
  if (reports)
    redacted.reports = reports.map((report) => ({ ...report, status: redactMessages(report.status, redactor) }));
  if (approval) redacted.approval = { ...approval, subject: redactor.data(approval.subject) };
  return redacted;
}

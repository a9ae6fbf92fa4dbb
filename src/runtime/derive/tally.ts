import type { Result } from "../api/controller.js";
import type { Problem } from "../api/problem.js";
import type { Outcome } from "../plan/claim.js";
import { bump } from "../values.js";

/** The running totals of one parent's work. Each change costs the same, however many items there are. */
export class Tally {
  desired = 0;
  inStep = 0;
  pending = 0;
  loading = 0;
  /** Derivations that have no result. */
  unknown = 0;
  readonly counts = new Map<string, number>();
  readonly problems = new Map<Problem, number>();
  readonly waits = new Map<string, number>();
  readonly announcements = new Set<NonNullable<Result["announcements"]>>();

  /** `sign` is 1 to add and -1 to take back. */
  outcome(outcome: Outcome | undefined, counted: boolean, sign: number): void {
    if (outcome === undefined) return;
    if (counted) this.desired += sign;
    if (typeof outcome === "object") bump(this.problems, outcome, sign);
    else if (outcome !== "blocked" && (outcome !== "inStep" || counted)) this[outcome] += sign;
  }

  result(result: Result | undefined, sign: number): void {
    if (!result) return;
    for (const name in result.counts) bump(this.counts, name, sign * (result.counts[name] ?? 0));
    for (const problem of result.problems || []) bump(this.problems, problem, sign);
    if (result.pending) bump(this.waits, result.pending, sign);
    if (!result.announcements?.length) return;
    if (sign > 0) this.announcements.add(result.announcements);
    else this.announcements.delete(result.announcements);
  }
}

import { describeRef, refTo } from "../api/problem.js";
import { otherWriterOf } from "../cache/shrink.js";
import type { Claim } from "./claim.js";
import type { Step } from "./verdict.js";
import type { Target } from "./target.js";

/** This many repairs, each within `CALM_MS` of the last, make a fight. */
const FIGHT_SCORE = 5;
/** People delete things by hand more often than they edit them, so it takes more deletions. */
const DELETION_SCORE = 0.2;
const CALM_MS = 45_000;
const SLOWEST_MS = 30_000;

/** A derivation that has answered this many of our writes in a row with other wishes is slowed, and soon reported. */
const RESTLESS_ECHOES = 10;
const REPORTED_ECHOES = 12;

/** Identifies what a step tries, so that a different step need not wait out this one's back-off. */
export const attemptOf = (step: Step): unknown => ("claim" in step && step.claim ? step.claim : step.purpose);

/** When a step may start, given back-off, batching and fights. */
export function earliestStart({ failure, fight, writtenAt }: Target, step: Step): number {
  const isRetry = step.purpose === "read" || failure?.attempt === "withdraw" || failure?.attempt === attemptOf(step);
  if (failure && isRetry) return failure.retryAt;
  if (step.purpose === "read") return 0;
  if (step.claim?.restless) return step.claim.restless.notBefore;
  if (step.purpose === "update") return writtenAt + (step.claim?.output.minIntervalMs ?? 0);
  if (step.purpose !== "repair" || !fight?.problem) return 0;
  return writtenAt + Math.min(SLOWEST_MS, 1000 * 2 ** (fight.score - FIGHT_SCORE));
}

/** Counts a repair that is about to be made, and names the other writer once there have been too many. */
export function noteRepair(target: Target): void {
  const { live, fight } = target;
  const score = (fight?.score ?? 0) + (live ? 1 : DELETION_SCORE);
  target.fight = { score, calmAt: Date.now() + CALM_MS, problem: fight?.problem };
  if (score < FIGHT_SCORE || fight?.problem) return;
  const object = refTo(target.kind, target.name);
  const manager = live && otherWriterOf(live);
  const rival = manager ? `The field manager "${manager}"` : "Something else";
  target.fight.problem = {
    severity: "Error",
    reason: "Fight",
    object,
    message: `${rival} keeps ${live ? "changing" : "deleting"} ${describeRef(object)}, so repairs are slowed`,
    remedy: "Stop that writer, or make both want the same.",
  };
}

export function restlessness({ kind, name }: Target, echoes: number): Claim["restless"] {
  if (echoes < RESTLESS_ECHOES) return undefined;
  const notBefore = Date.now() + Math.min(SLOWEST_MS, 1000 * 2 ** (echoes - RESTLESS_ECHOES));
  if (echoes < REPORTED_ECHOES) return { notBefore };
  const object = refTo(kind, name);
  const message = `The controller wants something else each time that ${describeRef(object)} is written, so its writes are slowed`;
  const remedy = "Report this as a bug: a derivation must give the same result again once its objects exist.";
  return { notBefore, problem: { severity: "Error", reason: "NeverSettles", object, message, remedy } };
}

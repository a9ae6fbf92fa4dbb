// What one object's steps have come to, and what that means for the next. All of it is pure.
import type { AnyObject } from "../../../kube/objects.js";
import { describeRef, refTo, type Problem } from "../../api/problem.js";
import { otherWriterOf, scalerOf } from "../../inputs/index.js";
import { earliestStart, failureAfter, fightAfterRepair, neverSettles, ongoing } from "../../pacing.js";
import type { Claim } from "../claim.js";
import { alteredFields, fingerprint, matches } from "./content.js";
import type { Action, Facts, History, Step, StepResult } from "../facts.js";

/** People delete things by hand more often than they edit them, so it takes more deletions to make a fight. */
const DELETION_WEIGHT = 0.2;

/** When an action may start. */
export function startOf(history: History, { purpose, claim }: Action): number {
  const attempt = history.failure?.attempt;
  return earliestStart(history, {
    isRetry: purpose === "read" || attempt === "withdraw" || attempt === (claim ?? purpose),
    isRepair: purpose === "repair",
    echo: claim?.echo,
    intervalMs: purpose === "update" ? claim?.output.minIntervalMs : undefined,
  });
}

/** Nothing waits, and what has failed is not tried again. */
export const startInPreview = ({ failure }: History): number => (failure?.problem ? Infinity : -Infinity);

export function restlessProblem({ kind, name }: Pick<Facts, "kind" | "name">, { echo }: Claim): Problem | undefined {
  if (!neverSettles(echo)) return undefined;
  const object = refTo(kind, name);
  const message = `The controller wants something else each time that ${describeRef(object)} is written, so its writes are slowed`;
  const remedy = "Report this as a bug: a controller must give the same result again once its objects exist.";
  return { severity: "Error", reason: "DerivationFailed", object, message, remedy };
}

function fightProblem({ kind, name, judged, claim }: Step): Problem {
  const object = refTo(kind, name);
  const isScaled = judged && claim && alteredFields(claim.output.kind, judged, claim.desired).includes("spec.replicas");
  const manager = judged && ((isScaled && scalerOf(judged)) || otherWriterOf(judged));
  const rival = manager ? `The field manager "${manager}"` : "Something else";
  const message = `${rival} keeps ${judged ? "changing" : "deleting"} ${describeRef(object)}, so repairs are slowed`;
  return {
    severity: "Error",
    reason: "Fight",
    object,
    message,
    remedy: "Stop that writer, or make both want the same.",
  };
}

function fightAfter({ fight, failure }: History, step: Step, now: number): History["fight"] {
  if (step.purpose !== "repair" || failure) return ongoing(fight, now);
  return fightAfterRepair(fight, now, () => fightProblem(step), step.judged ? 1 : DELETION_WEIGHT);
}

/** Fewer than make a fight, so that none is reported for an output that gives way. */
const PUT_BACKS_TO_GIVE_WAY = 3;

/** Unlike a fight's score this does not fade: a writer with thousands of objects may take minutes to come round again. */
function putBackAfter({ putBack }: History, { purpose, judged, claim }: Step): History["putBack"] {
  if (purpose !== "repair" || !judged || !claim) return undefined;
  const found = fingerprint(claim.output.kind, judged, claim.desired);
  return { fingerprint: found, count: putBack?.fingerprint === found ? putBack.count + 1 : 1 };
}

/** Why the object is left as another writer has just put it back, if it is. */
export function whyLeft({ putBack }: History, live: AnyObject, { output, desired }: Claim): Problem | undefined {
  if (!output.onFight || !putBack || putBack.count < PUT_BACKS_TO_GIVE_WAY) return undefined;
  return putBack.fingerprint === fingerprint(output.kind, live, desired) ? output.onFight : undefined;
}

/** `fulfilled` is the claim that the object was last seen to fulfil. */
export function historyAfter(
  history: History,
  step: Step,
  result: StepResult,
  now: number,
  fulfilled?: Claim,
): History {
  if (result.is === "unsent") return history;
  const { failure } = history;
  const next = { ...history, fight: fightAfter(history, step, now) };
  if (result.is !== "done") {
    // A failed read after a failed write must not hide that the write failed.
    const attempt = step.purpose === "read" ? (failure?.attempt ?? "read") : (step.claim ?? step.purpose);
    const failed = failureAfter(failure, result, now);
    return { ...next, failure: result.is === "raced" ? failed : { ...failed, attempt } };
  }
  if (step.purpose === "read") return failure?.attempt === "read" ? { ...next, failure: undefined } : history;

  const written = { ...next, failure: undefined, writtenAt: now, putBack: putBackAfter(history, step) };
  const { object } = result.found;
  const recorded = step.purpose === "annotate";
  const claim = step.claim ?? (recorded ? fulfilled : undefined);
  if (!object || !claim || !claim.policy.updatesContent || step.write.verb === "delete") return written;
  // Defaults and mutating webhooks make the stored object differ from ours. That is not drift.
  if (matches(claim.output.kind, object, claim.desiredFor(object))) return { ...written, normalised: undefined };
  return { ...written, normalised: { fingerprint: fingerprint(claim.output.kind, object, claim.desired), recorded } };
}

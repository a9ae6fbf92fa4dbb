// Brings an object in step with the claim that has won it.
import type { AnyObject } from "../../../kube/objects.js";
import { ACCEPTED, MARK, type Mark } from "../../api/mark.js";
import type { Write } from "../../clusters/index.js";
import type { Claim } from "../claim.js";
import { fingerprint, lacksFields, matches, overwritten, withAnnotation } from "./content.js";
import type { Facts, Live, Purpose, Verdict } from "../facts.js";
import { restlessProblem, whyLeft } from "./history.js";
import { mutated } from "./problems.js";
import { recreation, withdraw } from "./release.js";
import { hasLostNeed, waitOf } from "./waits.js";

function sameOwnership(mark: Mark, wanted: Mark): boolean {
  const fields = ["instance", "controller", "parent", "item", "deletion"] as const;
  return fields.every((field) => mark[field] === wanted[field]) && String(mark.needs) === String(wanted.needs);
}

function isInStep({ history: { normalised } }: Facts, live: Live, claim: Claim): boolean {
  const { kind } = claim.output;
  if (!claim.policy.updatesContent) return live.is === "ours" && sameOwnership(live.mark, claim.mark);
  const { object } = live;
  const { desired } = claim;
  if (matches(kind, object, claim.desiredFor(object))) return true;
  const recorded = object.metadata.annotations?.[ACCEPTED];
  const known = [
    // A field may have been dropped by a CRD that has been upgraded since, so each process tries once more.
    recorded && !lacksFields(kind, object, desired) ? recorded : undefined,
    // To remove the annotation is to ask for another try.
    normalised?.recorded && !recorded ? undefined : normalised?.fingerprint,
  ];
  return known.some(Boolean) && known.includes(fingerprint(kind, object, desired));
}

function accept(facts: Facts, live: Live, claim: Claim): Verdict {
  if (live.is === "ours" && hasLostNeed(facts, live)) return { ...withdraw(facts, live), winner: claim };
  const { fight, normalised } = facts.history;
  const cleanup = mutated({ kind: claim.output.kind, name: facts.name }, live.object, claim.desired);
  const verdict: Verdict = { standing: "accepted", outcome: fight?.problem ?? "inStep", winner: claim, cleanup };
  if (live.is !== "ours" || !normalised || normalised.recorded) return verdict;
  // Recorded on the object, so that after a restart the server's version is not taken for drift.
  const object = withAnnotation(live.object, ACCEPTED, normalised.fingerprint);
  return { ...verdict, action: { purpose: "annotate", write: { verb: "replace", live: live.object, object } } };
}

/** Whether what stands there cannot do the object's job, as opposed to being merely an earlier version of it. */
function isDamaged({ name, fulfilled }: Facts, live: Live | undefined, claim: Claim): boolean {
  const { kind } = claim.output;
  if (live?.is !== "ours") return true;
  // A whole object's mark names its content, so under that name a difference is someone else's edit.
  const hasDrifted = fulfilled === claim || (kind.ownership === "whole" && live.mark.revision === claim.mark.revision);
  return hasDrifted && !matches(kind, live.object, { ...claim.desired, metadata: name });
}

function withOwnership(live: AnyObject, desired: AnyObject): AnyObject {
  const annotations = { ...live.metadata.annotations, [MARK]: desired.metadata.annotations?.[MARK] ?? "" };
  const labels = { ...desired.metadata.labels, ...live.metadata.labels };
  return { ...live, metadata: { ...live.metadata, labels, annotations } };
}

/** Its body is made only when it is sent, so a long backlog begins sooner, and holds none. */
const creationOf = (claim: Claim): Write => ({
  verb: claim.output.kind.ownership === "whole" ? "create" : "apply",
  get object() {
    return claim.desired;
  },
});

function updateOf(seen: Live, claim: Claim): Write {
  const { kind } = claim.output;
  const live = seen.object;
  const desired = claim.desiredFor(live);
  if (!claim.policy.updatesContent) return { verb: "replace", live, object: withOwnership(live, desired) };
  if (kind.ownership !== "whole") return { verb: "apply", live, object: desired };
  const mark = seen.is === "ours" ? seen.mark : undefined;
  return { verb: "replace", live, object: overwritten(kind, live, desired, mark) };
}

function purposeOf({ fulfilled }: Facts, live: Live | undefined, claim: Claim): Purpose {
  if (fulfilled === claim) return "repair";
  if (!live) return "create";
  return live.is === "ours" ? "update" : "adopt";
}

export function fulfil(facts: Facts, live: Live | undefined, claim: Claim): Verdict {
  if (live && isInStep(facts, live, claim)) return accept(facts, live, claim);
  const problem = live && whyLeft(facts.history, live.object, claim);
  if (problem) return { standing: "pending", outcome: problem, winner: claim };
  return { ...towards(facts, live, claim), isOutOfStep: true };
}

function towards(facts: Facts, live: Live | undefined, claim: Claim): Verdict {
  const { failure, fight } = facts.history;
  const purpose = purposeOf(facts, live, claim);
  const wait = waitOf(facts, { purpose, claim });
  const hasObstacle = wait?.for === "object";
  const isBlocked = wait?.outcome === "blocked";
  const isStuck = isBlocked || failure?.problem !== undefined || wait?.isPaused === true;
  const cannotRevoke = claim.output.revokes && isStuck;
  const mustGo = live?.is === "ours" && (cannotRevoke || ((hasObstacle || isStuck) && hasLostNeed(facts, live)));
  if (mustGo) {
    const withdrawal = withdraw(facts, live);
    // Removing it and updating it both close the door, so each is tried in turn.
    const isItsTurn = failure?.attempt !== "withdraw" && !waitOf(facts, withdrawal.action);
    if (hasObstacle || isItsTurn) return { ...withdrawal, winner: claim };
  }
  const { outcome = "pending" } = wait ?? {};

  // These waits end by themselves, so nothing that needs the object is given up meanwhile.
  if (wait?.for === "watch" || wait?.for === "ledger") return { standing: "pending", outcome, winner: claim };
  const isRepairOutOfSight = hasObstacle ? isBlocked : isStuck;
  const standing = mustGo || (isRepairOutOfSight && isDamaged(facts, live, claim)) ? "lost" : "pending";
  // A paused write is decided all the same, since the brake must know what it would do.
  if (wait && wait.for !== "pause") return { standing, outcome, winner: claim };
  const recreate = live?.is === "ours" && recreation(facts, live, claim);
  if (recreate) {
    // What it owns stays if that is orphaned, a StatefulSet's claims too.
    const goes = claim.output.onImmutable === "Recreate" ? "recreated" : undefined;
    return { standing, outcome: "pending", winner: claim, action: recreate, goes };
  }
  return {
    standing,
    outcome: failure?.problem ?? fight?.problem ?? restlessProblem(facts, claim) ?? "pending",
    winner: claim,
    action: { purpose, write: live ? updateOf(live, claim) : creationOf(claim), claim },
  };
}

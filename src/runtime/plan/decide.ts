import type { AnyObject } from "../../kube/objects.js";
import { describeRef, refTo, type Problem } from "../api/problem.js";
import type { Write } from "../cluster-api.js";
import { byAge } from "../values.js";
import { BOOKKEEPING, type Claim, type Owner } from "./claim.js";
import { fingerprint, matches, overwritten, remainder, withAnnotation } from "./content.js";
import { ACCEPTED, MARK, ownerKey, type Mark } from "./mark.js";
import type { Target } from "./target.js";
import type { Purpose, Situation, Step, Verdict } from "./verdict.js";

const READ: Step = { purpose: "read" };

export function conflict(target: Target, holder: Pick<Mark, "controller" | "parent"> | undefined): Problem {
  const object = refTo(target.kind, target.name);
  const howToAdopt = oldest(target.claims)?.output.howToAdopt;
  const [cause, remedy] = holder
    ? [`is held by ${holder.parent} (${holder.controller}), which wants other content`, "Change or delete one of them."]
    : target.otherInstance
      ? [`belongs to the instance ${target.otherInstance}`, `Delete it, or remove its ${MARK} annotation.`]
      : [
          "already exists and is not ours",
          howToAdopt ? `Delete it, or ${howToAdopt}.` : "Delete it, if nothing else needs it.",
        ];
  return { severity: "Error", reason: "Conflict", object, message: `${describeRef(object)} ${cause}`, remedy };
}

const oldest = (claims: Iterable<Claim>): Claim | undefined => {
  let best: Claim | undefined;
  for (const claim of claims) {
    const order = best ? byAge(claim.owner.object, best.owner.object) : -1;
    if (order < 0 || (order === 0 && best && claim.item < best.item)) best = claim;
  }
  return best;
};

function mayAdopt({ output }: Claim, target: Target, live: AnyObject): boolean {
  if (target.otherInstance && !output.adoptFromOtherInstances) return false;
  return typeof output.adopt === "function" ? output.adopt(live as never) : output.adopt === true;
}

const isOwnedBy = (mark: Mark, { owner }: Claim): boolean =>
  owner.parent === mark.parent && owner.controller === mark.controller;

/** The next step for one object, from what is known now. It does no I/O and changes nothing. */
export function decide(target: Target, situation: Situation): Verdict {
  const unknown = target.feed?.unknown;
  if (unknown) {
    // No object outlives its CRD, and none can be restored without it.
    return { standing: target.feed?.absent ? "lost" : "unsettled", outcome: unknown.problem ?? "loading" };
  }
  if (target.doubted) return reread(target);
  if (target.claims.size > 0) return decideClaimed(target, situation);
  if (target.vanished) return reread(target);
  if (target.live && target.mark) return decideUnclaimed(target, target.live, target.mark, situation);
  if (target.removal) return decideRemoval(target);
  if (!target.neededBy?.size) return { standing: "unsettled", outcome: "inStep" };
  // Watches on different kinds run apart, so what needs this object is removed only on a live read's word.
  return target.confirmed ? { standing: "lost", outcome: "inStep" } : reread(target);
}

function reread({ failure, standing, removal }: Target): Verdict {
  const outcome = failure?.problem ?? "loading";
  const stillLost = standing === "lost" && failure;
  return { standing: stillLost ? "lost" : "unsettled", outcome, step: READ, chore: removal && outcome };
}

function decideClaimed(target: Target, situation: Situation): Verdict {
  const { live, mark } = target;
  const claims = [...target.claims];
  const first = oldest(claims) as Claim;
  if (!live) {
    // Looking first spares a refused write each time the operator starts beside someone else's object.
    const unseen = !target.feed?.complete && !target.confirmed && !target.fulfilled && !first.output.adopt;
    return unseen ? reread(target) : fulfil(target, first, situation);
  }
  if (live.metadata.deletionTimestamp) {
    const object = refTo(target.kind, target.name);
    const message = `${describeRef(object)} is being deleted, and will be made again once it is gone`;
    const remedy = "Wait, or look at its finalizers.";
    return { standing: "lost", outcome: { severity: "Error", reason: "Terminating", object, message, remedy } };
  }

  if (!mark) {
    const adopter = oldest(claims.filter((claim) => mayAdopt(claim, target, live)));
    if (adopter) return fulfil(target, adopter, situation);
    if (first.output.acceptForeign) return { standing: "accepted", outcome: "inStep" };
    return { standing: "lost", outcome: conflict(target, undefined) };
  }

  const own = claims.filter((claim) => isOwnedBy(mark, claim));
  const holder = own.find(({ item }) => item === (mark.item ?? "")) ?? oldest(own);
  if (holder) return fulfil(target, holder, situation);

  const fate = situation.fateOf(mark);
  if (fate.is === "loading") return { standing: "unsettled", outcome: "loading" };
  const isKept = fate.is === "kept" || target.keepers?.has(ownerKey(mark));
  // A shared object must follow its healthy users, even while the parent in its mark is stuck.
  if (!isKept || (mark.shared && first.output.shared)) return fulfil(target, first, situation);
  if (matches(target.kind, live, first.output.object))
    return { standing: "accepted", outcome: "inStep", winner: first };
  return { standing: "unsettled", outcome: conflict(target, mark) };
}

function isFulfilled(target: Target, live: AnyObject, desired: AnyObject): boolean {
  if (matches(target.kind, live, desired)) return true;
  const known = [target.normalised?.fingerprint, live.metadata.annotations?.[ACCEPTED]];
  return known.some(Boolean) && known.includes(fingerprint(target.kind, live, desired));
}

/** Whether waiting for this object takes more than the time of a write. */
const isHopeless = (obstacle: Target, owner: Owner): boolean =>
  obstacle.standing === "lost" || obstacle.troubled || obstacle.refused?.has(owner) === true;

const lostNeed = (target: Target): Target | undefined => target.needs.find(({ standing }) => standing === "lost");

function fulfil(target: Target, claim: Claim, situation: Situation): Verdict {
  const { live, mark, failure, kind } = target;
  const desired = claim.desired(situation.identity);
  const { createOnly } = claim.output;
  const markIsCurrent = (): boolean => sameOwnership(mark, claim.mark(situation.identity));
  const inStep = live && (createOnly ? markIsCurrent() : isFulfilled(target, live, desired));
  const trouble = failure?.problem ?? target.fight?.problem;

  if (live && inStep) {
    if (lostNeed(target)) return { ...withdraw(target, live, situation), winner: claim };
    const verdict: Verdict = { standing: "accepted", outcome: target.fight?.problem ?? "inStep", winner: claim };
    if (!mark || !target.normalised || target.normalised.recorded) return verdict;
    // Recorded on the object, so that after a restart the server's version is not taken for drift.
    const object = withAnnotation(live, ACCEPTED, target.normalised.fingerprint);
    return { ...verdict, step: { purpose: "annotate", write: { verb: "replace", live, object } } };
  }

  // A whole object's mark names its content, so under the right mark a difference is someone else's edit.
  const sameMark = live?.metadata.annotations?.[MARK] === desired.metadata.annotations?.[MARK];
  const drifted = target.fulfilled === claim || (kind.ownership === "whole" && sameMark);
  const damaged = !live || !mark || (drifted && !matches(kind, live, { ...desired, metadata: target.name }));
  const obstacle = firstObstacle(claim);
  const isStuck = failure?.problem || (obstacle && isHopeless(obstacle, claim.owner));
  const mustGo = live && mark && ((lostNeed(target) && (obstacle || isStuck)) || (claim.output.revokes && isStuck));
  if (mustGo) {
    const withdrawal = withdraw(target, live, situation);
    // Removing it and updating it both close the door, so each is tried in turn.
    if (obstacle || (withdrawal.step && failure?.attempt !== "withdraw"))
      return { ...withdrawal, winner: claim, waitsFor: obstacle };
  }
  if (obstacle) {
    const hopeless = isHopeless(obstacle, claim.owner);
    const outcome = obstacle.doubted || obstacle.feed?.unknown ? "loading" : "pending";
    const standing = damaged && hopeless ? "lost" : "unsettled";
    return { standing, outcome: hopeless ? "blocked" : outcome, winner: claim, waitsFor: obstacle };
  }
  if (situation.awaitsLedger(target, claim)) return { standing: "unsettled", outcome: "pending", winner: claim };

  let write: Write;
  if (live && createOnly) {
    const annotations = { ...live.metadata.annotations, [MARK]: desired.metadata.annotations?.[MARK] ?? "" };
    const labels = { ...desired.metadata.labels, ...live.metadata.labels };
    write = { verb: "replace", live, object: { ...live, metadata: { ...live.metadata, labels, annotations } } };
  } else if (kind.ownership !== "whole") write = { verb: "apply", live, object: desired };
  else if (live) write = { verb: "replace", live, object: overwritten(kind, live, desired, mark) };
  else write = { verb: "create", object: desired };

  const purpose = target.fulfilled === claim ? "repair" : !live ? "create" : mark ? "update" : "adopt";
  const standing = mustGo || (damaged && failure?.problem) ? "lost" : "unsettled";
  return { standing, outcome: trouble ?? "pending", winner: claim, step: { purpose, write, claim } };
}

function sameOwnership(mark: Mark | undefined, wanted: Mark): boolean {
  const fields = ["controller", "parent", "item", "deletion"] as const;
  return (
    !!mark && fields.every((field) => mark[field] === wanted[field]) && String(mark.needs) === String(wanted.needs)
  );
}

/** What must happen before a claim may be written. */
function firstObstacle(claim: Claim): Target | undefined {
  const { state } = claim.owner;
  if (claim.item !== BOOKKEEPING && state?.claims.size && state.standing !== "accepted") return state;
  return (
    claim.needs.find((need) => need.standing !== "accepted" || need.refused?.has(claim.owner)) ??
    claim.after.find((earlier) => earlier.claims.size > 0 && !earlier.live)
  );
}

function pruningHeld(target: Target): Problem {
  const object = refTo(target.kind, target.name);
  const message = `${describeRef(object)} is no longer wanted here, but stays: another parent cannot tell whether it wants it`;
  return {
    severity: "Warning",
    reason: "PruningHeld",
    object,
    message,
    remedy: "Mend the parents that are not Ready.",
  };
}

/** Deletes an object of ours, once nothing of ours needs it. */
function deletion(target: Target, live: AnyObject, purpose: Purpose, situation: Situation): Partial<Verdict> {
  const { mark } = target;
  if (!mark || live.metadata.deletionTimestamp || target.neededBy?.size) return {};
  const doubt = situation.doubtAbout(mark, purpose);
  if (doubt) return { awaitsKnowledge: true, ...(doubt === "undecided" && { chore: pruningHeld(target) }) };
  const object = remainder(target.kind, live, mark);
  return { step: { purpose, write: object ? { verb: "replace", live, object } : { verb: "delete", live } } };
}

function withdraw(target: Target, live: AnyObject, situation: Situation): Verdict {
  const outcome = target.failure?.problem ?? "pending";
  return { standing: "lost", outcome, ...deletion(target, live, "withdraw", situation) };
}

function decideUnclaimed(target: Target, live: AnyObject, mark: Mark, situation: Situation): Verdict {
  const fate = situation.fateOf(mark);
  const chore = target.failure?.problem ?? "pending";
  if (live.metadata.deletionTimestamp) return { standing: "lost", outcome: "inStep" };
  if (fate.is === "loading") return { standing: "unsettled", outcome: "inStep" };
  if (lostNeed(target)) return { ...withdraw(target, live, situation), chore };

  const stays: Verdict = { standing: "accepted", outcome: "inStep" };
  if (mark.deletion === "Never") return stays;
  const wanted = fate.is === "kept" || fate.is === "released" || target.holds > 0;
  if (wanted) {
    const policy = situation.deletionOf(mark);
    if (!policy || policy === mark.deletion) return stays;
    const object = withAnnotation(live, MARK, JSON.stringify({ ...mark, deletion: policy }));
    return { ...stays, step: { purpose: "annotate", write: { verb: "replace", live, object } } };
  }
  if (fate.is === "orphaned" && situation.now() < fate.sweepAt) return { ...stays, reviewAt: fate.sweepAt };
  const next = deletion(target, live, fate.is === "orphaned" ? "sweep" : "prune", situation);
  return { standing: "unsettled", outcome: "inStep", chore: next.step && chore, ...next };
}

function decideRemoval(target: Target): Verdict {
  const { live, removal } = target;
  const done: Verdict = { standing: "unsettled", outcome: "inStep" };
  const { uid, generation } = removal?.judged.metadata ?? {};
  if (!live || !removal || live.metadata.deletionTimestamp) return done;
  if (live.metadata.uid !== uid || live.metadata.generation !== generation) return done;
  const waitsFor = removal.needs.find((need) => need.standing !== "accepted" || need.refused?.has(removal.owner));
  if (waitsFor) return { ...done, chore: isHopeless(waitsFor, removal.owner) ? "blocked" : "pending", waitsFor };
  const chore = target.failure?.problem ?? "pending";
  return { ...done, chore, step: { purpose: "remove", write: { verb: "delete", live } } };
}

import type { AnyObject } from "../../kube/objects.js";
import { describeRef, refTo, type Problem } from "../api/problem.js";
import type { Write } from "../cluster-api.js";
import { byAge } from "../values.js";
import { isBookkeeping, type Claim, type Owner } from "./claim.js";
import { alteredFields, fingerprint, lacksFields, matches, overwritten, remainder, withAnnotation } from "./content.js";
import { ACCEPTED, INSTANCE, MARK, ownerKey, type Mark } from "./mark.js";
import type { Target } from "./target.js";
import type { Purpose, Situation, Step, Verdict } from "./verdict.js";

const READ: Step = { purpose: "read" };

export function conflict(target: Target, holder: Pick<Mark, "controller" | "parent"> | undefined): Problem {
  const object = refTo(target.kind, target.name);
  const howToAdopt = oldest(target.claims)?.output.howToAdopt;
  const [cause, remedy] = holder
    ? [`is held by ${holder.parent} (${holder.controller}), which wants other content`, "Change or delete one of them."]
    : target.otherMark
      ? [
          `belongs to the instance ${target.otherMark.instance}`,
          `If both serve this parent, label it ${INSTANCE}. Else delete the object, or remove its ${MARK} annotation.`,
        ]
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
  if (target.otherMark && !output.adoptFromOtherInstances) return false;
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
  if (target.removal) return decideRemoval(target, situation);
  if (!target.neededBy?.size || target.otherMark) return { standing: "unsettled", outcome: "inStep" };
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

  if (!mark) return decideForeign(target, live, first, situation);

  const own = claims.filter((claim) => isOwnedBy(mark, claim));
  const holder = own.find(({ item }) => item === (mark.item ?? "")) ?? oldest(own);
  if (holder) return fulfil(target, holder, situation);

  const fate = situation.fateOf(mark);
  if (fate.is === "loading") return { standing: "unsettled", outcome: "loading" };
  const isKept = fate.is === "kept" || fate.is === "ceded" || target.keepers?.has(ownerKey(mark));
  // A shared object must follow its healthy users, even while the parent in its mark is stuck.
  if (!isKept || (mark.shared && first.output.shared)) return fulfil(target, first, situation);
  if (matches(target.kind, live, first.output.object))
    return { standing: "accepted", outcome: "inStep", winner: first };
  return { standing: "unsettled", outcome: conflict(target, mark) };
}

function decideForeign(target: Target, live: AnyObject, first: Claim, situation: Situation): Verdict {
  const { otherMark, kind } = target;
  const { value: adopter, problem } = situation.fenced(first.owner.controller, () =>
    oldest([...target.claims].filter((claim) => mayAdopt(claim, target, live))),
  );
  if (problem) return { standing: "unsettled", outcome: problem };
  if (adopter) return fulfil(target, adopter, situation);
  // Parents that shared it may have parted, each to its own instance.
  const isShared = kind.cluster === "" && otherMark?.shared && first.output.shared;
  if (first.output.acceptForeign || (isShared && matches(kind, live, first.output.object))) {
    return { standing: "accepted", outcome: "inStep" };
  }
  // Another instance may hear of a new label, or of new content, a moment before we do. Nothing is lost by that.
  const isInGoodHands = isShared || (otherMark && isOwnedBy(otherMark, first));
  return { standing: isInGoodHands ? "unsettled" : "lost", outcome: conflict(target, undefined) };
}

function mutation(target: Target, live: AnyObject, desired: AnyObject): Problem | undefined {
  const fields = target.kind.warnIfMutated ? alteredFields(target.kind, live, desired) : [];
  if (fields.length === 0) return undefined;
  const object = refTo(target.kind, target.name);
  const message = `${describeRef(object)} was changed as it was stored, and may not do its job: ${fields.slice(0, 5).join(", ")}`;
  const remedy = "Exempt it from the mutating webhook or policy, then delete its meshwright.dev/accepted annotation.";
  return { severity: "Warning", reason: "Mutated", object, message, remedy };
}

function isFulfilled(target: Target, live: AnyObject, desired: AnyObject): boolean {
  if (matches(target.kind, live, desired)) return true;
  // A field may have been dropped by a CRD that has been upgraded since, so each process tries once more.
  const isRecorded = live.metadata.annotations?.[ACCEPTED];
  const { normalised } = target;
  const known = [
    lacksFields(target.kind, live, desired) ? undefined : isRecorded,
    // To remove the annotation is to ask for another try.
    normalised?.recorded && !isRecorded ? undefined : normalised?.fingerprint,
  ];
  return known.some(Boolean) && known.includes(fingerprint(target.kind, live, desired));
}

/** Whether waiting for this object takes more than the time of a write. */
const isHopeless = (obstacle: Target, owner: Owner): boolean =>
  obstacle.standing === "lost" || obstacle.troubled || obstacle.refused?.has(owner) === true;

/** A saved state that has lost a part is reported, and stays. */
const lostNeed = ({ needs, mark }: Target): boolean =>
  !isBookkeeping(mark?.item) && needs.some(({ standing }) => standing === "lost");

function fulfil(target: Target, claim: Claim, situation: Situation): Verdict {
  const { live, mark, failure, kind } = target;
  const desired = claim.desired(situation.identity);
  const { createOnly } = claim.output;
  const markIsCurrent = (): boolean => sameOwnership(mark, claim.mark(situation.identity));
  const inStep = live && (createOnly ? markIsCurrent() : isFulfilled(target, live, desired));
  const trouble = failure?.problem ?? target.fight?.problem ?? claim.restless?.problem;

  if (live && inStep) {
    if (lostNeed(target)) return { ...withdraw(target, live, situation), winner: claim };
    const [outcome, chore] = [target.fight?.problem ?? ("inStep" as const), mutation(target, live, desired)];
    const verdict: Verdict = { standing: "accepted", outcome, winner: claim, chore };
    if (!mark || !target.normalised || target.normalised.recorded) return verdict;
    // Recorded on the object, so that after a restart the server's version is not taken for drift.
    const object = withAnnotation(live, ACCEPTED, target.normalised.fingerprint);
    return { ...verdict, step: { purpose: "annotate", write: { verb: "replace", live, object } } };
  }

  // A whole object's mark names its content, so under that name a difference is someone else's edit.
  const sameContent = (): boolean => mark?.revision === claim.mark(situation.identity).revision;
  const drifted = target.fulfilled === claim || (kind.ownership === "whole" && mark && sameContent());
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
  const waiting: Verdict = { standing: "unsettled", outcome: "pending", winner: claim };
  if (situation.awaitsLedger(target, claim)) return waiting;
  // What it needs may be gone without our knowing, as after a restore.
  if (claim.needs.some((need) => situation.lags(need))) return { ...waiting, awaitsKnowledge: true };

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
  const fields = ["instance", "controller", "parent", "item", "deletion"] as const;
  return (
    !!mark && fields.every((field) => mark[field] === wanted[field]) && String(mark.needs) === String(wanted.needs)
  );
}

/** What must happen before a claim may be written. */
function firstObstacle(claim: Claim): Target | undefined {
  const { state, goesOnWithoutState } = claim.owner;
  const isUnsaved = state?.claims.size && state.standing !== "accepted" && !(goesOnWithoutState && state.troubled);
  if (isUnsaved && !isBookkeeping(claim.item)) return state;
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

const remark = (live: AnyObject, mark: Mark): Step => ({
  purpose: "annotate",
  write: { verb: "replace", live, object: withAnnotation(live, MARK, JSON.stringify(mark)) },
});

function decideUnclaimed(target: Target, live: AnyObject, mark: Mark, situation: Situation): Verdict {
  const fate = situation.fateOf(mark);
  const chore = target.failure?.problem ?? "pending";
  if (live.metadata.deletionTimestamp) return { standing: "lost", outcome: "inStep" };
  if (fate.is === "loading") return { standing: "unsettled", outcome: "inStep" };
  if (lostNeed(target)) return { ...withdraw(target, live, situation), chore };

  const stays: Verdict = { standing: "accepted", outcome: "inStep" };
  const heir = fate.is === "ceded" && target.kind.cluster !== "" ? fate.to : undefined;
  if (heir && heir !== mark.heir) return { ...stays, step: remark(live, { ...mark, heir }) };
  if (fate.is === "ceded" || mark.deletion === "Never" || situation.keepsCluster(target, mark)) return stays;
  const wanted = fate.is === "kept" || fate.is === "released" || target.holds > 0;
  if (wanted) {
    const policy = situation.deletionOf(mark);
    if (!policy || policy === mark.deletion) return stays;
    return { ...stays, step: remark(live, { ...mark, deletion: policy }) };
  }
  if (fate.is === "orphaned" && situation.now() < fate.sweepAt) return { ...stays, reviewAt: fate.sweepAt };
  const next = deletion(target, live, fate.is === "orphaned" ? "sweep" : "prune", situation);
  return { standing: "unsettled", outcome: "inStep", chore: next.step && chore, ...next };
}

function decideRemoval(target: Target, situation: Situation): Verdict {
  const { live, removal } = target;
  const done: Verdict = { standing: "unsettled", outcome: "inStep" };
  const { uid, generation } = removal?.judged.metadata ?? {};
  if (!live || !removal || live.metadata.deletionTimestamp) return done;
  if (live.metadata.uid !== uid || live.metadata.generation !== generation) return done;
  const waitsFor = removal.needs.find((need) => need.standing !== "accepted" || need.refused?.has(removal.owner));
  if (waitsFor) return { ...done, chore: isHopeless(waitsFor, removal.owner) ? "blocked" : "pending", waitsFor };
  const chore = target.failure?.problem ?? "pending";
  if (situation.isBehind(removal.owner.controller) || removal.needs.some((need) => situation.lags(need))) {
    return { ...done, chore, awaitsKnowledge: true };
  }
  return { ...done, chore, step: { purpose: "remove", write: { verb: "delete", live } } };
}

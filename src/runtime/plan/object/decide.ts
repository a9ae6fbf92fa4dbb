// The next action on one object. It is a pure function: `fulfil` has the wanted half, and `release` the other.
import { compareText, type AnyObject } from "../../../kube/objects.js";
import { winnerOf } from "../../api/contest.js";
import { isRemote } from "../../api/kind.js";
import { parentKey, type ParentId } from "../../api/mark.js";
import type { Test } from "../../api/output.js";
import { controllerFailure } from "../../api/problem.js";
import { byAge } from "../../values.js";
import type { Claim } from "../claim.js";
import { matches } from "./content.js";
import type { Action, Facts, Live, Sighting, Verdict } from "../facts.js";
import { fulfil } from "./fulfil.js";
import { lossOf, upcomingLossOf } from "./losses.js";
import { heldByAnother, notOurs, reserved, terminating } from "./problems.js";
import { decideRemoval, decideUnclaimed } from "./release.js";
import { waitOf, type Wait } from "./waits.js";

type Foreign = Live & { is: "foreign" };

export function decide(facts: Facts): Verdict {
  try {
    const free = withRank(facts, decideFreely(facts));
    const wait = free.action && waitOf(facts, free.action);
    const verdict = wait ? postponed(free, wait) : free;
    const due = lossOf(facts, free);
    const loss = due ?? upcomingLossOf(facts, free);
    // A suspended parent's change is judged when it is resumed, so that no hold's time runs meanwhile.
    if (!loss || (!verdict.action && facts.suspended.has(parentKey(loss.parent)) && !loss.withdrawnFrom))
      return verdict;
    // To hold what is yet to come holds up no repair.
    const meanwhile = due ? meanwhileOf(facts) : verdict.action;
    return { ...verdict, loss: { ...loss, wasWanted: facts.fulfilled !== undefined }, meanwhile };
  } catch (error) {
    const { claims, seen } = facts;
    const controller = claims[0]?.owner.controller ?? (seen.is === "ours" ? seen.mark.controller : "engine");
    const problem = controllerFailure(error);
    return {
      standing: "pending",
      outcome: problem,
      cleanup: claims[0] ? undefined : problem,
      threw: { controller, error },
    };
  }
}

/** Has later deletions wait for an object that goes, or may. */
function withRank(facts: Facts, verdict: Verdict): Verdict {
  const rank = facts.claims.length === 0 && verdict.standing !== "accepted" ? facts.rank : undefined;
  if (!rank) return verdict;
  const { stuck } = facts;
  return { ...verdict, leaves: { rank, stuck }, cleanup: stuck ?? verdict.cleanup };
}

function postponed({ action, ...verdict }: Verdict, wait: Wait): Verdict {
  const { outcome, cleanup } = verdict;
  if (wait.for !== "pause") return { ...verdict, cleanup: cleanup && wait.outcome };
  return {
    ...verdict,
    outcome: outcome === "pending" ? "blocked" : outcome,
    cleanup: cleanup === "pending" ? "blocked" : cleanup,
  };
}

function meanwhileOf(facts: Facts): Action | undefined {
  const { seen, leaving } = facts;
  const action =
    leaving && seen.is === "ours" && isOwnedBy(seen.mark, leaving) ? fulfil(facts, seen, leaving).action : undefined;
  return action && !waitOf(facts, action) ? action : undefined;
}

function decideFreely(facts: Facts): Verdict {
  const { seen, removal } = facts;
  if (seen.is === "loading") return { standing: "pending", outcome: "loading" };
  // No object outlives its CRD, and none can be restored without it.
  if (seen.is === "unreadable") return { standing: seen.lacksCrd ? "lost" : "pending", outcome: seen.problem };
  if (seen.is === "doubted") return read(facts);

  const first = oldest(facts.claims);
  const isGone = seen.is === "absent" || seen.object.metadata.deletionTimestamp !== undefined;
  const finished = isGone ? decideFinished(facts, first) : undefined;
  if (finished) return finished;
  if (first && seen.is !== "absent") return decideContest(facts, seen, first);
  if (first && seen.is === "absent") {
    const { reservedFor } = facts;
    const next = reservedFor
      ? winnerOf(facts.claims, bySeniority, (claim) => isOwnedBy(reservedFor, claim), true)
      : first;
    if (!next) return { standing: "lost", outcome: reserved(facts, reservedFor as ParentId) };
    return looksFirst(facts, seen, next) ? read(facts) : fulfil(facts, undefined, next);
  }

  if (seen.is === "ours") return decideUnclaimed(facts, seen);
  if (seen.is === "absent" && seen.by === "departure") return read(facts);
  if (removal) return decideRemoval(facts, seen.is === "foreign" ? seen.object : undefined, removal);
  if (!facts.isNeeded || (seen.is === "foreign" && seen.otherMark)) return { standing: "pending", outcome: "inStep" };
  // Watches on different kinds run apart, so what needs this object is removed only once a live read agrees.
  const isConfirmed = seen.is === "absent" ? seen.by === "read" : seen.isConfirmed;
  return isConfirmed ? { standing: "lost", outcome: "inStep" } : read(facts);
}

/**
 * Whether to read an address before creating an object there, since a watch by label shows only ours. The server refuses
 * to create what exists, so this only spares a refused write, such as at each start beside someone else's object.
 * A new or edited parent may have thousands to create, and goes without where nothing suggests that one exists.
 */
function looksFirst(facts: Facts, { by }: Sighting & { is: "absent" }, { owner, policy }: Claim): boolean {
  const { when, elseAccept } = policy.adoption;
  if (by === "read" || by === "full watch" || facts.fulfilled || when === true) return false;
  const mayExist = by === "departure" || facts.isNeeded || isRemote(facts.kind.cluster) || Boolean(when || elseAccept);
  return mayExist || !facts.edited.has(parentKey(owner));
}

/** A Job that has succeeded is done, though its TTL deletes it: it does not run again, and what needs it stays. */
function decideFinished(facts: Facts, first: Claim | undefined): Verdict | undefined {
  const hasSucceeded = facts.hasSucceeded(first);
  if (hasSucceeded === false) return undefined;
  if (hasSucceeded === true) return { standing: "accepted", outcome: "inStep", winner: first, isDone: true };
  return { standing: "pending", outcome: hasSucceeded };
}

const bySeniority = (a: Claim, b: Claim): number => byAge(a.owner, b.owner) || compareText(a.item, b.item);

const oldest = (claims: readonly Claim[]): Claim | undefined => winnerOf(claims, bySeniority);

function read({ history: { failure }, wasLost, removal }: Facts): Verdict {
  const outcome = failure?.problem ?? "loading";
  const standing = wasLost && failure ? "lost" : "pending";
  return { standing, outcome, action: { purpose: "read" }, cleanup: removal && outcome };
}

const isOwnedBy = (mark: ParentId, { owner }: Claim): boolean =>
  owner.parent === mark.parent && owner.controller === mark.controller;

/** Who gets an object that exists. `first` is the oldest of those who want it. */
function decideContest(facts: Facts, live: Live, first: Claim): Verdict {
  if (live.object.metadata.deletionTimestamp) return { standing: "lost", outcome: terminating(facts) };
  if (live.is === "foreign") return decideForeign(facts, live, first);

  const { mark } = live;
  const own = facts.claims.filter((claim) => isOwnedBy(mark, claim));
  const holder = own.find(({ item }) => item === (mark.item ?? "")) ?? oldest(own);
  if (holder) return fulfil(facts, live, holder);

  const { fate } = facts;
  if (fate.is === "loading") return { standing: "pending", outcome: "loading" };
  const isKept = fate.is === "kept" || fate.is === "ceded" || facts.keepers.has(parentKey(mark));
  const isReserved = !mark.shared && (facts.reservedFor !== undefined || (fate.is === "orphaned" && !fate.isGraceOver));
  // A shared object must follow its healthy users, even while the parent in its mark is stuck.
  if (!(isKept || isReserved) || (mark.shared && first.output.shared)) return fulfil(facts, live, first);
  if (matches(first.output.kind, live.object, first.output.object)) {
    return { standing: "accepted", outcome: "inStep", winner: first };
  }
  if (isKept) return { standing: "pending", outcome: heldByAnother(facts, mark) };
  // It goes, or stays, as if nobody were waiting.
  return { ...decideUnclaimed(facts, live), standing: "pending", outcome: reserved(facts, mark), isSpared: false };
}

const holdsFor = (test: Test<never> | undefined, existing: AnyObject): boolean =>
  typeof test === "function" ? test(existing as never) : test === true;

function mayAdopt({ policy: { adoption } }: Claim, { object, otherMark }: Foreign): boolean {
  if (otherMark && !adoption.fromOtherInstances) return false;
  return holdsFor(adoption.when, object);
}

function decideForeign(facts: Facts, live: Foreign, first: Claim): Verdict {
  const adopter = oldest(facts.claims.filter((claim) => mayAdopt(claim, live)));
  if (adopter) return fulfil(facts, live, adopter);
  const { otherMark } = live;
  const { adoption } = first.policy;
  // Parents that shared it may have parted, each to its own instance.
  const isShared = facts.kind.cluster === "" && otherMark?.shared && first.output.shared;
  if (
    holdsFor(adoption.elseAccept, live.object) ||
    (isShared && matches(first.output.kind, live.object, first.output.object))
  ) {
    return { standing: "accepted", outcome: "inStep" };
  }
  // Another instance may hear of a new label, or of new content, a moment before we do. Nothing is lost by that.
  const isInGoodHands = isShared || (otherMark && isOwnedBy(otherMark, first));
  return { standing: isInGoodHands ? "pending" : "lost", outcome: notOurs(facts, otherMark, adoption.howTo) };
}

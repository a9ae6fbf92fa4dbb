// What goes at one address when the present wishes have been carried out, whatever that still waits for. It is pure.
import type { AnyObject } from "../../../kube/objects.js";
import type { Loss } from "../../api/kind.js";
import { describeLoss, holdsOthers, losesData } from "../../api/loss.js";
import { APPROVE, idOf, isStateItem, parentKey, STATE_ITEMS, type Author } from "../../api/mark.js";
import { refTo } from "../../api/problem.js";
import { digest } from "../../values.js";
import type { Claim } from "../claim.js";
import { dataKeys, matches } from "./content.js";
import type { Facts, Live, PendingLoss, Verdict } from "../facts.js";
import { isRetained } from "./release.js";
import { hasLostNeed } from "./waits.js";

type Ours = Live & { is: "ours" };

function oneObject({ kind, name }: Facts, hasVolumes = false, after?: AnyObject): Loss {
  const ref = refTo(kind, name);
  return { count: 1, of: 1, names: [describeLoss(ref, after)], refs: [ref], hasVolumes };
}

function pending(loss: Loss, { metadata }: AnyObject, author: Author): PendingLoss {
  const { count, of, names, refs = [], hasVolumes } = loss;
  const id = digest([metadata.uid, names], 12);
  const approval = hasVolumes ? "data" : undefined;
  return { id, count, of, names, refs, approval, parent: idOf(author), author: { ...idOf(author), item: author.item } };
}

/** Whether another parent's claim is about to overwrite the object. */
const isRival = (claim: Claim, { object, mark }: Ours): boolean =>
  !mark.shared &&
  parentKey(mark) !== parentKey(claim.owner) &&
  !matches(claim.output.kind, object, claim.output.object);

function takeoverOf(facts: Facts, live: Live, claim: Claim): PendingLoss | undefined {
  if (!claim.policy.adoption.needsApproval) return undefined;
  if (live.is === "ours" && !(isRival(claim, live) && facts.fate.is === "released")) return undefined;
  const author = { ...idOf(claim.owner), item: claim.item };
  return { ...pending(oneObject(facts), live.object, author), approval: "takeover" };
}

/** An update can take as much as a deletion: data, all our keys, or the object from the parent that had it. */
function lossByUpdate(facts: Facts, live: Ours, claim: Claim): Loss | undefined {
  const { kind } = facts;
  const { object, mark } = live;
  if (kind.loss) return kind.loss(object as never, claim.desired as never);
  const keys = dataKeys(claim.output.object);
  const dropped = mark.keys?.filter((key) => !keys.includes(key)) ?? [];
  if (losesData(object, claim.output.object)) return oneObject(facts, true, claim.output.object);
  if (mark.generated && dropped.length > 0) return oneObject(facts, true);
  if (isRival(claim, live)) return facts.fate.is === "released" ? undefined : oneObject(facts, mark.generated);
  // In a member cluster that is a change of the delivered content like any other.
  const dropsAll = kind.cluster === "" && dropped.length > 0 && dropped.length === mark.keys?.length;
  return dropsAll ? oneObject(facts) : undefined;
}

function lossByDeletion(facts: Facts, { object, mark }: Ours): Loss | undefined {
  if (facts.kind.loss) return facts.kind.loss(object as never, undefined as never);
  return oneObject(facts, losesData(object) || (mark.generated && !facts.isParentGone));
}

function pruningOf(facts: Facts, live: Ours): PendingLoss | undefined {
  const { object, mark } = live;
  const { fate } = facts;
  if (mark.item === STATE_ITEMS.dependent) return undefined;
  const isUnexplained = fate.is === "orphaned" && !fate.isDeleted;
  if (isStateItem(mark.item) && !facts.isParentGone) return undefined;
  if (facts.isDoor && !isUnexplained) return undefined;
  const loss = lossByDeletion(facts, live);
  if (!loss?.count) return undefined;
  const isNeededOnReturn = facts.isParentGone && (mark.generated === true || isStateItem(mark.item));
  const followsRest = isNeededOnReturn || holdsOthers(object);
  const count = isStateItem(mark.item) && !isUnexplained ? 0 : loss.count;
  const approvedWith = object.metadata.annotations?.[APPROVE];
  return { ...pending(loss, object, mark), count, isUnexplained, followsRest, approvedWith };
}

/** A door that closes for want of another parent's permission is that parent's to answer for. */
function withdrawalOf(facts: Facts, live: Ours, { winner, goes }: Verdict): PendingLoss | undefined {
  const { object, mark } = live;
  const isRevoked = winner ? winner.output.revokes && !winner.output.urgent : goes === "pruned";
  const permission = isRevoked && facts.isDoor ? facts.permission : undefined;
  if (permission?.withdrawnFrom === undefined || hasLostNeed(facts, live)) return undefined;
  const loss = pending(oneObject(facts), object, mark);
  return { ...loss, parent: permission.from, withdrawnFrom: permission.withdrawnFrom };
}

export function lossOf(facts: Facts, verdict: Verdict): PendingLoss | undefined {
  const { seen, kind } = facts;
  const { goes, winner, isOutOfStep } = verdict;
  if ((seen.is !== "ours" && seen.is !== "foreign") || kind.incidental || !(goes ?? isOutOfStep)) return undefined;
  const takeover = winner && takeoverOf(facts, seen, winner);
  if (takeover) return takeover;
  if (seen.is !== "ours" || !facts.holdsDeletions) return undefined;
  const withdrawal = withdrawalOf(facts, seen, verdict);
  if (withdrawal) return withdrawal;
  if (goes === "pruned") return pruningOf(facts, seen);
  if (facts.isDoor || isStateItem(seen.mark.item)) return undefined;

  // What is unsafe as it stands, or is to be made again, waits only if data would go with it.
  const loss = goes ? lossByDeletion(facts, seen) : winner && lossByUpdate(facts, seen, winner);
  if (!loss?.count || (goes && !loss.hasVolumes)) return undefined;
  return pending(loss, seen.object, seen.mark);
}

/** The loss that a later stage brings. It has the id that it will have then, so one approval covers both. */
export function upcomingLossOf(facts: Facts, { winner }: Verdict): PendingLoss | undefined {
  const { seen, kind, claims } = facts;
  const upcoming = winner?.output.upcoming;
  if (!upcoming || seen.is !== "ours" || !facts.holdsDeletions) return undefined;
  const { object, mark } = seen;
  if (upcoming === "deletion") {
    const isWanted = claims.some(({ output }) => output.upcoming !== "deletion");
    return isWanted || isRetained(facts, seen) ? undefined : pruningOf(facts, seen);
  }
  const loss = kind.loss
    ? kind.loss(object as never, upcoming as never)
    : oneObject(facts, losesData(object, upcoming), upcoming);
  return loss?.hasVolumes ? pending(loss, object, mark) : undefined;
}

// Why a write waits. Every reason is here, and `waitOf` is the only way to ask.
import { idOf, isStateItem, parentKey, type Mark, type ParentId } from "../../api/mark.js";
import { asRef } from "../../api/output.js";
import type { Problem } from "../../api/problem.js";
import { addressesOf, type Claim } from "../claim.js";
import type { Action, Facts, Live, Neighbour, Outcome, RemovalWish } from "../facts.js";
import { pruningHeld, waitsForHealth } from "./problems.js";

const UNDECIDED: Neighbour = {
  standing: "pending",
  exists: false,
  isClaimed: false,
  isLoading: false,
  isTroubled: false,
};

const neighbourAt = ({ neighbours }: Facts, address: string): Neighbour => neighbours.get(address) ?? UNDECIDED;

const refuses = ({ refused }: Neighbour, parent: ParentId): boolean => refused?.has(parentKey(parent)) === true;

/** Whether waiting for this object takes more than the time of a write. */
const isHopeless = (obstacle: Neighbour, parent: ParentId): boolean =>
  obstacle.standing === "lost" || obstacle.isTroubled || refuses(obstacle, parent);

/** A saved state that has lost a part is reported, and stays. */
export const hasLostNeed = (facts: Facts, live: Live): boolean =>
  live.is === "ours" && !isStateItem(live.mark.item) && facts.needs.some((address) => facts.isLost(address));

function firstUnmet(facts: Facts, needs: readonly string[], parent: ParentId): Neighbour | undefined {
  for (const address of needs) {
    const need = neighbourAt(facts, address);
    if (need.standing !== "accepted" || refuses(need, parent)) return need;
  }
  return undefined;
}

function unsavedState(facts: Facts, { owner, item }: Claim): Neighbour | undefined {
  const { state } = owner;
  // A suspended parent saves no state, and what it still writes cannot wait for that.
  if (!state || isStateItem(item) || facts.suspended.has(parentKey(owner))) return undefined;
  const saved = neighbourAt(facts, state.address);
  if (!saved.isClaimed || saved.standing === "accepted") return undefined;
  return saved.isTroubled && !state.isRequired ? undefined : saved;
}

/** What must happen before a claim may be written. */
const firstObstacle = (facts: Facts, claim: Claim): Neighbour | undefined =>
  unsavedState(facts, claim) ??
  firstUnmet(facts, claim.needs, claim.owner) ??
  claim.after.map((address) => neighbourAt(facts, address)).find(({ isClaimed, exists }) => isClaimed && !exists);

/** Why a claim must wait for the health of what it needs, if it must. */
function firstAilment(facts: Facts, claim: Claim): Problem | undefined {
  const { needsHealthy } = claim.output;
  if (!needsHealthy || claim.policy.closesDoor || facts.fulfilled === claim || facts.skipsWaits) return undefined;
  for (const need of needsHealthy) {
    const { health } = neighbourAt(facts, addressesOf([need])[0] ?? "");
    if (health?.is !== "healthy") return waitsForHealth(facts, asRef(need), health);
  }
  return undefined;
}

/** Such an object may be gone without our knowing, as after a restore. */
const isAnyDoubted = (facts: Facts, addresses: readonly string[]): boolean =>
  addresses.some((address) => facts.doubtedAddresses.has(address));

export interface Wait {
  /** `dependants` are the objects that need this one. A `pause` lasts while its parent is suspended, or until its stage. */
  for: "object" | "health" | "watch" | "ledger" | "dependants" | "wishes" | "removal order" | "pause";
  /** What the parent is told meanwhile. Undefined leaves it Ready. */
  outcome?: Outcome;
  /** Whether it is paused, whatever else it waits for. */
  isPaused?: boolean;
}

/** What `waitOf` must know of a write. */
type Intent = Pick<Action, "purpose" | "claim">;

/** How a deletion stands that is due, and has not happened yet. */
export const failureOrPending = ({ history }: Facts): Outcome => history.failure?.problem ?? "pending";

function beforeWriting(facts: Facts, claim: Claim): Wait | undefined {
  const obstacle = firstObstacle(facts, claim);
  if (obstacle && isHopeless(obstacle, claim.owner)) return { for: "object", outcome: "blocked" };
  if (obstacle) return { for: "object", outcome: obstacle.isLoading ? "loading" : "pending" };
  const ailment = firstAilment(facts, claim);
  if (ailment) return { for: "health", outcome: ailment };
  if (isAnyDoubted(facts, claim.needs)) return { for: "watch", outcome: "pending" };
  if (facts.unrecordedBy.has(claim.owner.controller)) return { for: "ledger", outcome: "pending" };
  return undefined;
}

function beforeRemoving(facts: Facts, { owner, needs }: RemovalWish): Wait | undefined {
  const obstacle = firstUnmet(facts, needs, owner);
  if (obstacle) return { for: "object", outcome: isHopeless(obstacle, owner) ? "blocked" : "pending" };
  const isDoubted = facts.doubtedControllers.has(owner.controller) || isAnyDoubted(facts, needs);
  return isDoubted ? { for: "watch", outcome: failureOrPending(facts) } : undefined;
}

/** A kind that is not listed may hide an object of ours that needs this one. */
const mayBeNeeded = (facts: Facts): boolean => facts.isNeeded || !facts.areOutputsKnown;

function beforePruning(facts: Facts, mark: Mark): Wait | undefined {
  if (mayBeNeeded(facts)) return { for: "dependants" };
  if (facts.doubtedControllers.has(mark.controller)) return { for: "watch" };
  if (mark.shared && !facts.areWishesKnown) return { for: "wishes", outcome: pruningHeld(facts) };
  if (facts.claims.length === 0 && facts.awaitsEarlier) return { for: "removal order", outcome: "pending" };
  return undefined;
}

function prerequisiteOf(facts: Facts, { purpose, claim }: Intent): Wait | undefined {
  const { seen, removal } = facts;
  if (claim) return beforeWriting(facts, claim);
  if (purpose === "remove" && removal) return beforeRemoving(facts, removal);
  if ((purpose === "prune" || purpose === "sweep") && seen.is === "ours") return beforePruning(facts, seen.mark);
  // What is withdrawn is unsafe as it stands, so no doubt about wishes or watches delays that.
  if (purpose === "withdraw" && mayBeNeeded(facts)) return { for: "dependants", outcome: failureOrPending(facts) };
  return undefined;
}

/** An object that an active parent wants too is written for that one. */
function isClaimPaused({ claims, suspended, waiting, fulfilled }: Facts, claim: Claim): boolean {
  const isSuspended = ({ owner }: Claim): boolean => suspended.has(parentKey(owner));
  if (claim.policy.closesDoor) return false;
  // To restore what it was seen to have gives it nothing new.
  const isNew = fulfilled !== claim;
  if (isNew && waiting.has({ item: claim.item, ...idOf(claim.owner) })) return true;
  return isSuspended(claim) && claims.every((other) => isSuspended(other) || !other.wantsSameAs(claim));
}

/** What closes a door is never paused. */
function isPaused(facts: Facts, { purpose, claim }: Intent): boolean {
  if (claim) return isClaimPaused(facts, claim);
  const { seen, removal } = facts;
  if (purpose === "withdraw" || (purpose === "prune" && facts.isDoor)) return false;
  if (purpose === "prune" && seen.is === "ours" && facts.waiting.has(seen.mark)) return true;
  const parent = seen.is === "ours" ? seen.mark : removal?.owner;
  return parent !== undefined && facts.suspended.has(parentKey(parent));
}

/** What an action waits for, if anything. A read never waits. */
export function waitOf(facts: Facts, action: Intent): Wait | undefined {
  if (action.purpose === "read") return undefined;
  const prerequisite = prerequisiteOf(facts, action);
  return isPaused(facts, action) ? { for: "pause", ...prerequisite, isPaused: true } : prerequisite;
}

// The writes that wait: for a suspension to end, or for their stage to begin.
import { idOf, parentKey } from "../api/mark.js";
import type { Claim } from "./claim.js";
import type { Action, Facts } from "./facts.js";

/** An object that an active parent wants too is written for that one. */
export function isClaimPaused({ claims, suspended, waiting, fulfilled }: Facts, claim: Claim): boolean {
  const isSuspended = ({ owner }: Claim): boolean => suspended.has(parentKey(owner));
  if (claim.output.urgent || claim.output.revokes) return false;
  // To restore what it was seen to have gives it nothing new.
  const isNew = fulfilled !== claim;
  if (isNew && waiting.has({ item: claim.item, ...idOf(claim.owner) })) return true;
  return isSuspended(claim) && claims.every((other) => isSuspended(other) || !other.wantsSameAs(claim));
}

/** What closes a door never waits. */
export function isPaused(facts: Facts, { purpose, claim }: Action): boolean {
  if (claim) return isClaimPaused(facts, claim);
  const { seen, removal } = facts;
  if (purpose === "withdraw" || (purpose === "prune" && facts.isDoor)) return false;
  if (purpose === "prune" && seen.is === "ours" && facts.waiting.has(seen.mark)) return true;
  const parent = seen.is === "ours" ? seen.mark : removal?.owner;
  return parent !== undefined && facts.suspended.has(parentKey(parent));
}

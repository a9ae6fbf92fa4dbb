// What a write takes away, and from whom. The gate adds that up.
import { isVolume, type Loss } from "../api/kind.js";
import { idOf, isStateItem, parentKey } from "../api/mark.js";
import { describeRef, refTo } from "../api/problem.js";
import type { Claim } from "./claim.js";
import { dataKeys, matches } from "./content.js";
import type { Action, Facts, Live, Taking } from "./facts.js";

type Ours = Live & { is: "ours" };

const wholeOf = ({ kind, name }: Facts): Loss => ({ count: 1, of: 1, names: [describeRef(refTo(kind, name))] });

/** An update can take as much as a deletion: all our keys, or the object from the parent that had it. */
function lossByUpdate(facts: Facts, { object, mark }: Ours, claim: Claim, isRival: boolean): Loss | undefined {
  const { kind } = facts;
  if (kind.loss) return kind.loss(object as never, claim.desired as never);
  if (isRival) return wholeOf(facts);
  // In a member cluster that is a change of the delivered content like any other.
  if (kind.cluster !== "" || !mark.keys?.length) return undefined;
  const keys = dataKeys(claim.output.object);
  return mark.keys.some((key) => keys.includes(key)) ? undefined : wholeOf(facts);
}

export function takingOf(facts: Facts, { purpose, claim }: Action): Taking | undefined {
  const { seen, kind } = facts;
  if (purpose === "adopt" && claim?.output.approveTakeover)
    return { ...wholeOf(facts), parent: idOf(claim.owner), isTakeover: true };
  if (seen.is !== "ours" || isStateItem(seen.mark.item) || kind.incidental) return undefined;
  const { object, mark } = seen;
  const isRival =
    !!claim &&
    !mark.shared &&
    parentKey(mark) !== parentKey(claim.owner) &&
    !matches(claim.output.kind, object, claim.output.object);
  if (claim && isRival && facts.fate.is === "released") {
    return claim.output.approveTakeover
      ? { ...wholeOf(facts), parent: idOf(claim.owner), isTakeover: true }
      : undefined;
  }
  if (!facts.holdsDeletions || facts.isDoor) return undefined;
  let loss: Loss | undefined;
  if (purpose === "recreate") loss = isVolume(kind) ? { ...wholeOf(facts), hasVolumes: true } : undefined;
  else if (claim) loss = lossByUpdate(facts, seen, claim, isRival);
  else if (purpose === "prune" || purpose === "sweep") {
    loss = kind.loss
      ? kind.loss(object as never, undefined as never)
      : { ...wholeOf(facts), hasVolumes: isVolume(kind) };
  }
  return loss?.count ? { ...loss, parent: idOf(mark) } : undefined;
}

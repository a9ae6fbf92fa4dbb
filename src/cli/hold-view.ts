// How `diff` shows what would wait for approval, since none of it is among the changes.
import { APPROVE } from "../runtime/api/mark.js";
import { describeRef, refTo, type Ref } from "../runtime/api/problem.js";
import type { HoldView } from "../runtime/view.js";
import { count, oneLine } from "./terminal.js";

const MAX_LISTED = 50;

const objectsOf = (hold: HoldView): Ref[] => hold.objects().map(({ kind, name }) => refTo(kind, name));

export const heldEntry = (hold: HoldView): { parent: Ref; token?: string; objects: Ref[] } => ({
  parent: hold.ref,
  token: hold.isFromFiles ? undefined : hold.token,
  objects: objectsOf(hold),
});

export function heldLines(hold: HoldView): string[] {
  const objects = objectsOf(hold);
  const canAnnotate = !hold.isFromFiles && !hold.isParentGone;
  const approval = canAnnotate ? ` To approve it with the change, annotate that with ${APPROVE}: "${hold.token}"` : "";
  const lines = [oneLine(`Held for ${describeRef(hold.ref)}.${approval}`)];
  for (const object of objects.slice(0, MAX_LISTED)) lines.push(`  ${oneLine(describeRef(object))}`);
  if (objects.length > MAX_LISTED) lines.push(`  and ${count(objects.length - MAX_LISTED, "more object")}`);
  return lines;
}

// The Events that follow from no status: from single writes, and from what a deleted parent has left.
import type { Client } from "../../kube/client.js";
import { parseNameKey } from "../../kube/objects.js";
import { describeRef, problemText, refTo } from "../api/problem.js";
import type { Step } from "../plan/index.js";
import type { StuckDeletion, View } from "../view.js";
import type { EventRecorder } from "../write/index.js";
import type { Log } from "./logging.js";

/** Why a door of an item went, or undefined if it has only moved. */
function causeOfRemoval({ purpose, author }: Step, view: View): string | undefined {
  const parent = author && view.parent(author);
  if (!parent) return `${author?.parent} has been deleted`;
  if (purpose === "withdraw")
    return "it could not be kept safe: an object that it needs is lost, or its update was refused";
  const derivation = parent.derivation(author.item ?? "");
  return derivation?.claims().length ? undefined : (derivation?.result?.reason ?? "it is no longer safe where it was");
}

export async function announceWrite(step: Step, view: View, events: EventRecorder, client: Client): Promise<void> {
  const { purpose, write, author, kind, name } = step;
  const subject = (): string => describeRef(refTo(kind, name));
  // On the parent, since the object may be in another cluster.
  const parent = purpose === "adopt" && author && view.parent(author);
  if (parent)
    events.record({
      object: refTo(parent.object),
      type: "Normal",
      reason: "Adopted",
      message: `${subject()} existed, and has been taken over`,
    });

  if (write?.verb !== "delete" || !author?.item) return;
  const { each, doors = [], removalReason = "OutputRemoved" } = view.controller(author.controller) ?? {};
  if (typeof each !== "object" || each.cluster !== "" || !doors.some(({ type }) => type === kind.type)) return;
  const cause = causeOfRemoval(step, view);
  // Read afresh, since the watch on items closes with the last parent.
  const item = cause && (await client.get(each, parseNameKey(author.item), { metadataOnly: true }));
  if (!item) return;
  const object = { ...refTo(each, item.metadata), uid: item.metadata.uid };
  events.record({ object, type: "Warning", reason: removalReason, message: `Its ${subject()} was removed: ${cause}` });
}

/** The server drops an Event after an hour. */
const REPEAT_MS = 30 * 60_000;

/** Keeps an Event on a deleted parent for as long as one of its objects is stuck. */
export class StuckDeletionEvents {
  private announcedAt = new Map<string, number>();

  constructor(
    private readonly events: EventRecorder,
    private readonly log: Log,
  ) {}

  announce(stuck: readonly StuckDeletion[], now: number): void {
    const former = this.announcedAt;
    this.announcedAt = new Map();
    for (const { parent, problem } of stuck) {
      const { reason, message, remedy } = problem;
      const last = former.get(message) ?? -Infinity;
      const isDue = now - last >= REPEAT_MS;
      this.announcedAt.set(message, isDue ? now : last);
      if (!isDue) continue;
      this.log.warn({ parent: describeRef(parent), reason, remedy }, message);
      this.events.record({ object: parent, type: "Warning", reason, message: problemText(problem) });
    }
  }
}

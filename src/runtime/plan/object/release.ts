// Objects that stay without a claim, and those that go. Every deletion is decided here.
import type { AnyObject } from "../../../kube/objects.js";
import { isRemote } from "../../api/kind.js";
import { asksToBeKept, MARK, type Mark } from "../../api/mark.js";
import type { Claim } from "../claim.js";
import { remainder, withAnnotation } from "./content.js";
import type { Action, Facts, Live, RemovalWish, Verdict } from "../facts.js";
import { failureOrPending, hasLostNeed } from "./waits.js";

type Ours = Live & { is: "ours" };

/** Whether it stays when it is no longer wanted. */
export const isRetained = (facts: Facts, { mark, object }: Ours): boolean =>
  mark.deletion === "Never" || facts.isClusterKept || (isRemote(facts.kind.cluster) && asksToBeKept(object));

function deletion({ kind }: Facts, { object: live, mark }: Ours, purpose: "prune" | "sweep" | "withdraw"): Action {
  const object = remainder(kind, live, mark);
  return { purpose, write: object ? { verb: "replace", live, object } : { verb: "delete", live } };
}

/** Removes an object that is unsafe as it stands. */
export function withdraw(facts: Facts, live: Ours): Verdict & { action: Action } {
  const action = deletion(facts, live, "withdraw");
  return { standing: "lost", outcome: failureOrPending(facts), action, goes: "withdrawn" };
}

/** Deletes an object whose change the server has just refused as immutable, if its claim asks for that. */
export function recreation(facts: Facts, { object: live }: Ours, claim: Claim): Action | undefined {
  const { failure } = facts.history;
  const { onImmutable, retain } = claim.output;
  if (!onImmutable || failure?.attempt !== claim || failure.problem?.reason !== "ImmutableField") return undefined;
  if (retain || facts.isClusterKept || asksToBeKept(live) || facts.isNeeded) return undefined;
  const write = { verb: "delete", live, orphans: onImmutable === "Orphan", successor: claim.desired } as const;
  return { purpose: "recreate", write, claim };
}

const remark = ({ object: live, mark }: Ours, change: Partial<Mark>): Action => ({
  purpose: "annotate",
  write: { verb: "replace", live, object: withAnnotation(live, MARK, JSON.stringify({ ...mark, ...change })) },
});

export function decideUnclaimed(facts: Facts, live: Ours): Verdict {
  const { fate } = facts;
  const { mark } = live;
  const cleanup = failureOrPending(facts);
  const waits: Verdict = { standing: "pending", outcome: "inStep" };
  const stays: Verdict = { standing: "accepted", outcome: "inStep" };
  if (live.object.metadata.deletionTimestamp) return { standing: "lost", outcome: "inStep" };
  if (fate.is === "loading") return waits;
  if (hasLostNeed(facts, live)) return { ...withdraw(facts, live), cleanup };

  const spared = { ...stays, isSpared: true };
  if (fate.is === "ceded") {
    const lacksHeir = facts.kind.cluster !== "" && mark.heir !== fate.to;
    return lacksHeir ? { ...stays, action: remark(live, { heir: fate.to }) } : spared;
  }
  if (isRetained(facts, live)) return spared;
  if (fate.is === "kept" || fate.is === "released" || facts.isNamed) {
    const { policy = mark.deletion } = fate;
    if (policy !== mark.deletion) return { ...stays, action: remark(live, { deletion: policy }) };
    return fate.is === "kept" && !facts.isNamed ? stays : spared;
  }
  if (fate.is === "orphaned" && !fate.isGraceOver) return stays;

  const action = deletion(facts, live, fate.is === "orphaned" ? "sweep" : "prune");
  return { ...waits, goes: "pruned", cleanup, action };
}

/** Someone else's object, which goes only as it was judged. */
export function decideRemoval(facts: Facts, live: AnyObject | undefined, removal: RemovalWish): Verdict {
  const { judged } = removal;
  const done: Verdict = { standing: "pending", outcome: "inStep" };
  if (!live || live.metadata.deletionTimestamp) return done;
  if (live.metadata.uid !== judged.metadata.uid || live.metadata.generation !== judged.metadata.generation) return done;
  const cleanup = failureOrPending(facts);
  return { ...done, cleanup, action: { purpose: "remove", write: { verb: "delete", live } } };
}

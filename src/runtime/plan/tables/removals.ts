// The order in which a parent's objects leave a member cluster. It follows from their kinds alone, so it needs no record,
// and holds after a restart and when the parent has gone.
import { groupOf, type AnyObject } from "../../../kube/objects.js";
import type { Controller } from "../../api/controller.js";
import { isRemote, type Kind } from "../../api/kind.js";
import { idOf, parentKey, type Mark, type ParentId } from "../../api/mark.js";
import { describeRef, refTo, subjectOf, type Problem, type Ref } from "../../api/problem.js";
import { Table, type Tracker } from "../../graph.js";
import { bump, setOrDelete } from "../../values.js";

/** An ordinary finalizer has done its work by then. */
export const TERMINATION_MS = 30_000;

/** Where an object of ours stands in that order. */
export interface RemovalRank {
  parent: ParentId;
  /** The object, or the one that it stands for. */
  ref: Ref & { cluster: string };
  position: number;
}

/** An object that was deleted, and has not gone. */
interface StuckDeletion {
  parent: ParentId;
  problem: Problem;
}

export function rankOf(
  kind: Kind,
  { object, mark }: { object: AnyObject; mark: Mark },
  order: NonNullable<Controller["removalOrder"]>,
): RemovalRank | undefined {
  const { cluster = "", ...ref } = subjectOf(kind, object);
  const takesNothing = kind.standsFor && kind.loss && !kind.loss(object as never, undefined as never);
  if (!isRemote(cluster) || takesNothing) return undefined;
  const position = order({ group: groupOf(ref.apiVersion), kind: ref.kind });
  return { parent: idOf(mark), ref: { ...ref, cluster }, position };
}

export function stuckProblem({ ref }: RemovalRank, object: AnyObject): Problem {
  const { deletionTimestamp, finalizers = [] } = object.metadata;
  const byFinalizers = finalizers.length > 0 ? `the finalizers ${finalizers.join(", ")}` : "its cluster";
  const holder = object.kind === ref.kind ? byFinalizers : `the agent of ${describeRef(refTo(object))}`;
  return {
    severity: "Warning",
    reason: "DeletionStuck",
    object: ref,
    message: `${describeRef(ref)} has been terminating since ${deletionTimestamp}, and waits for ${holder}`,
    remedy: "Mend the controller behind its finalizers, or remove them. What goes after it stays until then.",
  };
}

const lineOf = ({ parent, ref }: RemovalRank): string => `${parentKey(parent)}|${ref.cluster}`;

/** The objects that are on their way out. */
export class Removals {
  private readonly ranks = new Map<string, RemovalRank>();
  /** By parent and cluster: how many there are at each position, and the first of those positions. */
  private readonly counts = new Map<string, Map<number, number>>();
  private readonly firsts = new Table<string, number>();
  private readonly stuckByAddress = new Map<string, StuckDeletion>();

  hasEarlier(rank: RemovalRank, reader: Tracker): boolean {
    return (this.firsts.get(lineOf(rank), reader) ?? Infinity) < rank.position;
  }

  stuck(): StuckDeletion[] {
    return [...this.stuckByAddress.values()];
  }

  /** `rank` is undefined for an object that stays, or has gone. */
  set(address: string, rank: RemovalRank | undefined, problem?: Problem): void {
    const before = this.ranks.get(address);
    setOrDelete(this.ranks, address, rank);
    if (rank) this.count(rank, 1);
    if (before) this.count(before, -1);

    if (rank && problem) this.stuckByAddress.set(address, { parent: rank.parent, problem });
    else this.stuckByAddress.delete(address);
  }

  private count(rank: RemovalRank, change: number): void {
    const line = lineOf(rank);
    const counts = this.counts.get(line) ?? new Map<number, number>();
    bump(counts, rank.position, change);
    if (counts.size > 0) this.counts.set(line, counts);
    else this.counts.delete(line);
    this.firsts.set(line, counts.size > 0 ? Math.min(...counts.keys()) : undefined);
  }
}

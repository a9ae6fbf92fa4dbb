import type { Attempt } from "../api/reader.js";
import type { Write } from "../cluster-api.js";
import type { Claim, Outcome } from "./claim.js";
import type { Identity, Mark } from "./mark.js";
import type { Standing, Target } from "./target.js";

/** What the parent named in a mark has to say about an object that it does not claim. */
export type Fate =
  | { is: "loading" }
  /** The parent keeps it, or cannot tell, or its controller is off. */
  | { is: "kept" }
  | { is: "released" }
  /** The parent is labelled for another instance. */
  | { is: "ceded"; to: string }
  | { is: "unwanted" }
  /** The parent vanished unseen. It may yet come back, from a backup for instance. */
  | { is: "orphaned"; sweepAt: number };

/** `unseen`: a watch is loading, or behind. `undecided`: a parent that may share the object cannot say. */
export type Doubt = "unseen" | "undecided";

export interface Situation {
  identity: Identity;
  now(): number;
  fateOf(mark: Mark): Fate;
  /** The deletion policy that the mark's parent has, or had when it was last seen. */
  deletionOf(mark: Mark): "Delete" | "Keep" | undefined;
  /** Why the object with this mark may not be deleted yet. */
  doubtAbout(mark: Mark, purpose: Purpose): Doubt | undefined;
  /** Whether a watch that this controller's derivations may rest on could have missed changes. */
  isBehind(controller: string): boolean;
  /** Whether the watch on this target could have. */
  lags(target: Target): boolean;
  /** Whether the user has asked that nothing in this target's cluster be deleted. */
  keepsCluster(target: Target, mark: Mark): boolean;
  /** Runs a controller's code. */
  fenced<T>(controller: string, code: () => T): Attempt<T>;
  /** Whether this target's cluster and kind have yet to be recorded, so that a restart would not find it. */
  awaitsLedger(target: Target, claim: Claim): boolean;
}

export type Purpose = "create" | "update" | "adopt" | "repair" | "annotate" | "prune" | "sweep" | "withdraw" | "remove";

export type Step = { purpose: "read" } | { purpose: Purpose; write: Write; claim?: Claim };

export interface Verdict {
  standing: Standing;
  /** For `winner` and those who want the same; without a winner, for every claim. */
  outcome: Outcome;
  winner?: Claim;
  step?: Step;
  /** How pruning or removal stands, if one is due. */
  chore?: Outcome;
  waitsFor?: Target;
  /** The verdict may change at this time, or when a doubt is lifted. */
  reviewAt?: number;
  awaitsKnowledge?: boolean;
}

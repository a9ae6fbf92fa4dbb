// What `decide` is given, and what it answers.
import type { AnyObject, KubeObject, ObjectName } from "../../kube/objects.js";
import type { Health } from "../api/health.js";
import type { Kind } from "../api/kind.js";
import type { Permission } from "../api/loss.js";
import type { Author, Mark, ParentId } from "../api/mark.js";
import type { Problem, Ref } from "../api/problem.js";
import type { Write } from "../clusters/index.js";
import type { Trigger } from "../graph.js";
import type { Failure, Pacing } from "../pacing.js";
import type { Claim } from "./claim.js";
import type { Claimant, DeletionPolicy } from "./wishes.js";
import type { RemovalRank } from "./tables/removals.js";

/** `isWatched`: the watch on outputs shows it. If not, a live read found it. */
export type Live =
  | { is: "ours"; object: AnyObject; isWatched: boolean; mark: Mark }
  /** `otherMark` is another instance's. `isConfirmed`: a live read showed this version. */
  | { is: "foreign"; object: AnyObject; isWatched: boolean; otherMark?: Mark; isConfirmed: boolean };

export type Sighting =
  | Live
  /** A watch by label shows no foreign object, and one of ours that departs from it may only have lost the label. */
  | { is: "absent"; by: "read" | "full watch" | "label watch" | "departure" }
  /** It must be read before anything is done. */
  | { is: "doubted"; last?: Live };

export type Seen = Sighting | { is: "loading" } | { is: "unreadable"; problem: Problem; lacksCrd: boolean };

/** What the parent named in a mark has to say about an object that it does not claim. */
export type Fate =
  | { is: "loading" }
  /** The parent keeps it, or cannot tell, or its controller is off. */
  | { is: "kept"; policy?: DeletionPolicy }
  /** The parent has gone, and asked that its objects stay. */
  | { is: "released"; policy?: DeletionPolicy }
  | { is: "ceded"; to: string }
  | { is: "unwanted"; policy?: DeletionPolicy }
  /** The parent vanished unseen, and has a grace in which to come back. `isDeleted`: there is evidence of that. */
  | { is: "orphaned"; isGraceOver: boolean; isDeleted: boolean; policy?: DeletionPolicy };

/** An object as those that need it see it. `lost` means gone or damaged, with no repair in sight. */
export type Standing = "accepted" | "pending" | "lost";

/** `loading`: the engine does not know yet. `pending`: it is about to write. `blocked`: another object's problem stops it. */
export type Outcome = "inStep" | "pending" | "loading" | "blocked" | Problem;

/** What other objects' decisions may know of this one. */
export interface Neighbour {
  standing: Standing;
  exists: false | Live["is"];
  isClaimed: boolean;
  isLoading: boolean;
  /** A problem, its own or that of something it waits for, keeps it from being written. */
  isTroubled: boolean;
  /** If its claim has one. */
  health?: Health;
  /** The keys of the parents that want other content here than its holder. */
  refused?: ReadonlySet<string>;
}

export type Purpose =
  | "create"
  | "update"
  | "adopt"
  | "repair"
  | "annotate"
  | "prune"
  | "sweep"
  | "withdraw"
  | "remove"
  | "recreate"
  | "report"
  | "status";

export type Action =
  { purpose: "read"; write?: undefined; claim?: undefined } | { purpose: Purpose; write: Write; claim?: Claim };

/** What goes at one address when the present wishes have been carried out. */
export interface PendingLoss {
  /** A digest of the object's uid, and of what goes. */
  id: string;
  /** How many things go, `of` how many that the object stands for. */
  count: number;
  of: number;
  names: readonly string[];
  refs: readonly Ref[];
  /** The parent that answers for it, and the derivation whose object it is. */
  parent: ParentId;
  author: Author;
  /** Whether this process has seen the object as it was wanted. */
  wasWanted?: boolean;
  /** What only a person releases. */
  approval?: "data" | "takeover";
  withdrawnFrom?: Permission["withdrawnFrom"];
  /** Its parent is gone, and nothing shows that it was deleted. */
  isUnexplained?: boolean;
  /** It stays while anything else of its parent's is held: that may lie within it, or need it when the parent returns. */
  followsRest?: boolean;
  /** The token on the object itself, which counts once its parent is gone. */
  approvedWith?: string;
}

/** What came of the steps so far. */
export interface History extends Pacing {
  /** `attempt` is what was tried. Anything else may be tried at once. */
  failure?: Failure & { attempt?: Claim | Action["purpose"] };
  /** The fingerprint of what the last repairs found, and how many in a row found that. */
  putBack?: { fingerprint: string; count: number };
  /** The fingerprint of what the server made of our last write, if that differed from it. */
  normalised?: { fingerprint: string; recorded: boolean };
}

/** A wish that someone else's object be deleted. */
export interface RemovalWish {
  owner: Claimant;
  judged: KubeObject;
  needs: readonly string[];
}

/** All that a decision about one object rests on. The planner passes a view that fetches, and tracks, what is read. */
export interface Facts {
  readonly kind: Kind;
  readonly name: ObjectName;
  readonly seen: Seen;
  readonly history: History;
  /** The claim that it was last seen to fulfil. A write for that one repairs drift. */
  readonly fulfilled?: Claim;
  readonly wasLost: boolean;

  readonly claims: readonly Claim[];
  readonly leaving?: Claim;
  readonly removal?: RemovalWish;
  /** The parent that had this address until it was deleted, a moment ago. */
  readonly reservedFor?: ParentId;
  /** The keys of the parents that are suspended. */
  readonly suspended: Pick<ReadonlySet<string>, "has">;
  /** The keys of those that were new or edited while this process ran, or just before. */
  readonly edited: Pick<ReadonlySet<string>, "has">;
  /** The derivations whose stage has not begun. */
  readonly waiting: Pick<ReadonlySet<Author>, "has">;
  readonly holdsDeletions: boolean;
  /** In a preview that shows what comes after every wait. */
  readonly skipsWaits: boolean;
  /** Whether a wish keeps it by name, or needs it. */
  readonly isNamed: boolean;
  /** The keys of the parents that keep it by name. */
  readonly keepers: Pick<ReadonlySet<string>, "has">;

  /** The addresses that it needs, by its mark. */
  readonly needs: readonly string[];
  /** Whether an object of ours needs it, one that is being written included. */
  readonly isNeeded: boolean;
  readonly neighbours: Pick<ReadonlyMap<string, Neighbour>, "get">;
  /** Apart from `neighbours`, so that an edit of one object does not have all that need it decided again. */
  isLost(address: string): boolean;

  /** Whether the Job at this address has succeeded: as this claim wants it, or without a claim in any form. */
  hasSucceeded(claim?: Claim): boolean | "loading" | Problem;

  /** These are about the parent and the controller in its mark. */
  readonly fate: Fate;
  readonly isParentGone: boolean;
  readonly permission?: Permission;
  /** Whether to delete it closes a door. */
  readonly isDoor: boolean;
  /** Whether every kind that the controller writes is listed, so that nothing unseen can need this object. */
  readonly areOutputsKnown: boolean;
  /** Whether every derivation of the controller has named what it wants. */
  readonly areWishesKnown: boolean;
  /** Whether the user has asked that nothing in its cluster be deleted. */
  readonly isClusterKept: boolean;

  /** For an object of ours whose controller has a `removalOrder`. */
  readonly rank?: RemovalRank;
  /** Whether an object that must go before it is still there, or may be. */
  readonly awaitsEarlier: boolean;
  /** Set if it was deleted a good while ago. */
  readonly stuck?: Problem;

  /** The controllers that have read a watch which may have missed changes. */
  readonly doubtedControllers: Pick<ReadonlySet<string>, "has">;
  /** The addresses whose watch may have. */
  readonly doubtedAddresses: Pick<ReadonlySet<string>, "has">;
  /** The controllers whose ledger has yet to record this cluster and kind, so that a restart would not find it. */
  readonly unrecordedBy: Pick<ReadonlySet<string>, "has">;
}

export interface Verdict {
  standing: Standing;
  /** For `winner` and those who want the same; without a winner, for every claim. */
  outcome: Outcome;
  winner?: Claim;
  action?: Action;
  /** How pruning or removal stands, if one is due. A warning that concerns no single claim goes here too. */
  cleanup?: Outcome;
  /** Set if it is to be deleted or rewritten, whatever that still waits for. */
  goes?: "pruned" | "withdrawn" | "recreated";
  /** Set while those that come later in its controller's `removalOrder` wait for it. */
  leaves?: { rank: RemovalRank; stuck?: Problem };
  isOutOfStep?: boolean;
  /** Set if the gate may hold that. `meanwhile` then goes in the action's place. */
  loss?: PendingLoss;
  meanwhile?: Action;
  /** It is known to stay, though nobody claims it. */
  isSpared?: boolean;
  /** It is a Job that has succeeded and been cleaned up, and counts as there. */
  isDone?: boolean;
  /** What a controller's `adopt` or `loss` threw. */
  threw?: { controller: string; error: unknown };
}

/** An action, with all that the gate and the writer need to know of it. */
export type Step = Action & {
  address: string;
  kind: Kind;
  name: ObjectName;
  /** The derivation that it is for. */
  author?: Author;
  notBefore: number;
  failure?: Failure;
  /** The object as it was judged. */
  judged?: AnyObject;
  meanwhile?: Step;
  trigger: Trigger;
  proposer: Proposer;
};

/** Who is told what becomes of a step. */
export interface Proposer {
  started?(step: Step): void;
  finished(step: Step, result: StepResult): void;
}

/** What the object is now: by the write's answer, or by the read after a failure. */
export interface Finding {
  object?: AnyObject;
  /** The uid that was known when the request was sent. */
  formerUid?: string;
}

export type StepResult =
  | { is: "done"; found: Finding }
  /** The gate had shut. */
  | { is: "unsent" }
  | { is: "raced"; found?: Finding }
  | { is: "failed"; found?: Finding; problem: Problem; retryAfterMs: number };

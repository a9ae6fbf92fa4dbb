import type { AnyObject, KubeObject, ObjectName } from "../../kube/objects.js";
import type { Kind } from "../api/kind.js";
import type { Problem } from "../api/problem.js";
import type { Feed } from "../cache/feed.js";
import type { Source } from "../graph.js";
import type { Claim, Outcome, Owner } from "./claim.js";
import type { Mark } from "./mark.js";

/** An object as those that need it see it. `lost` means gone or damaged, with no repair in sight. */
export type Standing = "accepted" | "unsettled" | "lost";

export interface Failure {
  problem?: Problem;
  /** What was tried. Anything else may be tried at once. */
  attempt: unknown;
  count: number;
  retryAt: number;
}

export interface RemovalWish {
  owner: Owner;
  judged: KubeObject;
  needs: readonly Target[];
}

/** Everything that the planner knows about one address: what is there, who wants it, and what it waits for. */
export class Target {
  live?: AnyObject;
  /** The mark on `live`, if it is this instance's. */
  mark?: Mark;
  /** The mark on `live`, if it is another instance's. */
  otherMark?: Mark;
  /** What a live read found, while the watch on outputs cannot see it. */
  unwatched?: AnyObject;
  stopListening?: () => void;
  /** `live` may be wrong, and must be read before anything is done. */
  doubted = false;
  /** It was ours and left the watch on outputs, which a lost label does just as deletion does. */
  vanished = false;
  /** A live read has agreed with `live`. */
  confirmed = false;

  readonly claims = new Set<Claim>();
  removal?: RemovalWish;
  /** How many derivations keep it or need it. */
  holds = 0;
  /** Those that keep it, counted by their parent's key. */
  keepers?: Map<string, number>;
  /** How many claims name it in `after`. */
  awaited = 0;
  /** Our objects that need it, those being written included. */
  neededBy?: Set<Target>;
  needs: readonly Target[] = [];
  /** To be looked at again when its standing or its existence changes. */
  waiters?: Set<Target>;
  /** What the waiters last saw of it, beside its standing. */
  progress?: string;

  standing: Standing = "unsettled";
  /** Whether a problem, its own or that of something it waits for, keeps it from being written. */
  troubled = false;
  /** Parents that want other content here than its holder. */
  refused?: ReadonlySet<Owner>;
  /** How the pruning or removal stands, for the parent that it is reported to. */
  chore?: { owner: Owner; outcome: Outcome };

  busy = false;
  lane?: "live" | "backlog";
  failure?: Failure;
  /** The claim that `live` was last seen to fulfil. A write for it after that repairs drift. */
  fulfilled?: Claim;
  /** The fingerprint of what the server made of our last write, if that differed from it. */
  normalised?: { fingerprint: string; recorded: boolean };
  fight?: { score: number; calmAt: number; problem?: Problem };
  writtenAt = 0;
  timer?: NodeJS.Timeout;
  source?: Source;

  constructor(
    readonly address: string,
    public kind: Kind,
    readonly name: ObjectName,
    /** Undefined for a kind that is only ever removed. */
    public feed: Feed | undefined,
  ) {}

  get unused(): boolean {
    const wanted = this.claims.size > 0 || this.removal || this.holds > 0 || this.awaited > 0;
    return !(wanted || this.mark || this.busy || this.doubted || this.vanished || this.neededBy?.size || this.source);
  }
}

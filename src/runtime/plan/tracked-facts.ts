import type { ObjectName } from "../../kube/objects.js";
import type { Controller } from "../api/controller.js";
import { isRemote, type Kind } from "../api/kind.js";
import type { Permission } from "../api/loss.js";
import { isStateItem, parentKey, parseAddress, type Mark, type ParentId } from "../api/mark.js";
import type { Problem } from "../api/problem.js";
import { stageKeyOf } from "../api/stages.js";
import { UNTRACKED, type Table, type Tracker } from "../graph.js";
import type { Cache, Deadlines } from "../inputs/index.js";
import type { Claim } from "./claim.js";
import type { Completions } from "./tables/completions.js";
import type { MemberTerms } from "./wishes.js";
import type { Demands, Wanted } from "./tables/demands.js";
import type { Facts, Fate, History, Neighbour, RemovalWish, Seen } from "./facts.js";
import type { Fates } from "./tables/fates.js";
import type { Order } from "./tables/order.js";
import { stuckProblem, TERMINATION_MS, rankOf, type Removals, type RemovalRank } from "./tables/removals.js";
import type { Reservations } from "./tables/reservations.js";
import { liveIn, markIn, type Place, type Sightings } from "./tables/sightings.js";

/** What the planner knows of a running controller. */
export interface ControllerTerms {
  parents: Kind;
  writes: readonly Kind[];
  doors: readonly Kind[];
  /** The labels that its reports may set. Undefined if it gives none. */
  reportLabels?: readonly string[];
  removalOrder?: Controller["removalOrder"];
  /** Whether its derivations may rest on this kind. */
  reads(kind: Kind, reader: Tracker): boolean;
}

export interface Tables {
  sightings: Sightings;
  demands: Demands;
  order: Order;
  removals: Removals;
  fates: Fates;
  completions: Completions;
  reservations: Reservations;
  holdsDeletions: boolean;
  skipsWaits: boolean;
  neighbours: Table<string, Neighbour>;
  lost: Table<string, true>;
  members: Table<string, MemberTerms>;
  controllers: ReadonlyMap<string, ControllerTerms>;
  cache: Pick<Cache, "doubts">;
  deadlines: Deadlines;
}

type Lookup = Pick<ReadonlySet<string>, "has">;

const NOBODY: Lookup = new Set();

/**
 * Controllers that write one type share its watch, and each has its own options. Of two that one controller has, the
 * one that is not `whole` counts, since that removes no key of others.
 */
export function kindAt({ kind }: Place, owner: ControllerTerms | undefined): Kind {
  const declared = owner?.writes.filter(({ type }) => type === kind.type) ?? [];
  return declared.find(({ ownership }) => ownership !== "whole") ?? declared[0] ?? kind;
}

/**
 * The facts about one address. A change of its own facts is pushed to its decision. All others are fetched only when
 * `decide` reads them, and are then tracked, so that no change can be missed.
 */
export class TrackedFacts implements Facts {
  readonly kind: Kind;
  readonly name: ObjectName;
  readonly seen: Seen;
  readonly history: History;
  readonly fulfilled?: Claim;
  readonly wasLost: boolean;
  readonly claims: readonly Claim[];
  readonly leaving?: Claim;
  readonly removal?: RemovalWish;
  readonly isNamed: boolean;
  readonly keepers: Lookup;
  readonly needs: readonly string[];
  readonly isNeeded: boolean;
  private readonly mark?: Mark;

  constructor(
    private readonly tables: Tables,
    private readonly place: Place,
    past: Pick<Facts, "history" | "fulfilled" | "wasLost">,
    private readonly reader: Tracker,
  ) {
    const { claims, leaving, removals, mentions, keepers }: Readonly<Wanted> = tables.demands.at(place.address);
    const { history } = past;
    const isCalm = history.fight !== undefined && tables.deadlines.passed(history.fight.calmAt, reader);
    this.name = place.name;
    this.seen = tables.sightings.seen(place);
    this.mark = markIn(place.sighting);
    this.kind = kindAt(place, this.mark && tables.controllers.get(this.mark.controller));
    this.history = isCalm ? { ...history, fight: undefined } : history;
    this.fulfilled = past.fulfilled;
    this.wasLost = past.wasLost;
    this.claims = claims;
    this.leaving = leaving;
    this.removal = removals.at(-1);
    this.isNamed = mentions > 0;
    this.keepers = keepers ?? NOBODY;
    this.needs = tables.order.needsOf(place.address);
    this.isNeeded = tables.order.isNeeded(place.address);
  }

  get neighbours(): Facts["neighbours"] {
    return { get: (address) => this.tables.neighbours.get(address, this.reader) };
  }

  isLost(address: string): boolean {
    return this.tables.lost.get(address, this.reader) === true;
  }

  get holdsDeletions(): boolean {
    return this.tables.holdsDeletions;
  }

  get skipsWaits(): boolean {
    return this.tables.skipsWaits;
  }

  get reservedFor(): ParentId | undefined {
    return this.tables.reservations.parentAt(this.place.address, this.reader);
  }

  get suspended(): Lookup {
    return { has: (key) => this.tables.fates.parent(key, this.reader)?.isSuspended === true };
  }

  get edited(): Lookup {
    return { has: (key) => this.tables.fates.parent(key, this.reader)?.wasEdited === true };
  }

  get waiting(): Facts["waiting"] {
    const { fates, skipsWaits } = this.tables;
    return {
      has: (author) =>
        !skipsWaits && fates.parent(parentKey(author), this.reader)?.waiting.has(stageKeyOf(author.item)) === true,
    };
  }

  get isDoor(): boolean {
    const controller =
      this.mark && !isStateItem(this.mark.item) ? this.tables.controllers.get(this.mark.controller) : undefined;
    return controller?.doors.some(({ type }) => type === this.kind.type) === true;
  }

  hasSucceeded(claim?: Claim): boolean | "loading" | Problem {
    return this.tables.completions.hasSucceeded(this.place, claim, this.reader);
  }

  get fate(): Fate {
    const live = liveIn(this.place.sighting);
    if (live?.is !== "ours") return { is: "kept" };
    const isOurWrite = this.history.writtenAt !== undefined;
    return this.tables.fates.fateOf(live, isOurWrite, this.neighbours, this.reader);
  }

  get isParentGone(): boolean {
    return this.mark !== undefined && !this.tables.fates.parent(parentKey(this.mark), this.reader);
  }

  get permission(): Permission | undefined {
    return this.mark && this.tables.fates.permissionOf(this.mark, this.reader);
  }

  get areOutputsKnown(): boolean {
    const controller = this.mark && this.tables.controllers.get(this.mark.controller);
    const isListed = ({ type }: Kind): boolean => {
      const feed = this.tables.sightings.feedOf(type, this.reader);
      // A kind without a CRD has no objects.
      return feed !== undefined && (!feed.unknown || feed.absent);
    };
    return controller !== undefined && (isStateItem(this.mark?.item) || controller.writes.every(isListed));
  }

  get areWishesKnown(): boolean {
    return this.mark !== undefined && this.tables.fates.areWishesKnown(this.mark.controller, this.reader);
  }

  get isClusterKept(): boolean {
    return this.mark !== undefined && this.termsOf(this.mark.controller)?.kept.has(this.kind.cluster) === true;
  }

  get rank(): RemovalRank | undefined {
    const live = liveIn(this.place.sighting);
    const order = this.removalOrder;
    const lacksCrd = this.seen.is === "unreadable" && this.seen.lacksCrd;
    return order && live?.is === "ours" && !lacksCrd ? rankOf(this.kind, live, order) : undefined;
  }

  get awaitsEarlier(): boolean {
    const { rank, removalOrder } = this;
    if (!rank || !removalOrder || this.skipsWaits) return false;
    const { removals, sightings } = this.tables;
    // After a start the kinds are listed one by one. One that cannot be listed is reported, and must not stop all pruning.
    const loading = sightings.unlistedIn(rank.ref.cluster, this.reader).filter(({ problem }) => !problem);
    return removals.hasEarlier(rank, this.reader) || loading.some((type) => removalOrder(type) < rank.position);
  }

  get stuck(): Problem | undefined {
    const object = liveIn(this.place.sighting)?.object;
    const since = object?.metadata.deletionTimestamp;
    const rank = since && this.rank;
    const isOverdue = rank && this.tables.deadlines.passed(Date.parse(since) + TERMINATION_MS, this.reader);
    return isOverdue ? stuckProblem(rank, object) : undefined;
  }

  get doubtedControllers(): Lookup {
    const { cache, controllers } = this.tables;
    return {
      has: (name) => [...cache.doubts(this.reader)].some(({ kind }) => controllers.get(name)?.reads(kind, this.reader)),
    };
  }

  get doubtedAddresses(): Lookup {
    const { cache, sightings } = this.tables;
    const has = (address: string): boolean => {
      const doubts = cache.doubts(this.reader);
      const feed = doubts.size > 0 && sightings.feedOf(parseAddress(address).type, UNTRACKED);
      return !!feed && doubts.has(feed);
    };
    return { has };
  }

  get unrecordedBy(): Lookup {
    const has = (controller: string): boolean => {
      const ledger = this.termsOf(controller)?.ledger;
      // A ledger that cannot be saved is reported, and holds up no delivery.
      return !!ledger && !ledger.types.has(this.kind.type) && !this.neighbours.get(ledger.address)?.isTroubled;
    };
    return { has };
  }

  private get removalOrder(): ControllerTerms["removalOrder"] {
    return this.mark && this.tables.controllers.get(this.mark.controller)?.removalOrder;
  }

  private termsOf(controller: string): MemberTerms | undefined {
    return isRemote(this.kind.cluster) ? this.tables.members.get(controller, this.reader) : undefined;
  }
}

import { parseNameKey, type AnyObject, type KubeObject, type ObjectName } from "../../kube/objects.js";
import { isRemote, type Kind } from "../api/kind.js";
import type { Output } from "../api/output.js";
import { controllerFailure } from "../api/problem.js";
import type { OwnerName } from "../api/reader.js";
import type { Cache } from "../cache/cache.js";
import type { Feed } from "../cache/feed.js";
import { Source, sourceAt, type Computation } from "../graph.js";
import { equal } from "../values.js";
import { isBookkeeping, type Claim, type Outcome, type Owner } from "./claim.js";
import { conflict, decide } from "./decide.js";
import { Echoes } from "./echoes.js";
import { MANAGED_BY, type Identity, type Mark } from "./mark.js";
import { earliestStart } from "./pacing.js";
import type { Target } from "./target.js";
import { Targets } from "./targets.js";
import type { Doubt, Fate, Purpose, Situation, Step, Verdict } from "./verdict.js";

/** What the planner asks of a running controller. */
export interface Authority {
  fateOf(mark: Mark): Fate;
  deletionOf(mark: Mark): "Delete" | "Keep" | undefined;
  ownerOf(mark: Mark): Owner | undefined;
  /** Whether every derivation has said what it wants. */
  readonly allKnown: boolean;
  readonly writes: readonly Kind[];
  /** Undefined if any kind may be read. */
  readonly declaredReads?: ReadonlySet<string>;
  awaitsLedger(target: Target): boolean;
  keepsCluster(cluster: string): boolean;
  /** Called when an output first names a kind in a remote cluster. */
  reach(kind: Kind): void;
}

export interface PlannerHost {
  identity: Identity;
  cache: Cache;
  /** Ignores batching and back-off, for a simulation. */
  instant: boolean;
  now(): number;
  wake(): void;
  threw(controller: string, error: unknown): void;
}

/** Turns claims and live objects into steps. It needs no writer: one takes the steps from `ready`. */
export class Planner {
  readonly identity: Identity;
  readonly targets: Targets;
  readonly authorities = new Map<string, Authority>();
  /** Targets that have a step to take now, since this was last emptied. */
  readonly ready = new Set<Target>();
  readonly echoes = new Echoes();
  private readonly unreviewed = new Set<Target>();
  private readonly awaitingKnowledge = new Set<Target>();
  private readonly situation: Situation;

  constructor(private readonly host: PlannerHost) {
    this.identity = host.identity;
    const review = (target: Target): void => this.review(target);
    this.targets = new Targets(host.cache, host.identity, review, () => this.knowledgeChanged());
    const authority = ({ controller }: { controller: string }): Authority | undefined =>
      this.authorities.get(controller);
    this.situation = {
      identity: host.identity,
      now: () => host.now(),
      fateOf: (mark) => authority(mark)?.fateOf(mark) ?? { is: "kept" },
      deletionOf: (mark) => authority(mark)?.deletionOf(mark),
      doubtAbout: (mark, purpose) => this.doubtAbout(mark, purpose),
      isBehind: (controller) => this.isBehind(controller),
      lags: ({ feed }) => feed !== undefined && host.cache.lagging.has(feed),
      keepsCluster: ({ kind }, mark) => authority(mark)?.keepsCluster(kind.cluster) ?? false,
      fenced(controller, code) {
        try {
          return { value: code() };
        } catch (error) {
          host.threw(controller, error);
          return { problem: controllerFailure(error) };
        }
      },
      awaitsLedger: (target, claim) => authority(claim.owner)?.awaitsLedger(target) ?? false,
    };
  }

  /** Watches our objects of a kind: by label, unless `complete` because derivations read them all anyway. */
  watch(kind: Kind, scope: { complete?: boolean; namespace?: string } = {}): Feed {
    const selector = { matchLabels: { [MANAGED_BY]: this.identity.operator } };
    const { cache } = this.host;
    const feed = scope.complete ? cache.feed(kind) : cache.feed(kind, { selector, namespace: scope.namespace });
    this.targets.watch(kind, feed);
    return feed;
  }

  targetFor({ kind, object }: Output, controller: string): Target {
    if (isRemote(kind.cluster)) this.authorities.get(controller)?.reach(kind);
    return this.targets.at(kind, object.metadata);
  }

  readLive(kind: Kind, name: ObjectName, reader: Computation): AnyObject | undefined {
    const watched = this.targets.watched.get(kind.type);
    if (!watched) throw new Error(`${kind.kind} is not among the controller's writes`);
    watched.feed.require(reader);
    const target = this.targets.at(kind, name);
    const release = (): void => {
      target.source = undefined;
      this.review(target);
    };
    reader.track((target.source ??= new Source(undefined, release)));
    return target.live;
  }

  readOwned(owner: string, item: string, reader: Computation): Target[] {
    reader.track(sourceAt(this.targets.ownedSources, `${owner}|${item}`));
    return [...(this.targets.marked.get(owner)?.get(item) ?? [])];
  }

  ownerOf(kind: Kind, object: KubeObject): OwnerName | undefined {
    const mark = this.targets.markOf(kind, object as AnyObject);
    return mark && { controller: mark.controller, ...parseNameKey(mark.parent), item: mark.item };
  }

  review(target: Target): void {
    this.unreviewed.add(target);
    this.host.wake();
  }

  /** Has the writer look at a target again, even if that turns out to have no step. */
  retry(target: Target): void {
    this.ready.add(target);
    this.review(target);
  }

  /** Reviews the objects marked with a parent, or with one of its items, that no claim speaks for. */
  reviewOwned(owner: string, item?: string): void {
    const items = this.targets.marked.get(owner);
    const groups = item === undefined ? (items?.values() ?? []) : [items?.get(item) ?? []];
    for (const targets of groups) for (const target of targets) this.review(target);
  }

  knowledgeChanged(): void {
    for (const target of this.awaitingKnowledge) this.review(target);
    this.awaitingKnowledge.clear();
  }

  get settled(): boolean {
    return this.unreviewed.size === 0;
  }

  settle(): void {
    for (const target of this.unreviewed) {
      this.unreviewed.delete(target);
      if (this.nextStep(target)) this.ready.add(target);
    }
  }

  /** Judges a target afresh, and returns its step if that may start now. */
  nextStep(target: Target): Step | undefined {
    if (target.busy) return undefined;
    this.echoes.end(target);
    if (this.targets.byAddress.get(target.address) !== target) return undefined;
    const verdict = decide(target, this.situation);
    const { step, waitsFor, outcome, winner } = verdict;
    this.publish(target, verdict);
    if (waitsFor && !waitsFor.waiters) Object.assign(waitsFor, { waiters: new Set(), progress: undefined });
    waitsFor?.waiters?.add(target);
    if (verdict.awaitsKnowledge) this.awaitingKnowledge.add(target);
    if (verdict.standing === "accepted" && winner) target.fulfilled = winner;
    if (!step && (outcome === "inStep" || verdict.standing === "accepted")) target.failure = undefined;
    if (!step && target.unwatched) this.targets.listenTo(target);

    const startAt = step && !this.host.instant ? earliestStart(target, step) : 0;
    const mayStart = step && startAt <= Date.now() && !(this.host.instant && target.failure?.problem);
    this.reviewAt(target, step && !mayStart ? startAt : (verdict.reviewAt ?? target.fight?.calmAt));
    if (mayStart) return step;
    if (target.unused) this.targets.drop(target);
    return undefined;
  }

  private reviewAt(target: Target, time: number | undefined): void {
    clearTimeout(target.timer);
    target.timer = undefined;
    if (!time || this.host.instant) return;
    const due = (): void => {
      if (target.fight && target.fight.calmAt <= Date.now()) target.fight = undefined;
      this.review(target);
    };
    target.timer = setTimeout(due, Math.min(Math.max(1, time - Date.now()), 2 ** 31 - 1)).unref();
  }

  /** Tells the claims how they stand, and wakes the targets that this one's standing matters to. */
  private publish(target: Target, { standing, outcome, winner, chore }: Verdict): void {
    let refused: Set<Owner> | undefined;
    for (const claim of target.claims) {
      const lost = winner && !claim.wantsSameAs(winner);
      if (lost && claim.owner !== winner.owner) (refused ??= new Set()).add(claim.owner);
      settleQuietly(claim, lost ? conflict(target, winner.owner) : outcome);
    }
    this.reportChore(target, chore);

    const moved = standing !== target.standing || refused?.size !== target.refused?.size;
    if (moved) for (const dependant of target.neededBy ?? []) this.review(dependant);
    target.standing = standing;
    target.refused = refused;
    target.troubled = typeof outcome === "object" || outcome === "blocked";
    const { waiters } = target;
    if (!waiters) return;
    const progress = [!!target.live, target.claims.size, target.troubled, outcome === "loading"].join();
    if (moved || progress !== target.progress) {
      target.waiters = undefined;
      for (const waiter of waiters) this.review(waiter);
    }
    target.progress = progress;
  }

  private reportChore(target: Target, outcome: Outcome | undefined): void {
    const { mark, removal, chore } = target;
    const owner = outcome && (removal?.owner ?? (mark && this.authorities.get(mark.controller)?.ownerOf(mark)));
    if (owner === chore?.owner && (!owner || equal(outcome, chore?.outcome))) return;
    chore?.owner.record(chore.outcome, undefined, false);
    target.chore = owner ? { owner, outcome } : undefined;
    if (owner) owner.record(undefined, outcome, false);
  }

  private doubtAbout(mark: Mark, purpose: Purpose): Doubt | undefined {
    const authority = this.authorities.get(mark.controller);
    // An object of a kind that has not been listed might need this one. A kind without a CRD has none.
    const isListed = ({ type }: Kind): boolean => {
      const feed = this.targets.watched.get(type)?.feed;
      return feed !== undefined && (!feed.unknown || feed.absent);
    };
    if (!authority || (!isBookkeeping(mark.item) && !authority.writes.every(isListed))) return "unseen";
    if (purpose === "withdraw") return undefined;
    if (this.isBehind(mark.controller)) return "unseen";
    return mark.shared && !authority.allKnown ? "undecided" : undefined;
  }

  private isBehind(controller: string): boolean {
    const declared = this.authorities.get(controller)?.declaredReads;
    return [...this.host.cache.lagging].some(({ kind }) => declared?.has(kind.type) ?? !isRemote(kind.cluster));
  }
}

function settleQuietly(claim: Claim, outcome: Outcome): void {
  if (!equal(claim.outcome, outcome)) claim.settle(outcome);
}

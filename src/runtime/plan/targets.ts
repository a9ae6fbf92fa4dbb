import { nameKey, type AnyObject, type ObjectName } from "../../kube/objects.js";
import { isRemote, type Kind } from "../api/kind.js";
import type { Cache } from "../cache/cache.js";
import type { Feed } from "../cache/feed.js";
import { differsMeaningfully } from "../cache/shrink.js";
import type { Change } from "../cache/store.js";
import type { Source } from "../graph.js";
import { ensure } from "../values.js";
import { addressOf, markOn, ownerKey, parseAddress, type Identity, type Mark } from "./mark.js";
import { Target } from "./target.js";

export interface WatchedKind {
  kind: Kind;
  feed: Feed;
  targets: Set<Target>;
  stop(): void;
}

/** The table of targets, kept in step with the watches on output kinds, and indexed by what their marks say. */
export class Targets {
  readonly byAddress = new Map<string, Target>();
  readonly watched = new Map<string, WatchedKind>();
  /** By owner, then item. */
  readonly marked = new Map<string, Map<string, Set<Target>>>();
  readonly ownedSources = new Map<string, Source>();
  /** The parents that are labelled for this instance. What another wrote for them is ours. */
  private readonly assigned = new Set<string>();
  private reassigned = false;

  constructor(
    private readonly cache: Cache,
    private readonly identity: Identity,
    private readonly review: (target: Target) => void,
    private readonly feedChanged: () => void,
  ) {}

  watch(kind: Kind, feed: Feed): void {
    const former = this.watched.get(kind.type);
    const targets = former?.targets ?? new Set<Target>();
    const onChange = ({ before, after }: Change): void => this.observe(kind, feed, before, after);
    const onState = (): void => {
      for (const target of targets) this.review(target);
      this.feedChanged();
    };
    const unpin = feed.pin();
    feed.store.listeners.add(onChange);
    feed.stateListeners.add(onState);
    const stop = (): void => {
      feed.store.listeners.delete(onChange);
      feed.stateListeners.delete(onState);
      unpin();
    };
    former?.stop();
    this.watched.set(kind.type, { kind, feed, targets, stop });
    for (const target of targets) {
      Object.assign(target, { kind, feed });
      this.refresh(target);
    }
    for (const object of feed.store.objects.values()) this.observe(kind, feed, undefined, object);
    // Marks that were read earlier may name this kind among their needs.
    if (!isRemote(kind.cluster)) for (const target of this.byAddress.values()) this.linkNeeds(target);
  }

  unwatch(type: string): void {
    for (const target of this.watched.get(type)?.targets ?? []) {
      this.unfile(target);
      this.drop(target);
    }
    this.watched.get(type)?.stop();
    this.watched.delete(type);
  }

  at(kind: Kind, { namespace, name }: ObjectName): Target {
    const location = { namespace: kind.namespaced ? namespace : undefined, name };
    const address = addressOf(kind.type, location);
    let target = this.byAddress.get(address);
    if (target) return target;
    const watched = this.watched.get(kind.type);
    target = new Target(address, watched?.kind ?? kind, location, watched?.feed);
    this.byAddress.set(address, target);
    watched?.targets.add(target);
    this.refresh(target);
    return target;
  }

  /** Undefined if no running controller writes that kind. */
  atAddress(address: string): Target | undefined {
    const { type, name } = parseAddress(address);
    const kind = this.watched.get(type)?.kind;
    return kind && this.at(kind, name);
  }

  drop(target: Target): void {
    clearTimeout(target.timer);
    target.stopListening?.();
    this.byAddress.delete(target.address);
    this.watched.get(target.kind.type)?.targets.delete(target);
  }

  /** Takes in what a write or a live read showed. */
  learn(target: Target, object: AnyObject | undefined, formerUid: string | undefined): void {
    const { kind, name, feed } = target;
    this.cache.learn(kind, name, object, formerUid);
    target.unwatched = object && !feed?.covers(object) ? (feed?.keep(object) ?? object) : undefined;
    target.doubted = target.vanished = false;
    this.refresh(target);
    target.confirmed = true;
  }

  /** Follows an object that the watch on outputs cannot see, so that a conflict clears when it goes. */
  listenTo(target: Target): void {
    target.stopListening ??= this.cache.named(target.kind).listen(target.name, (object) => {
      if (!target.unwatched || target.busy) return;
      target.unwatched = object;
      this.refresh(target);
    });
  }

  /** Sets what a target needs: what its mark says, and `upcoming` while a write that needs them is under way. */
  linkNeeds(target: Target, upcoming: readonly Target[] = []): void {
    const recorded = target.mark?.needs?.flatMap((address) => this.atAddress(address) ?? []) ?? [];
    const [before, after] = [target.needs, target.busy ? [...recorded, ...target.needs, ...upcoming] : recorded];
    if (before.length === 0 && after.length === 0) return;
    target.needs = [...new Set(after)].filter((need) => need !== target);
    for (const need of before) need.neededBy?.delete(target);
    for (const need of target.needs) (need.neededBy ??= new Set()).add(target);
    for (const need of [...before, ...after]) if (need.claims.size === 0 || need.standing === "lost") this.review(need);
  }

  private observe(kind: Kind, feed: Feed, before?: AnyObject, after?: AnyObject): void {
    const name = (after ?? before)?.metadata;
    if (!name) return;
    const known = this.byAddress.get(addressOf(kind.type, name));
    if (!known) {
      if (after && this.markOf(kind, after)) this.at(kind, name);
      return;
    }
    known.vanished = !after && !feed.complete && known.mark !== undefined;
    // It may still be there, and what it needs must stay until a live read says otherwise.
    if (known.vanished && known.needs.length > 0) {
      known.unwatched = before;
      known.doubted = true;
    }
    this.refresh(known);
  }

  markOf(kind: Kind, object: AnyObject): Mark | undefined {
    const mark = markOn(this.identity.operator, kind, object);
    return mark && this.isOurs(kind, mark) ? mark : undefined;
  }

  assign(owner: string, isAssigned: boolean): void {
    if (isAssigned === this.assigned.has(owner)) return;
    if (isAssigned) this.assigned.add(owner);
    else this.assigned.delete(owner);
    this.reassigned ||= isAssigned;
  }

  /** Takes in the objects of newly assigned parents. Call it before anything is derived: one pass serves them all. */
  inherit(): void {
    if (!this.reassigned) return;
    this.reassigned = false;
    for (const { kind, feed } of this.watched.values()) {
      for (const object of feed.store.objects.values()) {
        if (this.byAddress.get(addressOf(kind.type, object.metadata))?.mark || !this.markOf(kind, object)) continue;
        this.refresh(this.at(kind, object.metadata), true);
      }
    }
  }

  private isOurs({ cluster }: Kind, mark: Mark): boolean {
    const { instance } = this.identity;
    if (mark.instance === instance) return true;
    return this.assigned.has(ownerKey(mark)) && (cluster === "" || mark.heir === instance);
  }

  private refresh(target: Target, isMarkNew = false): void {
    const watched = target.feed?.store.objects.get(nameKey(target.name));
    if (watched) target.unwatched = undefined;
    if (!target.unwatched) {
      target.stopListening?.();
      target.stopListening = undefined;
    }
    const [before, live] = [target.live, watched ?? target.unwatched];
    this.review(target);
    if (live === before && !isMarkNew) return;

    const mark = live && markOn(this.identity.operator, target.kind, live);
    const isOurs = mark && this.isOurs(target.kind, mark);
    const formerOwner = this.unfile(target);
    Object.assign(target, { live, confirmed: false });
    target.mark = isOurs ? mark : undefined;
    target.otherMark = isOurs ? undefined : mark;
    const owner = this.file(target);
    this.linkNeeds(target);

    const sources = [target.source, formerOwner, owner].filter((source) => source !== undefined);
    if (sources.length === 0 || !(isMarkNew || differsMeaningfully(target.kind, before, live))) return;
    for (const source of sources) source.changed();
  }

  /** Both return the source that readers of that owner's outputs depend on. */
  private file(target: Target): Source | undefined {
    if (!target.mark) return undefined;
    const [owner, item = ""] = [ownerKey(target.mark), target.mark.item];
    const items = ensure(this.marked, owner, () => new Map<string, Set<Target>>());
    ensure(items, item, () => new Set<Target>()).add(target);
    return this.ownedSources.get(`${owner}|${item}`);
  }

  private unfile(target: Target): Source | undefined {
    if (!target.mark) return undefined;
    const [owner, item = ""] = [ownerKey(target.mark), target.mark.item];
    const items = this.marked.get(owner);
    const targets = items?.get(item);
    if (targets?.delete(target) && targets.size === 0) items?.delete(item);
    if (items?.size === 0) this.marked.delete(owner);
    return this.ownedSources.get(`${owner}|${item}`);
  }
}

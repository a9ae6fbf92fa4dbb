import type { Subscription } from "../../../kube/list-watch.js";
import { nameKey, parseNameKey, type AnyObject, type KubeObject, type ObjectName } from "../../../kube/objects.js";
import { isRemote, type Kind } from "../../api/kind.js";
import { addressOf, MANAGED_BY, MARK, markOn, parentKey, parseAddress } from "../../api/mark.js";
import type { Identity, Mark, ParentId } from "../../api/mark.js";
import type { OwnerName } from "../../api/reader.js";
import type { ClusterProgress } from "../../api/workloads.js";
import { Source, Stage, Table, UNTRACKED, type Computation, type Graph, type Tracker } from "../../graph.js";
import { differsMeaningfully, type Cache, type Change, type Feed, type LiveOutputs } from "../../inputs/index.js";
import { ensure } from "../../values.js";
import type { Live, Seen, Sighting } from "../facts.js";
import type { Marked } from "./marked.js";

/** One address, and what is known to stand there. */
export interface Place {
  readonly address: string;
  readonly kind: Kind;
  readonly name: ObjectName;
  readonly sighting: Sighting;
}

interface Entry extends Place {
  kind: Kind;
  sighting: Sighting;
  /** Set while a derivation reads it. */
  source?: Source;
  stopFollowing?: () => void;
}

interface Watch {
  kind: Kind;
  feed: Feed;
  entries: Set<Entry>;
  stop(): void;
}

type Origin = { from: "watch" | "assignment" } | { from: "read" | "name"; object: AnyObject | undefined };

export function liveIn(sighting: Sighting): Live | undefined {
  if (sighting.is === "absent") return undefined;
  return sighting.is === "doubted" ? sighting.last : sighting;
}

export const ownerIn = ({ controller, parent, item, keys }: Mark): OwnerName => ({
  controller,
  ...parseNameKey(parent),
  item,
  keys,
});

export function markIn(sighting: Sighting): Mark | undefined {
  const live = liveIn(sighting);
  return live?.is === "ours" ? live.mark : undefined;
}

/** What is seen at each address: by the watches on output kinds, and by our own reads and writes. */
export class Sightings implements LiveOutputs {
  private readonly entries = new Map<string, Entry>();
  private readonly watches = new Table<string, Watch>();
  /** All that have ever been watched. */
  private readonly typesByCluster = new Table<string, string[]>();
  /** The keys of the parents that are labelled for this instance. */
  private readonly assigned = new Table<string, true>();
  private readonly inheriting: Computation;

  constructor(
    graph: Graph,
    private readonly cache: Cache,
    private readonly identity: Identity,
    private readonly marked: Marked,
    private readonly changed: (address: string) => void,
  ) {
    this.inheriting = graph.add(Stage.Sighting, () => this.inherit());
  }

  place(address: string): Place | undefined {
    return this.entries.get(address);
  }

  places(type?: string): Iterable<Place> {
    return type === undefined ? this.entries.values() : (this.watches.get(type, UNTRACKED)?.entries ?? []);
  }

  /** Undefined for a kind that is not watched. The reader also hears when the feed becomes known or unknown. */
  feedOf(type: string, reader: Tracker): Feed | undefined {
    return this.watches.get(type, reader)?.feed;
  }

  /** Default: in any cluster. */
  isAnyLoading(reader: Tracker, cluster?: string): boolean {
    const watches = [...this.watches.entries()].filter(([, { kind }]) => kind.cluster === (cluster ?? kind.cluster));
    return watches.some(([type, { feed }]) => feed.unknown && !feed.unknown.problem && this.feedOf(type, reader));
  }

  /** The kinds in one cluster of which there may be objects of ours that cannot be seen. */
  unlistedIn(cluster: string, reader: Tracker): ClusterProgress["unlisted"] {
    return (this.typesByCluster.get(cluster, reader) ?? []).flatMap((type) => {
      const watch = this.watches.get(type, reader);
      if (!watch?.feed.unknown || watch.feed.absent) return [];
      return { group: watch.kind.group, kind: watch.kind.kind, problem: watch.feed.unknown.problem };
    });
  }

  /** Whether there may be objects of ours that cannot be seen. */
  isAnyUnknown(): boolean {
    return [...this.watches.entries()].some(([, { feed }]) => feed.unknown && !feed.absent);
  }

  seen({ kind, sighting }: Place): Seen {
    const feed = this.feedOf(kind.type, UNTRACKED);
    if (!feed?.unknown) return sighting;
    const { problem } = feed.unknown;
    return problem ? { is: "unreadable", problem, lacksCrd: feed.absent } : { is: "loading" };
  }

  isRead(address: string): boolean {
    return this.entries.get(address)?.source !== undefined;
  }

  at(kind: Kind, name: ObjectName, reader: Tracker): AnyObject | undefined {
    const isOnMember = isRemote(kind.cluster);
    const feed = this.feedOf(kind.type, isOnMember ? reader : UNTRACKED);
    // A member's kind is watched from its first output on, so until then nothing of ours stands there.
    if (!feed && isOnMember) return undefined;
    if (!feed) throw new Error(`${kind.kind} is not among the controller's writes`);
    feed.require(reader);
    const entry = this.entryAt(kind, name);
    const release = (): void => {
      entry.source = undefined;
      this.changed(entry.address);
    };
    reader.track((entry.source ??= new Source(undefined, release)));
    return liveIn(entry.sighting)?.object;
  }

  markedWith(parent: ParentId, item: string, reader: Tracker, type?: string): { kind: Kind; object: AnyObject }[] {
    return [...this.marked.addresses(parent, item, reader, type)].flatMap((address) => {
      const entry = this.entries.get(address);
      const object = entry && liveIn(entry.sighting)?.object;
      return object && (type ?? entry.kind.type) === entry.kind.type ? { kind: entry.kind, object } : [];
    });
  }

  ownerOf(kind: Kind, object: KubeObject, reader: Tracker): OwnerName | undefined {
    const sighting = this.entries.get(addressOf(kind.type, object.metadata))?.sighting;
    const isSighted = sighting?.is === "ours" && sighting.object === object;
    const mark = isSighted ? sighting.mark : markOn(this.identity.operator, kind, object);
    if (!mark || !this.isOurs(kind, mark, reader)) return undefined;
    return ownerIn(mark);
  }

  watch(kind: Kind, { complete, namespace }: { complete?: boolean; namespace?: string }): void {
    const ours = isRemote(kind.cluster)
      ? MARKED_ON_MEMBER
      : { selector: { matchLabels: { [MANAGED_BY]: this.identity.operator } } };
    const feed = complete ? this.cache.feed(kind) : this.cache.feed(kind, { ...ours, namespace });
    const former = this.watches.get(kind.type, UNTRACKED);
    const entries = former?.entries ?? new Set<Entry>();
    const onChange = ({ before, after }: Change): void => this.observe(kind, (after ?? before) as AnyObject, !!after);
    const onState = (): void => {
      for (const { address } of entries) this.changed(address);
      this.watches.touch(kind.type);
    };
    const stop = feed.subscribe(onChange, onState);
    former?.stop();
    const types = this.typesByCluster.get(kind.cluster, UNTRACKED) ?? [];
    this.typesByCluster.set(kind.cluster, [...new Set([...types, kind.type])]);
    this.watches.set(kind.type, { kind, feed, entries, stop });
    for (const entry of entries) this.sight(Object.assign(entry, { kind }), WATCH);
    for (const object of feed.store.objects.values()) this.observe(kind, object, true);
  }

  unwatch(type: string): void {
    const watch = this.watches.get(type, UNTRACKED);
    for (const entry of watch?.entries ?? []) {
      this.marked.move(entry, markIn(entry.sighting), undefined, () => true);
      this.forget(entry.address);
      this.changed(entry.address);
    }
    watch?.stop();
    this.watches.set(type, undefined);
  }

  /** Makes sure that an address is followed, and returns it. */
  track(kind: Kind, name: ObjectName): string {
    return this.entryAt(kind, name).address;
  }

  /** The same, and undefined if no running controller writes that kind. */
  trackAddress(address: string, reader: Tracker = UNTRACKED): string | undefined {
    if (this.entries.has(address)) return address;
    const { type, name } = parseAddress(address);
    const watch = this.watches.get(type, UNTRACKED) ?? this.watches.get(type, reader);
    return watch && this.track(watch.kind, name);
  }

  forget(address: string): void {
    const entry = this.entries.get(address);
    if (!entry) return;
    entry.stopFollowing?.();
    this.entries.delete(address);
    this.watches.get(entry.kind.type, UNTRACKED)?.entries.delete(entry);
  }

  /** Takes in what a write or a live read showed. */
  learn(address: string, object: AnyObject | undefined, formerUid: string | undefined): void {
    const entry = this.entries.get(address);
    if (!entry) return;
    this.cache.learn(entry.kind, entry.name, object, formerUid);
    const feed = this.feedOf(entry.kind.type, UNTRACKED);
    const unwatched = object && !feed?.covers(object) ? (feed?.keep(object) ?? object) : undefined;
    this.sight(entry, { from: "read", object: unwatched });
  }

  doubt(address: string): void {
    const entry = this.entries.get(address);
    if (entry) this.become(entry, { is: "doubted", last: liveIn(entry.sighting) });
  }

  /** Whether to follow by name an object that the watch on outputs cannot see, so that a conflict clears when it goes. */
  follow(address: string, isWanted: boolean): void {
    const entry = this.entries.get(address);
    if (!entry) return;
    if (isWanted) {
      const listener = (object: AnyObject | undefined): void => this.sight(entry, { from: "name", object });
      entry.stopFollowing ??= this.cache.named(entry.kind).listen(entry.name, listener);
    } else {
      entry.stopFollowing?.();
      entry.stopFollowing = undefined;
    }
  }

  assign(parent: ParentId, isAssigned: boolean): void {
    const key = parentKey(parent);
    if (isAssigned && !this.assigned.get(key, UNTRACKED)) this.inheriting.invalidate();
    this.assigned.set(key, isAssigned || undefined);
  }

  /** Takes in the objects of newly assigned parents, in one pass for them all. */
  private inherit(): boolean {
    for (const [, { kind, feed }] of this.watches.entries()) {
      for (const object of feed.store.objects.values()) {
        const known = this.entries.get(addressOf(kind.type, object.metadata));
        if ((known && markIn(known.sighting)) || !this.ownerOf(kind, object, UNTRACKED)) continue;
        this.sight(this.entryAt(kind, object.metadata), { from: "assignment" });
      }
    }
    return true;
  }

  private isOurs({ cluster }: Kind, mark: Mark, reader: Tracker): boolean {
    const { instance } = this.identity;
    if (mark.instance === instance) return true;
    return (cluster === "" || mark.heir === instance) && this.assigned.get(parentKey(mark), reader) === true;
  }

  private entryAt(kind: Kind, { namespace, name }: ObjectName): Entry {
    const location = { namespace: kind.namespaced ? namespace : undefined, name };
    const address = addressOf(kind.type, location);
    return ensure(this.entries, address, () => {
      const watch = this.watches.get(kind.type, UNTRACKED);
      const sighting = watch?.feed.complete ? ABSENT["full watch"] : ABSENT["label watch"];
      const entry: Entry = { address, kind: watch?.kind ?? kind, name: location, sighting };
      watch?.entries.add(entry);
      this.sight(entry, WATCH);
      return entry;
    });
  }

  private observe(kind: Kind, object: AnyObject, exists: boolean): void {
    const known = this.entries.get(addressOf(kind.type, object.metadata));
    if (known) this.sight(known, WATCH);
    else if (exists && this.ownerOf(kind, object, UNTRACKED)) this.entryAt(kind, object.metadata);
  }

  private sight(entry: Entry, origin: Origin): void {
    const feed = this.feedOf(entry.kind.type, UNTRACKED);
    const former = entry.sighting;
    const last = liveIn(entry.sighting);
    const watched = feed?.store.objects.get(nameKey(entry.name));
    const isRead = origin.from === "read";
    const hasDeparted = !isRead && !watched && !feed?.complete && last?.is === "ours" && last.isWatched;
    // It may still be there, and what it needs must stay until a live read says otherwise.
    if (hasDeparted && last.mark.needs)
      return this.become(entry, { is: "doubted", last: { ...last, isWatched: false } });

    const lastUnwatched = last?.isWatched ? undefined : last?.object;
    const unwatched = "object" in origin ? origin.object : lastUnwatched;
    const object = watched ?? unwatched;
    const known = origin.from !== "assignment" && object === last?.object ? last : undefined;
    const live = object && this.liveOf(entry.kind, object, watched !== undefined, "object" in origin, known);
    if (former.is === "doubted" && !isRead) return this.become(entry, { is: "doubted", last: live });
    if (live) return this.become(entry, live);
    if (isRead) return this.become(entry, ABSENT.read);
    if (hasDeparted) return this.become(entry, ABSENT.departure);
    this.become(entry, former.is === "absent" ? former : ABSENT[feed?.complete ? "full watch" : "label watch"]);
  }

  /** `known` is this very object as it was last seen, which spares parsing its mark again. */
  private liveOf(kind: Kind, object: AnyObject, isWatched: boolean, isRead: boolean, known: Live | undefined): Live {
    if (known?.is === "ours") return known.isWatched === isWatched ? known : { ...known, isWatched };
    if (known) return { ...known, isWatched, isConfirmed: isRead || known.isConfirmed };
    const mark = markOn(this.identity.operator, kind, object);
    if (mark && this.isOurs(kind, mark, UNTRACKED)) return { is: "ours", object, isWatched, mark };
    return { is: "foreign", object, isWatched, otherMark: mark, isConfirmed: isRead };
  }

  /** The one place where a sighting changes. */
  private become(entry: Entry, sighting: Sighting): void {
    const before = liveIn(entry.sighting);
    const after = liveIn(sighting);
    const formerMark = markIn(entry.sighting);
    entry.sighting = sighting;
    this.changed(entry.address);
    if (before?.object === after?.object && before?.is === after?.is) return;
    const isNews = (): boolean =>
      before?.is !== after?.is || differsMeaningfully(entry.kind, before?.object, after?.object);
    if (entry.source && isNews()) entry.source.changed();
    this.marked.move(entry, formerMark, after, isNews);
  }
}

/** There an output may bring its own value for the label, such as Helm, so the mark tells ours from the cluster's own. */
const MARKED_ON_MEMBER: Subscription = {
  selector: { matchExpressions: [{ key: MANAGED_BY, operator: "Exists" }] },
  annotation: MARK,
};

const WATCH = { from: "watch" } as const;

const ABSENT = {
  read: { is: "absent", by: "read" },
  departure: { is: "absent", by: "departure" },
  "full watch": { is: "absent", by: "full watch" },
  "label watch": { is: "absent", by: "label watch" },
} as const;

import { backoffMs } from "../../kube/backoff.js";
import { Silence } from "../../kube/errors.js";
import { isNewerVersion, nameKey, type AnyObject, type ObjectName } from "../../kube/objects.js";
import type { Kind } from "../api/kind.js";
import { describeRef, refTo, type Problem } from "../api/problem.js";
import { LOADING, Source, Unknown, type Computation } from "../graph.js";
import { ensure } from "../values.js";
import { Follower, type ClusterLink, type FollowerHost } from "./follower.js";
import { isLasting, isRequestFailure, PATIENCE_MS, readProblem } from "./read-failure.js";
import { differsMeaningfully } from "./shrink.js";
import { objectReading } from "./store.js";

interface Entry {
  readonly name: ObjectName;
  readonly source: Source;
  listener?: (object: AnyObject | undefined) => void;
  object?: AnyObject;
  unknown?: Unknown;
  /** Counts the news about the object, so that a reply overtaken by news is not trusted. */
  news: number;
  fetching: boolean;
  failures: number;
}

const CONCURRENT_READS = 16;

/** Only the objects that are asked for: one metadata watch on the kind, and a GET when one of them changes. */
export class NamedFeed extends Follower {
  private readonly entries = new Map<string, Entry>();
  private readonly due = new Set<Entry>();
  /** What has not been read since the last list, and so may be from another history, with a higher version. */
  private readonly doubted = new Set<Entry>();
  private reads = 0;

  constructor(kind: Kind, link: ClusterLink, host: FollowerHost, onStop: () => void) {
    super(kind, { metadataOnly: true, firstItemOnly: true, confirmDeletions: true }, link, host, onStop);
  }

  get(name: ObjectName, reader: Computation): AnyObject | undefined {
    const entry = this.entryFor(name);
    reader.track(entry.source);
    this.require(reader);
    if (entry.unknown) throw entry.unknown;
    return entry.object;
  }

  /** Tells one listener of every version of the object, until the returned function is called. */
  listen(name: ObjectName, listener: (object: AnyObject | undefined) => void): () => void {
    const entry = this.entryFor(name);
    const unpin = this.pin();
    entry.listener = listener;
    this.fetch(entry);
    return () => {
      entry.listener = undefined;
      this.forgetIfUnused(entry);
      unpin();
    };
  }

  held(): { name: ObjectName; object?: AnyObject }[] {
    return [...this.entries.values()].flatMap(({ name, object, unknown }) =>
      unknown?.problem ? [] : { name, object },
    );
  }

  keep({ apiVersion, kind, metadata: { name, namespace, resourceVersion } }: AnyObject): AnyObject {
    return { apiVersion, kind, metadata: { name, namespace, resourceVersion } };
  }

  override listed(objects: AnyObject[], resourceVersion: string): void {
    super.listed(objects, resourceVersion);
    for (const entry of this.entries.values()) {
      if (!entry.unknown) this.doubted.add(entry);
      this.fetch(entry);
    }
    this.host.setDoubted(this, this.doubted.size > 0);
  }

  override watching(resourceVersion: string): void {
    super.watching(resourceVersion);
    this.pump();
  }

  changed({ metadata }: AnyObject, deleted: boolean): void {
    const entry = this.entries.get(nameKey(metadata));
    const held = entry?.object?.metadata.resourceVersion;
    if (!entry) return;
    if (deleted || this.doubted.has(entry) || isNewerVersion(metadata.resourceVersion, held)) this.fetch(entry);
  }

  learn(name: ObjectName, object: AnyObject | undefined, formerUid?: string): void {
    const entry = this.entries.get(nameKey(name));
    const held = entry?.object?.metadata;
    if (!entry || (object ? !isNewerVersion(object.metadata.resourceVersion, held?.resourceVersion) : !held)) return;
    if (object || held?.uid === formerUid) this.hold(entry, object);
    // The watch may already have told of a later change.
    this.fetch(entry);
  }

  private entryFor({ namespace, name }: ObjectName): Entry {
    return ensure(this.entries, nameKey({ namespace, name }), () => {
      const source = new Source(
        () => [objectReading(this.kind, entry.name, entry.object !== undefined)],
        () => this.forgetIfUnused(entry),
      );
      const entry: Entry = {
        name: { namespace, name },
        source,
        unknown: LOADING,
        news: 0,
        fetching: false,
        failures: 0,
      };
      this.fetch(entry);
      return entry;
    });
  }

  private forgetIfUnused(entry: Entry): void {
    if (entry.listener || entry.source.isRead) return;
    if (this.entries.get(nameKey(entry.name)) === entry) this.entries.delete(nameKey(entry.name));
    this.due.delete(entry);
    this.confirmed(entry);
  }

  private confirmed(entry: Entry): void {
    if (this.doubted.delete(entry) && this.doubted.size === 0 && this.isUnbroken) this.host.setDoubted(this, false);
  }

  private fetch(entry: Entry): void {
    entry.news++;
    if (!entry.fetching) this.due.add(entry);
    this.pump();
  }

  /** Reads begin only once the watch has its starting point, so that no change falls between the two. */
  private pump(): void {
    for (const entry of this.due) {
      if (this.unknown || this.reads >= CONCURRENT_READS) return;
      this.due.delete(entry);
      void this.read(entry);
    }
  }

  private async read(entry: Entry): Promise<void> {
    const { news } = entry;
    const isWanted = (): boolean => this.link.followers.has(this) && this.entries.get(nameKey(entry.name)) === entry;
    entry.fetching = true;
    this.reads++;
    const silence = new Silence(`no reply within ${PATIENCE_MS / 1000} s`);
    const { clock } = this.host;
    const cancelWatchdog = clock.after(PATIENCE_MS, () => this.readFailed(entry, silence, Infinity));
    try {
      const object = await this.link.api?.get(this.kind, entry.name);
      const version = entry.object?.metadata.resourceVersion;
      const overtaken = news !== entry.news && !isNewerVersion(object?.metadata.resourceVersion, version);
      entry.failures = 0;
      if (!overtaken) this.hold(entry, object);
      if (news === entry.news) this.confirmed(entry);
    } catch (error) {
      this.readFailed(entry, this.host.redactor.error(error), ++entry.failures);
      clock.after(backoffMs(entry.failures, 200, 10_000), () => isWanted() && this.fetch(entry));
    }
    cancelWatchdog();
    entry.fetching = false;
    this.reads--;
    if (news !== entry.news && entry.failures === 0 && isWanted()) this.due.add(entry);
    this.pump();
  }

  /** The object is known to have changed, so the copy that is held cannot stand in for long. */
  private readFailed(entry: Entry, error: unknown, failures: number): void {
    if (entry.unknown?.problem) return;
    if (!entry.unknown && !isLasting(error, failures, this.kind.cluster, this.link.api)) return;
    if (!isRequestFailure(error)) this.host.observer.threw?.("engine", error);
    entry.unknown = new Unknown(readProblem(this.kind, error));
    entry.source.changed();
    this.confirmed(entry);
    this.report(entry, entry.unknown.problem);
  }

  private report({ name }: Entry, problem: Problem | undefined): void {
    this.host.observer.readable?.(describeRef(refTo(this.kind, name)), problem);
  }

  private hold(entry: Entry, fetched: AnyObject | undefined): void {
    const object = fetched && this.receive(fetched);
    if (entry.unknown || differsMeaningfully(this.kind, entry.object, object)) entry.source.changed();
    if (entry.unknown?.problem) this.report(entry, undefined);
    entry.object = object;
    entry.unknown = undefined;
    entry.listener?.(object);
  }
}

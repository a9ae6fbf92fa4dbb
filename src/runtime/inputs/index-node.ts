import { compareText, parseNameKey, type AnyObject, type KubeObject } from "../../kube/objects.js";
import type { Index, Reader } from "../api/reader.js";
import type { Feed } from "./feed.js";
import { faultOf } from "./shrink.js";
import {
  LOADING,
  Source,
  Stage,
  trackKey,
  type Computation,
  type Graph,
  type Reading,
  type Unknown,
} from "../graph.js";
import { digest, ensure, unlessEqual } from "../values.js";
import { checkData } from "../api/result-check.js";
import type { Evaluate } from "./evaluation.js";

interface Member {
  computation: Computation;
  filed: Map<string, unknown[]>;
}

/** One index. Each object's entries are computed apart, and a lookup depends on its key alone. */
export class IndexNode {
  private readonly members = new Map<string, Member>();
  private readonly buckets = new Map<string, Map<string, unknown[]>>();
  /** For a `distinct` index: by key and digest, each value and how often it is filed. */
  private readonly tallies = new Map<string, Map<string, { value: unknown; count: number }>>();
  private readonly readers = new Map<string, Source>();
  private readonly unknowns = new Map<string, Unknown>();
  private readonly becameKnown = new Source();
  private readonly inUse: Source;

  constructor(
    private readonly graph: Graph,
    private readonly evaluate: Evaluate,
    private readonly index: Index<KubeObject, unknown>,
    private readonly feed: Feed,
    forget: () => void,
  ) {
    const unsubscribe = feed.subscribe(({ key, before, after }) => {
      if (!before) this.add(key);
      else if (!after) this.remove(key);
    });
    for (const key of feed.store.objects.keys()) {
      const computation = this.add(key);
      if (graph.isOverdue()) this.unknowns.set(key, LOADING);
      else computation.refresh();
    }
    this.inUse = new Source(undefined, () => {
      for (const { computation } of this.members.values()) computation.dispose();
      unsubscribe();
      forget();
    });
  }

  lookup(key: string, reader: Computation): unknown[] {
    reader.track(this.inUse);
    this.feed.require(reader);
    for (const unknown of this.unknowns.values()) {
      reader.track(this.becameKnown);
      throw unknown;
    }
    trackKey(this.readers, key, reader, () => this.describe(key));
    if (this.index.distinct) {
      return [...(this.tallies.get(key) ?? [])].sort(([a], [b]) => compareText(a, b)).map(([, { value }]) => value);
    }
    const bucket = [...(this.buckets.get(key) ?? [])];
    return bucket.sort(([a], [b]) => compareText(a, b)).flatMap(([, values]) => values);
  }

  private describe(key: string): Reading[] {
    const contributors = [...(this.buckets.get(key)?.keys() ?? [])].sort();
    const children = contributors.flatMap((member) => this.members.get(member)?.computation.readings() ?? []);
    return children.length > 0 ? [{ label: `${this.index.name}: ${key}`, children }] : [];
  }

  private add(member: string): Computation {
    const computation = this.graph.add(Stage.Memo, (self) => {
      const { value, unknown } = this.evaluate(self, (read) => {
        const object = this.feed.store.get(parseNameKey(member), self);
        return this.entriesOf(object, read, this.members.get(member)?.filed);
      });
      if (unknown) {
        if (this.unknowns.get(member) !== unknown) this.becameKnown.changed();
        this.unknowns.set(member, unknown);
      } else this.file(member, value);
      return !unknown;
    });
    this.members.set(member, { computation, filed: new Map() });
    return computation;
  }

  private entriesOf(object: AnyObject | undefined, read: Reader, filed?: Member["filed"]): Member["filed"] {
    const entries = new Map<string, unknown[]>();
    if (!object || faultOf(object)) return entries;
    for (const [key, value] of this.index.entries(object, read)) ensure(entries, key, () => []).push(value);
    // The values are the controller's, so whatever can fail on them happens here, behind the fence.
    for (const [key, values] of entries) {
      if (this.index.distinct) checkData(values, `the index ${this.index.name}`);
      entries.set(key, unlessEqual(filed?.get(key) ?? values, values));
    }
    return entries;
  }

  private remove(member: string): void {
    this.file(member, new Map());
    this.members.get(member)?.computation.dispose();
    this.members.delete(member);
  }

  private file(name: string, entries: Map<string, unknown[]>): void {
    const member = this.members.get(name);
    if (!member) return;
    if (this.unknowns.delete(name) && this.unknowns.size === 0) this.becameKnown.changed();
    for (const key of member.filed.keys()) {
      if (entries.has(key)) continue;
      const bucket = this.buckets.get(key);
      if (bucket?.delete(name) && bucket.size === 0) this.buckets.delete(key);
      this.refile(key, member.filed.get(key), []);
    }
    for (const [key, values] of entries) {
      if (values !== member.filed.get(key)) this.refile(key, member.filed.get(key), values);
      ensure(this.buckets, key, () => new Map<string, unknown[]>()).set(name, values);
    }
    member.filed = entries;
  }

  /** Tells a key's readers that one object's values have changed, unless they cannot see the difference. */
  private refile(key: string, before: unknown[] = [], after: unknown[]): void {
    if (!this.index.distinct) return this.readers.get(key)?.changed();
    const tally = ensure(this.tallies, key, () => new Map<string, { value: unknown; count: number }>());
    const count = (value: unknown, change: number): void => {
      // In a list, since JSON has no text for undefined alone.
      const id = digest(value === undefined ? [] : [value], 32);
      const entry = ensure(tally, id, () => ({ value, count: 0 }));
      if (entry.count === 0 || entry.count + change === 0) this.readers.get(key)?.changed();
      if ((entry.count += change) === 0) tally.delete(id);
    };
    for (const value of after) count(value, 1);
    for (const value of before) count(value, -1);
    if (tally.size === 0) this.tallies.delete(key);
  }
}

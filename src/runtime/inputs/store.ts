import { nameKey, type AnyObject, type ObjectName } from "../../kube/objects.js";
import { matchesSelector, type LabelSelector } from "../../kube/selectors.js";
import type { Kind } from "../api/kind.js";
import { describeRef, refTo } from "../api/problem.js";
import { Source, trackKey, type Computation, type Reading } from "../graph.js";
import { ensure, setOrDelete } from "../values.js";
import { differsMeaningfully } from "./shrink.js";

export interface Change {
  key: string;
  before?: AnyObject;
  after?: AnyObject;
  /** False if a relist showed the change, so that nobody saw it happen. */
  witnessed: boolean;
}

export function objectReading(kind: Kind, name: ObjectName, found: boolean): Reading {
  const ref = refTo(kind, name);
  return { label: describeRef(ref) + (found ? "" : " (absent)"), ref, isAbsent: !found };
}

interface ListQuery {
  selector: LabelSelector;
  source: Source;
}

/** Objects by name, and who must hear when one changes. */
export class Store {
  readonly objects = new Map<string, AnyObject>();
  readonly listeners = new Set<(change: Change) => void>();
  private readonly readers = new Map<string, Source>();
  /** Apart from `readers`, so that `explain` does not show an arbitrary object as an input. */
  private readonly witnesses = new Map<string, Source>();
  /** By namespace, "" for all, then by selector. */
  private readonly queries = new Map<string, Map<string, ListQuery>>();
  private keysByNamespace?: Map<string, Set<string>>;

  constructor(private readonly kind: Kind) {}

  get(name: ObjectName, reader: Computation): AnyObject | undefined {
    const key = nameKey(name);
    trackKey(this.readers, key, reader, () => [objectReading(this.kind, name, this.objects.has(key))]);
    return this.objects.get(key);
  }

  /** While one object matches, the answer depends on that one alone. */
  any(selector: LabelSelector, reader: Computation): boolean {
    for (const { metadata } of this.objects.values()) {
      if (matchesSelector(selector, metadata.labels)) {
        trackKey(this.witnesses, nameKey(metadata), reader);
        return true;
      }
    }
    return this.list("", selector, reader).length > 0;
  }

  list(namespace: string, selector: LabelSelector, reader: Computation): AnyObject[] {
    const id = JSON.stringify(selector);
    const queries = ensure(this.queries, namespace, () => new Map<string, ListQuery>());
    const describe = (): Reading[] => {
      const children = this.select(namespace, selector).map(({ metadata }) => objectReading(this.kind, metadata, true));
      const scope = `${namespace && ` in ${namespace}`}${id === "{}" ? "" : ` matching ${id}`}`;
      return [{ label: `${this.kind.plural}${scope}${children.length > 0 ? "" : " (none)"}`, children }];
    };
    const release = (): void => {
      queries.delete(id);
      if (queries.size === 0) this.queries.delete(namespace);
    };
    reader.track(ensure(queries, id, () => ({ selector, source: new Source(describe, release) })).source);
    return this.select(namespace, selector);
  }

  set(key: string, after: AnyObject | undefined, witnessed = true): void {
    const before = this.objects.get(key);
    const namespace = (after ?? before)?.metadata.namespace;
    if (!before && !after) return;
    setOrDelete(this.objects, key, after);
    if (namespace && !(before && after)) this.fileUnder(namespace, key, after !== undefined);

    const source = this.readers.get(key);
    this.witnesses.get(key)?.changed();
    if ((source || this.queries.size > 0) && differsMeaningfully(this.kind, before, after)) {
      source?.changed();
      for (const scope of namespace ? ["", namespace] : [""]) {
        for (const { selector, source } of this.queries.get(scope)?.values() ?? []) {
          if ([before, after].some((o) => o && matchesSelector(selector, o.metadata.labels))) source.changed();
        }
      }
    }
    for (const listener of this.listeners) listener({ key, before, after, witnessed });
  }

  private fileUnder(namespace: string, key: string, present: boolean): void {
    if (!this.keysByNamespace) return;
    const keys = ensure(this.keysByNamespace, namespace, () => new Set<string>());
    if (present) keys.add(key);
    else if (keys.delete(key) && keys.size === 0) this.keysByNamespace.delete(namespace);
  }

  private select(namespace: string, selector: LabelSelector): AnyObject[] {
    if (namespace && !this.keysByNamespace) {
      this.keysByNamespace = new Map();
      for (const [key, { metadata }] of this.objects) this.fileUnder(metadata.namespace ?? "", key, true);
    }
    const keys = namespace ? (this.keysByNamespace?.get(namespace) ?? []) : this.objects.keys();
    return [...keys].sort().flatMap((key) => {
      const object = this.objects.get(key);
      return object && matchesSelector(selector, object.metadata.labels) ? [object] : [];
    });
  }
}

import type { Discovery } from "../../kube/objects.js";
import {
  compareText,
  nameKey,
  type AnyObject,
  type KubeObject,
  type Labels,
  type ObjectName,
} from "../../kube/objects.js";
import { matchesSelector, NAME_LABEL, type LabelSelector } from "../../kube/selectors.js";
import { Namespace, Secret } from "../api/core-kinds.js";
import type { Result } from "../api/controller.js";
import type { ParentId } from "../api/mark.js";
import { isRemote, type Kind } from "../api/kind.js";
import { output, type Output } from "../api/output.js";
import { controllerFailure, refTo } from "../api/problem.js";
import type {
  Attempt,
  Generated,
  Index,
  Memo,
  OwnerName,
  Reader,
  Reserved,
  UrlRequest,
  UrlResult,
} from "../api/reader.js";
import type { ItemProgress, ClusterProgress } from "../api/workloads.js";
import type { Modules } from "./modules.js";
import type { Cache } from "./cache.js";
import { faultOf } from "./shrink.js";
import { LOADING, Unknown, type Computation, type Graph, type Tracker } from "../graph.js";
import { redactResult } from "../redaction/index.js";
import { ensure } from "../values.js";
import type { Deadlines } from "./deadlines.js";
import type { DiscoveryInput } from "./discovery-input.js";
import type { Evaluate, Evaluation } from "./evaluation.js";
import { Footprint } from "./footprint.js";
import { randomText, type GeneratedValues } from "./generated.js";
import type { LiveOutputs } from "./live-outputs.js";
import { Memos } from "./memos.js";
import type { UrlPoller } from "./url-poller.js";
import { type MissingInput, placeholderFor } from "../api/placeholder.js";
import type { Preview } from "../preview.js";

/** How the outputs that have a health stand, by the latest decisions. */
export interface Progress {
  ofItem(parent: ParentId, item: string, reader: Tracker): ItemProgress<AnyObject> | undefined;
  ofCluster(parent: ParentId, cluster: string, reader: Tracker): ClusterProgress;
}

/** Whose code is running. */
export interface Scope {
  footprint: Footprint;
  /** Undefined in memos and indexes. */
  derivation?: { parent: ParentId; item: string; mayRead(kind: Kind): boolean; mustReturn(output: Output): void };
}

/** All that a controller can read. */
export interface Sources {
  cache: Cache;
  outputs: LiveOutputs;
  progress: Progress;
  modules: Modules;
  generated: GeneratedValues;
  stateOf(parent: ParentId, read: Reader, reader: Tracker): unknown;
  sharedOf(parent: ParentId, reader: Tracker): unknown;
  attachmentOf(parent: ParentId, key: string, read: Reader): unknown;
  deadlines: Deadlines;
  urls: UrlPoller;
  discovery: DiscoveryInput;
  preview?: Preview;
  holdsDeletions: boolean;
  reserved(kind: Kind, reader: Tracker): Reserved<AnyObject>[];
  isRunning(controller: string): boolean;
  /** Has a member cluster connected for one of these controllers, and returns false if none can. */
  openMember(cluster: string, controllers: string[]): boolean;
}

function invalidSpec(object: KubeObject, fault: string): Unknown {
  const problem = { severity: "Error", reason: "InvalidSpec", terminal: true, object: refTo(object) } as const;
  return new Unknown({ ...problem, message: fault, remedy: "Correct the field, and update the CRDs if they are old." });
}

/**
 * The fence around controllers' code: it gives that a reader, and turns every way of not finishing into an `Unknown`.
 * Whatever that code says or throws loses its Secret values here.
 */
export class Evaluator {
  private readonly nested: Nested;

  constructor(
    graph: Graph,
    private readonly sources: Sources,
    private readonly threw: (controller: string, error: unknown) => void,
  ) {
    const footprints = new Map<string, Footprint>();
    const footprintOf = (name: string): Footprint => ensure(footprints, name, () => new Footprint());
    const evaluatorFor =
      (name: string): Evaluate =>
      (computation, derive) =>
        this.evaluate(computation, derive, { footprint: footprintOf(name) });
    this.nested = { footprintOf, memos: new Memos(graph, evaluatorFor, sources.cache.redactor) };
  }

  evaluate<T>(computation: Computation, derive: (read: Reader) => T, scope: Scope): Evaluation<T> {
    const reader = new TrackedReader(this.sources, this.nested, computation, scope);
    const { redactor } = this.sources.cache;
    try {
      const value = derive(reader);
      // A derivation that catches an unknown has not learnt that the thing is absent.
      if (reader.unknown) return { unknown: reader.unknown };
      return { value: scope.derivation ? (redactResult(value as Result, redactor) as T) : value };
    } catch (thrown) {
      if (thrown instanceof Unknown) return { unknown: thrown };
      if (reader.unknown) return { unknown: reader.unknown };
      const error = redactor.error(thrown);
      this.threw(scope.derivation?.parent.controller ?? "engine", error);
      return { unknown: new Unknown(controllerFailure(error)) };
    }
  }
}

interface Nested {
  memos: Memos;
  footprintOf(name: string): Footprint;
}

class TrackedReader implements Reader {
  /** The first read that had no answer. */
  unknown?: Unknown;

  constructor(
    private readonly sources: Sources,
    private readonly nested: Nested,
    private readonly computation: Computation,
    private readonly scope: Scope,
  ) {}

  get fromFiles(): boolean {
    return this.sources.preview?.fromFiles ?? false;
  }

  get isPreview(): boolean {
    return this.sources.preview !== undefined;
  }

  get skipsWaits(): boolean {
    return this.sources.preview?.skipsWaits ?? false;
  }

  get holdsDeletions(): boolean {
    return this.sources.holdsDeletions;
  }

  get<T extends KubeObject>(kind: Kind<T>, at: ObjectName): T | undefined {
    return this.reading(kind, () => {
      if (kind.namespaced && !at.namespace) throw new Error(`Reading the ${kind.kind} ${at.name} needs a namespace`);
      const name = { namespace: kind.namespaced ? at.namespace : undefined, name: at.name };
      let object: AnyObject | undefined;
      if (kind.cache === "named") object = this.sources.cache.named(kind).get(name, this.computation);
      else {
        const feed = this.sources.cache.feed(kind);
        feed.require(this.computation);
        object = feed.store.get(name, this.computation);
      }
      const fault = object && faultOf(object);
      if (object && fault) throw invalidSpec(object, this.sources.cache.redactor.text(fault));
      return object as T | undefined;
    });
  }

  list<T extends KubeObject>(kind: Kind<T>, query: { namespace?: string; selector?: LabelSelector } = {}): T[] {
    return this.reading(kind, () => {
      const { namespace, selector } = query;
      const narrow = kind.cache === "named";
      if (narrow && !(namespace && selector))
        throw new Error(`Listing ${kind.plural} needs a namespace and a selector`);
      const feed = this.sources.cache.feed(kind, narrow ? { namespace, selector, confirmDeletions: true } : undefined);
      feed.require(this.computation);
      const objects = feed.store.list(namespace ?? "", selector ?? {}, this.computation);
      return objects.filter((object) => !faultOf(object)) as KubeObject[] as T[];
    });
  }

  any(kind: Kind, selector: LabelSelector = {}): boolean {
    return this.reading(kind, () => {
      if (kind.cache === "named") throw new Error(`Only named ${kind.plural} can be read`);
      const feed = this.sources.cache.feed(kind);
      feed.require(this.computation);
      return feed.store.any(selector, this.computation);
    });
  }

  require(kind: Kind): void {
    this.reading(kind, () => this.sources.cache.feed(kind).require(this.computation));
  }

  memo<A extends readonly unknown[], T>(memo: Memo<A, T>, ...args: A): T {
    this.scope.footprint.include(this.nested.footprintOf(memo.name));
    return this.reading(undefined, () => this.nested.memos.memo(memo, args, this.computation));
  }

  lookup<T extends KubeObject, V>(index: Index<T, V>, key: string): V[] {
    this.scope.footprint.include(this.nested.footprintOf(index.name));
    return this.reading(index.over, () =>
      this.nested.memos.lookup(index, this.sources.cache.feed(index.over), key, this.computation),
    );
  }

  attempt<T>(reads: () => T): Attempt<T> {
    const before = this.unknown;
    try {
      return { value: reads() };
    } catch (error) {
      if (!(error instanceof Unknown)) throw error;
      if (error.problem) {
        if (this.unknown !== LOADING) this.unknown = before;
        return { problem: error.problem };
      }
      // The result will be dropped, but running on starts the remaining loads side by side.
      return {
        problem: { severity: "Error", reason: "Loading", message: error.message, remedy: "Wait.", failedRead: true },
      };
    }
  }

  namespaceLabels(name: string): Labels | undefined {
    this.sources.preview?.labelsRead(name);
    const namespace = this.get(Namespace, { name });
    return namespace && (namespace.metadata.labels ?? {});
  }

  selectsNamespace(selectors: readonly LabelSelector[] = [], name: string): boolean {
    const byName: LabelSelector[] = [];
    const byLabels: LabelSelector[] = [];
    for (const selector of selectors) {
      const keys = [...Object.keys(selector.matchLabels ?? {}), ...(selector.matchExpressions ?? []).map((e) => e.key)];
      (keys.every((key) => key === NAME_LABEL) ? byName : byLabels).push(selector);
    }
    if (selectors.length === 0 || byName.some((s) => matchesSelector(s, { [NAME_LABEL]: name }))) return true;
    const labels = byLabels.length > 0 ? this.namespaceLabels(name) : undefined;
    return labels !== undefined && byLabels.some((selector) => matchesSelector(selector, labels));
  }

  output<T extends KubeObject>(kind: Kind<T>, name: ObjectName): T | undefined {
    return this.reading(undefined, () => this.sources.outputs.at(kind, name, this.computation) as T | undefined);
  }

  outputs<T extends KubeObject>(kind: Kind<T>): T[] {
    const { derivation } = this.scope;
    if (!derivation) throw new Error("A memo or index has no outputs of its own");
    return this.sources.outputs
      .markedWith(derivation.parent, derivation.item, this.computation, kind.type)
      .map(({ object }) => object as KubeObject as T)
      .sort((a, b) => compareText(nameKey(a.metadata), nameKey(b.metadata)));
  }

  generated<Key extends string>(
    at: ObjectName,
    keys: readonly Key[],
    make: (key: Key) => string = randomText,
  ): Generated<Key> {
    const { derivation } = this.scope;
    if (!derivation) throw new Error("A memo or index has no outputs, so it cannot keep a generated value");
    const valueOf = (key: Key): string => this.sources.generated.read(at, key, () => make(key), this.computation);
    const values = this.reading(undefined, () => Object.fromEntries(keys.map((key) => [key, valueOf(key)])));
    const secret = output(Secret, { metadata: { namespace: at.namespace, name: at.name }, stringData: values });
    this.sources.cache.redactor.learn(secret.object);
    derivation.mustReturn(secret);
    return { secret, values: values as Record<Key, string> };
  }

  ownerOf(kind: Kind, object: KubeObject): OwnerName | undefined {
    return this.sources.outputs.ownerOf(kind, object, this.computation);
  }

  itemProgress<T extends KubeObject>(parent: ParentId, item: string): ItemProgress<T> | undefined {
    return this.sources.progress.ofItem(parent, item, this.computation) as ItemProgress<T> | undefined;
  }

  clusterProgress(parent: ParentId, cluster: string): ClusterProgress {
    return this.sources.progress.ofCluster(parent, cluster, this.computation);
  }

  stateOf(parent: ParentId): unknown {
    return this.sources.stateOf(parent, this, this.computation);
  }

  sharedOf(parent: ParentId): unknown {
    return this.reading(undefined, () => this.sources.sharedOf(parent, this.computation));
  }

  attachmentOf(parent: ParentId, key: string): unknown {
    return this.sources.attachmentOf(parent, key, this);
  }

  imported<T>(load: () => Promise<T>): T {
    return this.reading(undefined, () => this.sources.modules.read(load, this.computation));
  }

  reserved<T extends KubeObject>(kind: Kind<T>): Reserved<T>[] {
    return this.sources.reserved(kind, this.computation) as Reserved<KubeObject>[] as Reserved<T>[];
  }

  isRunning(controller: string): boolean {
    return this.sources.isRunning(controller);
  }

  now(): number {
    return this.sources.deadlines.clock.now();
  }

  passed(epochMs: number): boolean {
    return this.sources.deadlines.passed(epochMs, this.computation);
  }

  url(request: UrlRequest): UrlResult {
    const { urls, cache } = this.sources;
    const result = this.reading(undefined, () => urls.read(request, this.computation, cache.redactor));
    return result.outcome === "failed" ? { ...result, error: cache.redactor.text(result.error) } : result;
  }

  discovery(): Discovery {
    return this.reading(undefined, () => this.sources.discovery.read(this.computation));
  }

  assume(input: MissingInput): string | undefined {
    return this.sources.preview?.assumes(input) ? placeholderFor(input) : undefined;
  }

  private reading<T>(kind: Kind | undefined, read: () => T): T {
    if (kind) this.noteRead(kind);
    try {
      return read();
    } catch (error) {
      if (error instanceof Unknown && this.unknown !== LOADING) this.unknown = error;
      throw error;
    }
  }

  private noteRead(kind: Kind): void {
    const { footprint, derivation } = this.scope;
    if (derivation && !derivation.mayRead(kind)) {
      throw new Error(`${kind.kind} is read but not declared: add it to the controller's reads`);
    }
    if (isRemote(kind.cluster) && !this.sources.openMember(kind.cluster, footprint.controllers())) {
      throw new Error(`${kind.kind} is read in the cluster ${kind.cluster}: give the controller a connect`);
    }
    footprint.add(kind);
  }
}

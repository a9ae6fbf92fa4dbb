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
import { Namespace } from "../api/core-kinds.js";
import type { Kind } from "../api/kind.js";
import { controllerFailure, refTo } from "../api/problem.js";
import type { Attempt, Index, Memo, OwnerName, Reader, UrlRequest, UrlResult } from "../api/reader.js";
import type { Cache } from "../cache/cache.js";
import { faultOf } from "../cache/shrink.js";
import { LOADING, Unknown, type Computation, type Graph } from "../graph.js";
import type { Planner } from "../plan/planner.js";
import type { Clock } from "./clock.js";
import type { DiscoveryInput } from "./discovery-input.js";
import { SharedValues, type Evaluation } from "./shared-values.js";
import type { UrlPoller } from "./url-poller.js";

/** What `render` takes on trust because files cannot tell. */
export interface Assumptions {
  fromFiles: boolean;
  /** Returns whether a missing input counts as valid. */
  missing(input: string): boolean;
  labelsRead(namespace: string): void;
}

/** Whose derivation is running. Memos and indexes have none. */
export interface Scope {
  controller: string;
  owner: string;
  item: string;
  /** Undefined if any kind may be read. */
  declared?: ReadonlySet<string>;
}

export interface World {
  graph: Graph;
  cache: Cache;
  planner: Planner;
  clock: Clock;
  urls: UrlPoller;
  discovery: DiscoveryInput;
  assumptions?: Assumptions;
  threw(controller: string, error: unknown): void;
}

function invalidSpec(object: KubeObject, fault: string): Unknown {
  const problem = { severity: "Error", reason: "InvalidSpec", terminal: true, object: refTo(object) } as const;
  return new Unknown({ ...problem, message: fault, remedy: "Correct the field, and update the CRDs if they are old." });
}

/** Runs derivations against the world, and turns every way of not finishing into an `Unknown`. */
export class Inputs {
  readonly shared: SharedValues;

  constructor(readonly world: World) {
    this.shared = new SharedValues(world.graph, (computation, derive) => this.evaluate(computation, derive));
  }

  evaluate<T>(computation: Computation, derive: (read: Reader) => T, scope?: Scope): Evaluation<T> {
    const reader = new TrackedReader(this.world, this.shared, computation, scope);
    try {
      const value = derive(reader);
      // A derivation that catches an unanswered read has not learnt that the thing is absent.
      return reader.unanswered ? { unknown: reader.unanswered } : { value };
    } catch (error) {
      if (error instanceof Unknown) return { unknown: error };
      if (reader.unanswered) return { unknown: reader.unanswered };
      this.world.threw(scope?.controller ?? "engine", error);
      return { unknown: new Unknown(controllerFailure(error)) };
    }
  }
}

class TrackedReader implements Reader {
  unanswered?: Unknown;

  constructor(
    private readonly world: World,
    private readonly shared: SharedValues,
    private readonly computation: Computation,
    private readonly scope?: Scope,
  ) {}

  get fromFiles(): boolean {
    return this.world.assumptions?.fromFiles ?? false;
  }

  get<T extends KubeObject>(kind: Kind<T>, at: ObjectName): T | undefined {
    return this.reading(kind, () => {
      if (kind.namespaced && !at.namespace) throw new Error(`Reading the ${kind.kind} ${at.name} needs a namespace`);
      const name = { namespace: kind.namespaced ? at.namespace : undefined, name: at.name };
      let object: AnyObject | undefined;
      if (kind.cache === "named") object = this.world.cache.named(kind).get(name, this.computation);
      else {
        const feed = this.world.cache.feed(kind);
        feed.require(this.computation);
        object = feed.store.get(name, this.computation);
      }
      const fault = object && faultOf(object);
      if (object && fault) throw invalidSpec(object, fault);
      return object as T | undefined;
    });
  }

  list<T extends KubeObject>(kind: Kind<T>, query: { namespace?: string; selector?: LabelSelector } = {}): T[] {
    return this.reading(kind, () => {
      const { namespace, selector } = query;
      const narrow = kind.cache === "named";
      if (narrow && !(namespace && selector))
        throw new Error(`Listing ${kind.plural} needs a namespace and a selector`);
      const feed = this.world.cache.feed(kind, narrow ? { namespace, selector, confirmDeletions: true } : undefined);
      feed.require(this.computation);
      const objects = feed.store.list(namespace ?? "", selector ?? {}, this.computation);
      return objects.filter((object) => !faultOf(object)) as KubeObject[] as T[];
    });
  }

  memo<A extends readonly string[], T>(memo: Memo<A, T>, ...args: A): T {
    return this.reading(undefined, () => this.shared.memo(memo, args, this.computation));
  }

  lookup<T extends KubeObject, V>(index: Index<T, V>, key: string): V[] {
    return this.reading(index.over, () =>
      this.shared.lookup(index, this.world.cache.feed(index.over), key, this.computation),
    );
  }

  attempt<T>(reads: () => T): Attempt<T> {
    const before = this.unanswered;
    try {
      return { value: reads() };
    } catch (error) {
      if (!(error instanceof Unknown)) throw error;
      if (error.problem) {
        if (this.unanswered !== LOADING) this.unanswered = before;
        return { problem: error.problem };
      }
      // The result will be dropped, but running on starts the remaining loads side by side.
      return {
        problem: { severity: "Error", reason: "Loading", message: error.message, remedy: "Wait.", failedRead: true },
      };
    }
  }

  namespaceLabels(name: string): Labels | undefined {
    this.world.assumptions?.labelsRead(name);
    const namespace = this.get(Namespace, { name });
    return namespace && (namespace.metadata.labels ?? {});
  }

  selectsNamespace(selectors: readonly LabelSelector[] = [], name: string): boolean {
    const [byName, byLabels] = [[] as LabelSelector[], [] as LabelSelector[]];
    for (const selector of selectors) {
      const keys = [...Object.keys(selector.matchLabels ?? {}), ...(selector.matchExpressions ?? []).map((e) => e.key)];
      (keys.every((key) => key === NAME_LABEL) ? byName : byLabels).push(selector);
    }
    if (selectors.length === 0 || byName.some((s) => matchesSelector(s, { [NAME_LABEL]: name }))) return true;
    const labels = byLabels.length > 0 ? this.namespaceLabels(name) : undefined;
    return labels !== undefined && byLabels.some((selector) => matchesSelector(selector, labels));
  }

  output<T extends KubeObject>(kind: Kind<T>, name: ObjectName): T | undefined {
    return this.reading(undefined, () => this.world.planner.readLive(kind, name, this.computation) as T | undefined);
  }

  outputs<T extends KubeObject>(kind: Kind<T>): T[] {
    if (!this.scope) throw new Error("A memo or index has no outputs of its own");
    const owned = this.world.planner.readOwned(this.scope.owner, this.scope.item, this.computation);
    return owned
      .filter((target) => target.kind.type === kind.type)
      .flatMap(({ live }) => (live ? [live as KubeObject as T] : []))
      .sort((a, b) => compareText(nameKey(a.metadata), nameKey(b.metadata)));
  }

  ownerOf(kind: Kind, object: KubeObject): OwnerName | undefined {
    return this.world.planner.ownerOf(kind, object);
  }

  isRunning(controller: string): boolean {
    return this.world.planner.authorities.has(controller);
  }

  now(): number {
    return this.world.clock.now();
  }

  passed(epochMs: number): boolean {
    return this.world.clock.passed(epochMs, this.computation);
  }

  url(request: UrlRequest): UrlResult {
    return this.reading(undefined, () => this.world.urls.read(request, this.computation));
  }

  discovery(): Discovery {
    return this.reading(undefined, () => this.world.discovery.read(this.computation));
  }

  assume(input: string): string | undefined {
    return this.world.assumptions?.missing(input) ? `<unresolved: ${input}>` : undefined;
  }

  private reading<T>(kind: Kind | undefined, read: () => T): T {
    if (kind && this.scope?.declared && !this.scope.declared.has(kind.type)) {
      throw new Error(`${kind.kind} is read but not declared: add it to the controller's reads`);
    }
    try {
      return read();
    } catch (error) {
      if (error instanceof Unknown && this.unanswered !== LOADING) this.unanswered = error;
      throw error;
    }
  }
}

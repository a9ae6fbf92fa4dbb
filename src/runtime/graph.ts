// Tracked reads: a computation runs again when something that it read changes.
import type { Problem, Ref } from "./api/problem.js";
import { equal, setOrDelete } from "./values.js";

/** One input of a derivation, for `explain`. */
export interface Reading {
  label: string;
  ref?: Ref;
  isAbsent?: boolean;
  children?: Reading[];
}

/** Something that can be read, and that knows who read it. */
export class Source {
  /** Most sources have one, and a set for each would be a good part of the heap. */
  private dependents?: Computation | Set<Computation>;

  constructor(
    readonly describe?: () => Reading[],
    /** Called once nothing depends on it any more. */
    readonly release?: () => void,
  ) {}

  get isRead(): boolean {
    return this.dependents !== undefined;
  }

  add(dependent: Computation): void {
    const { dependents = dependent } = this;
    if (dependents instanceof Set) dependents.add(dependent);
    else this.dependents = dependents === dependent ? dependent : new Set([dependents, dependent]);
  }

  delete(dependent: Computation): void {
    const { dependents } = this;
    if (dependents instanceof Set) dependents.delete(dependent);
    if (dependents instanceof Set ? dependents.size === 0 : dependents === dependent) this.dependents = undefined;
  }

  changed(): void {
    if (this.dependents instanceof Set) for (const dependent of this.dependents) dependent.invalidate();
    else this.dependents?.invalidate();
  }
}

/** Thrown by a read that has no answer. Without a problem, the answer is on its way. */
export class Unknown extends Error {
  constructor(readonly problem?: Problem) {
    super(problem?.message ?? "An input is still loading");
  }
}

export const LOADING = new Unknown();

/** Earlier stages run first, so that later ones rarely see a value that is about to change. */
export enum Stage {
  Sighting,
  Memo,
  Parent,
  Items,
  Item,
  Decision,
  Gate,
}

/** One change from outside, such as a watch's event or a list. Whatever it makes stale inherits it. */
export interface Trigger {
  /** How many steps it has led to. */
  steps: number;
}

/** Whoever is reading. */
export interface Tracker {
  track(source: Source): void;
}

/** For a read that wants no news. */
export const UNTRACKED: Tracker = { track: () => undefined };

/** A function that runs again when a source that it read changes. */
export class Computation implements Tracker {
  /** A set while it gathers them, and between runs a list, which is a third of the size. Most decisions have none. */
  private sources?: Set<Source> | readonly Source[];
  /** Set while it is stale. */
  private trigger?: Trigger;
  private disposed = false;
  private running = false;

  /** `body` returns false if it stopped early. */
  constructor(
    private readonly graph: Graph,
    readonly stage: Stage,
    private readonly body: (self: Computation) => boolean,
  ) {}

  track(source: Source): void {
    this.sources = (this.sources instanceof Set ? this.sources : new Set(this.sources)).add(source);
    source.add(this);
  }

  invalidate(): void {
    if (this.trigger || this.disposed) return;
    this.trigger = this.graph.trigger;
    this.graph.schedule(this);
  }

  /** Runs it if it is stale, ahead of its stage if need be. */
  refresh(): void {
    if (this.running) throw new Error("A memo or index reads itself");
    const { trigger, sources: previous } = this;
    if (!trigger) return;
    this.sources = undefined;
    this.trigger = undefined;
    this.running = true;
    const finished = this.graph.because(trigger, () => this.body(this));
    this.running = false;
    for (const source of previous ?? []) {
      // A run that stopped early will want its later inputs again, so their watches stay open.
      if (!finished) this.track(source);
      else if (!this.reads(source)) this.graph.unlink(source, this);
    }
    this.compact();
  }

  dispose(): void {
    this.disposed = true;
    this.trigger = undefined;
    for (const source of this.sources ?? []) this.graph.unlink(source, this);
    this.sources = undefined;
  }

  readings(): Reading[] {
    return [...(this.sources ?? [])].flatMap((source) => source.describe?.() ?? []);
  }

  private reads(source: Source): boolean {
    return this.sources instanceof Set && this.sources.has(source);
  }

  private compact(): void {
    this.sources &&= [...this.sources];
  }
}

/** Runs stale computations, stage by stage. Nothing acts on their results until it is current. */
export class Graph {
  private readonly stages = Array.from({ length: Stage.Gate + 1 }, (): Computation[] => []);
  private readonly unused = new Set<Source>();
  private currentTrigger?: Trigger;

  /** `wake` asks for `run` to be called soon. `isOverdue` says that the event loop should have its turn. */
  constructor(
    private readonly wake: () => void,
    readonly isOverdue: () => boolean = () => false,
  ) {}

  get isCurrent(): boolean {
    return this.unused.size === 0 && this.stages.every((waiting) => waiting.length === 0);
  }

  /** What is behind the work in hand. Changes from outside that arrive in one go have one trigger. */
  get trigger(): Trigger {
    if (!this.currentTrigger) queueMicrotask(() => (this.currentTrigger = undefined));
    return (this.currentTrigger ??= { steps: 0 });
  }

  because<T>(trigger: Trigger, work: () => T): T {
    const outer = this.currentTrigger;
    this.currentTrigger = trigger;
    const result = work();
    this.currentTrigger = outer;
    return result;
  }

  /** A computation that is yet to run. */
  add(stage: Stage, body: (self: Computation) => boolean): Computation {
    const computation = new Computation(this, stage, body);
    computation.invalidate();
    return computation;
  }

  schedule(computation: Computation): void {
    this.stages[computation.stage]?.push(computation);
    this.wake();
  }

  unlink(source: Source, computation: Computation): void {
    source.delete(computation);
    if (source.release && !source.isRead) this.unused.add(source);
  }

  /** Returns false if it is overdue, with work left. */
  run(): boolean {
    while (!this.isCurrent) {
      const stage = this.stages.findIndex((waiting) => waiting.length > 0);
      if (stage < 0) this.releaseUnused();
      else if (!this.runStage(stage)) return this.isCurrent;
    }
    return true;
  }

  private runStage(stage: number): boolean {
    const batch = this.stages[stage] ?? [];
    const later: Computation[] = [];
    this.stages[stage] = later;
    for (const [index, computation] of batch.entries()) {
      computation.refresh();
      if (!this.isOverdue()) continue;
      this.stages[stage] = batch.slice(index + 1).concat(later);
      return false;
    }
    return true;
  }

  private releaseUnused(): void {
    for (const source of this.unused) {
      this.unused.delete(source);
      if (!source.isRead) source.release?.();
    }
  }
}

/** Tracks the source for a key, which exists only while something depends on it. */
export function trackKey<K>(sources: Map<K, Source>, key: K, reader: Tracker, describe?: () => Reading[]): void {
  if (reader === UNTRACKED) return;
  let source = sources.get(key);
  if (!source) sources.set(key, (source = new Source(describe, () => sources.delete(key))));
  reader.track(source);
}

/** A value whose readers run again when it changes. */
export class Cell<T> {
  private readonly source = new Source();

  constructor(private value: T) {}

  get(reader: Tracker): T {
    reader.track(this.source);
    return this.value;
  }

  set(value: T): void {
    if (equal(value, this.value)) return;
    this.value = value;
    this.source.changed();
  }
}

/** A map whose readers run again when the value under their key changes. */
export class Table<K, V> {
  private readonly values = new Map<K, V>();
  private readonly sources = new Map<K, Source>();

  get(key: K, reader: Tracker): V | undefined {
    trackKey(this.sources, key, reader);
    return this.values.get(key);
  }

  /** Undefined removes the key. */
  set(key: K, value: V | undefined): void {
    if (equal(value, this.values.get(key))) return;
    setOrDelete(this.values, key, value);
    this.touch(key);
  }

  /** For a value that has changed inside. */
  touch(key: K): void {
    this.sources.get(key)?.changed();
  }

  entries(): Iterable<[K, V]> {
    return this.values;
  }
}

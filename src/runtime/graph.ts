import type { Problem, Ref } from "./api/problem.js";

/** One input of a derivation, for `explain`. */
export interface Reading {
  label: string;
  ref?: Ref;
  children?: Reading[];
}

/** Something that can be read, and that knows who read it. */
export class Source {
  readonly dependents = new Set<Computation>();

  constructor(
    readonly describe?: () => Reading[],
    /** Called once nothing depends on it any more. */
    readonly release?: () => void,
  ) {}

  changed(): void {
    for (const dependent of this.dependents) dependent.invalidate();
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
  Shared,
  Parent,
  Items,
  Item,
}

/** A function that runs again when a source that it read changes. */
export class Computation {
  sources = new Set<Source>();
  stale = false;
  private disposed = false;
  private running = false;

  /** `body` returns false if it stopped early. */
  constructor(
    private readonly graph: Graph,
    readonly stage: Stage,
    private readonly body: (self: Computation) => boolean,
  ) {}

  track(source: Source): void {
    this.sources.add(source);
    source.dependents.add(this);
  }

  invalidate(): void {
    if (this.stale || this.disposed) return;
    this.stale = true;
    this.graph.schedule(this);
  }

  run(): void {
    if (this.running) throw new Error("A memo or index reads itself");
    const previous = this.sources;
    this.sources = new Set();
    this.stale = false;
    this.running = true;
    const finished = this.body(this);
    this.running = false;
    for (const source of previous) {
      // A run that stopped early will want its later inputs again, so their watches stay open.
      if (!finished) this.sources.add(source);
      else if (!this.sources.has(source)) this.graph.unlink(source, this);
    }
  }

  /** Brings the result up to date ahead of its turn. */
  refresh(): void {
    if (this.stale || this.running) this.run();
  }

  dispose(): void {
    this.disposed = true;
    this.stale = false;
    for (const source of this.sources) this.graph.unlink(source, this);
    this.sources.clear();
  }

  readings(): Reading[] {
    return [...this.sources].flatMap((source) => source.describe?.() ?? []);
  }
}

/** Runs stale computations until none is left. Nothing acts on their results before then. */
export class Graph {
  private readonly stages: Computation[][] = [[], [], [], []];
  private readonly unused = new Set<Source>();

  /** `wake` asks for `settle` to be called soon. */
  constructor(readonly wake: () => void) {}

  schedule(computation: Computation): void {
    this.stages[computation.stage]?.push(computation);
    this.wake();
  }

  unlink(source: Source, computation: Computation): void {
    source.dependents.delete(computation);
    if (source.release && source.dependents.size === 0) this.unused.add(source);
  }

  settle(): void {
    for (let stage; (stage = this.stages.findIndex((waiting) => waiting.length > 0)) >= 0;) {
      const batch = this.stages[stage] ?? [];
      this.stages[stage] = [];
      for (const computation of batch) if (computation.stale) computation.run();
    }
    for (const source of this.unused) {
      this.unused.delete(source);
      if (source.dependents.size === 0) source.release?.();
    }
  }

  get settled(): boolean {
    return this.unused.size === 0 && this.stages.every((waiting) => waiting.length === 0);
  }
}

/** The source for a key. It exists only while something depends on it. */
export function sourceAt<K>(sources: Map<K, Source>, key: K, describe?: () => Reading[]): Source {
  let source = sources.get(key);
  if (!source) sources.set(key, (source = new Source(describe, () => sources.delete(key))));
  return source;
}

import { matchesSelector } from "../kube/selectors.js";
import { parseNameKey, type AnyObject } from "../kube/objects.js";
import type { Cancel, Clock } from "../kube/time.js";
import type { Controller } from "./api/controller.js";
import type { BrakeSettings } from "./api/holds.js";
import type { Kind } from "./api/kind.js";
import type { Identity, ParentId } from "./api/mark.js";
import { type Problem } from "./api/problem.js";
import { BorrowedFields, type ClusterApi, type Connect } from "./clusters/index.js";
import { deriveFaults, Runner } from "./derive/index.js";
import { EngineView } from "./engine-view.js";
import { Graph } from "./graph.js";
import {
  Cache,
  Deadlines,
  DiscoveryInput,
  Evaluator,
  Footprint,
  GeneratedValues,
  Modules,
  shrink,
  UrlPoller,
} from "./inputs/index.js";
import type { PollerOptions, Sources } from "./inputs/index.js";
import type { Observer } from "./observer.js";
import { planFaults, Planner, type ControllerTerms, type Gate, type Step } from "./plan/index.js";
import { Turns } from "./turns.js";
import { equal } from "./values.js";
import type { View } from "./view.js";
import { Writer } from "./write/index.js";
import type { Preview } from "./preview.js";

export interface EngineOptions {
  identity: Identity;
  controllers: readonly Controller[];
  clock: Clock;
  brake: BrakeSettings;
  /** False while this process may not write. Call `wake` when it may again. */
  mayWrite(): boolean;
  /** The operator's own cluster for "", and those named with `@`. */
  cluster(name: string): ClusterApi;
  connect: Connect;
  stateNamespace: string;
  orphanGraceMs: number;
  urls: PollerOptions["mode"];
  observer: Observer;
  /** Called when something that a parent's status shows may have changed. */
  parentChanged?(id: ParentId): void;
  turnEnded?(): void;
  /** Undefined in the operator. */
  preview?: Preview;
}

const TIDY_INTERVAL_MS = 5000;

/** Joins the stages, and runs them in order: inputs, derivations, decisions, the gate, the writer. */
export class Engine {
  readonly view: View;
  readonly gate: Pick<Gate, "isOpen" | "guard" | "propose" | "stepAt" | "isRunning">;
  private readonly turns: Turns;
  private readonly graph: Graph;
  private readonly cache: Cache;
  private readonly urls: UrlPoller;
  private readonly discovery: DiscoveryInput;
  private readonly runners = new Map<string, Runner>();
  private readonly planner: Planner;
  private readonly writer: Writer;
  private readonly recordProblems = new Map<string, Problem[]>();
  private cancelTidying: Cancel;
  private isTidyingDue = false;
  /** For tests: after each turn, count and decide everything again, and throw if anything differs. */
  private readonly checksItself = !!process.env.MESHWRIGHT_SELF_CHECK;
  private readonly track = (work: Promise<unknown>): void => this.options.preview?.track(work);
  private readonly threw = (controller: string, error: unknown): void =>
    this.options.observer.threw?.(controller, error);

  constructor(private readonly options: EngineOptions) {
    const { identity, observer, clock } = options;
    const wake = (): void => this.wake();
    this.turns = new Turns(
      clock,
      () => this.work(),
      () => this.afterTurn(),
    );
    this.graph = new Graph(wake, () => this.turns.isOverdue);

    const clusterNamed = (name: string): ClusterApi => new BorrowedFields(options.cluster(name), identity.operator);
    const backlog = (): Promise<void> | undefined => this.turns.backlog();
    this.cache = new Cache(clusterNamed, { fieldManager: identity.operator, observer, clock, backlog });
    this.urls = new UrlPoller({ mode: options.urls, userAgent: identity.operator, clock, track: this.track });
    this.discovery = new DiscoveryInput(options.cluster(""), observer);
    const { graph, cache, runners } = this;

    const terms = new Map<string, ControllerTerms>();
    this.planner = new Planner({
      ...options,
      graph,
      cache,
      deadlines: new Deadlines(clock, options.preview?.aheadMs),
      controllers: terms,
      evaluate: (self, derive) => evaluator.evaluate(self, derive, { footprint: new Footprint() }),
      threw: this.threw,
      totalsChanged: (id) => this.totalsChanged(id),
    });
    const { planner } = this;
    const { gate } = planner;
    const outputs = planner.tables.sightings;
    this.gate = gate;
    // An object that has yet to be written may be named in a Secret, as one from a file of manifests is.
    const isKnownName = cache.redactor.isName;
    cache.redactor.isName = (text) => isKnownName(text) || [...outputs.places()].some(({ name }) => name.name === text);

    const evaluator: Evaluator = new Evaluator(graph, this.sources(), this.threw);
    const forRunners = { ...options, graph, cache, evaluator, outputs, planner, watches: planner };
    const changed = (id: ParentId): void => options.parentChanged?.(id);
    for (const controller of options.controllers) {
      const runner = new Runner(controller, { ...forRunners, changed });
      runners.set(controller.name, runner);
      terms.set(controller.name, runner.declarations);
    }

    this.writer = new Writer({
      gate,
      graph,
      clock,
      observer,
      wake,
      track: this.track,
      apiOf: (cluster) => cache.link(cluster).api,
      parentIsGone: (id) => this.parentIsGone(id),
    });
    this.view = new EngineView({ ...options, graph, cache, runners, planner, writer: this.writer });
    this.cancelTidying = this.tidyLater();
  }

  /** Asks for a turn. */
  wake(): void {
    this.turns.wake();
  }

  /** Takes a turn now. On a frozen clock that is a whole one. */
  turn(): void {
    this.turns.runSlice();
  }

  /** Tells the cache of a write that the engine did not make, and returns the object as the cache holds it. */
  learn(kind: Kind, object: AnyObject): AnyObject {
    this.cache.learn(kind, object.metadata, object);
    return shrink(kind, object, this.options.identity.operator);
  }

  /** Starts no further step, and resolves when those under way have ended. */
  halt(): Promise<void> {
    return this.writer.halt();
  }

  stop(): void {
    this.turns.stop();
    this.cancelTidying();
    this.urls.stop();
    this.discovery.stop();
    this.cache.stop();
  }

  /** All that a controller can read. */
  private sources(): Sources {
    const { cache, urls, discovery, planner, runners } = this;
    const { sightings: outputs, deadlines, reservations, holdsDeletions } = planner.tables;
    const { preview } = this.options;
    return {
      cache,
      outputs,
      deadlines,
      urls,
      discovery,
      holdsDeletions,
      preview,
      progress: planner,
      modules: new Modules(this.track),
      generated: new GeneratedValues(outputs, preview !== undefined),
      stateOf: (id, read, reader) => runners.get(id.controller)?.storedState(id, read, reader),
      sharedOf: (id, reader) => runners.get(id.controller)?.sharedOf(id, reader),
      attachmentOf: (id, key, read) => runners.get(id.controller)?.storedAttachment(id, key, read),
      reserved: ({ type }, reader) => reservations.ofType(type, reader),
      isRunning: (name) => runners.has(name),
      openMember: (cluster, names) => names.some((name) => runners.get(name)?.openMember(cluster)),
    };
  }

  /** No step starts until every derivation and decision is current, so that none rests on a stale wish. */
  private work(): boolean {
    const { graph, writer } = this;
    do {
      if (!graph.run()) return false;
      writer.offer(this.planner.gate.take());
      writer.dispatch();
    } while (!graph.isCurrent);
    return true;
  }

  private afterTurn(): void {
    if (this.checksItself) this.check();
    this.options.turnEnded?.();
    if (!this.isTidyingDue) return;
    this.isTidyingDue = false;
    this.planner.tidy();
    for (const runner of this.runners.values()) runner.tidy();
  }

  private tidyLater(): Cancel {
    return this.options.clock.after(TIDY_INTERVAL_MS, () => {
      this.isTidyingDue = true;
      this.cancelTidying = this.tidyLater();
      this.wake();
    });
  }

  private check(): void {
    const isWithWriter = (step: Step): boolean => this.writer.jobs.get(step.address)?.step === step;
    const faults = [
      ...planFaults(this.planner, isWithWriter),
      ...[...this.runners.values()].flatMap((runner) => [...deriveFaults(runner)]),
    ];
    // A deadline that has come meanwhile rightly changes a decision.
    if (faults.length > 0 && this.graph.isCurrent)
      throw new Error(`The engine contradicts itself: ${faults.slice(0, 5).join("; ")}`);
  }

  /** The problems of a controller's own records concern all its parents. */
  private totalsChanged(id: ParentId): void {
    const [controller = "", record] = id.controller.split("/");
    if (record === undefined) return this.options.parentChanged?.(id);
    const problems = [...this.planner.outcomes.totalsOf(id).problems.keys()];
    if (equal(problems, this.recordProblems.get(id.controller) ?? [])) return;
    this.recordProblems.set(id.controller, problems);
    this.runners.get(controller)?.allChanged();
  }

  private async parentIsGone({ controller, parent }: ParentId): Promise<boolean> {
    const kind = this.runners.get(controller)?.controller.for;
    if (!kind) return false;
    const cluster = this.options.cluster(kind.cluster);
    const name = parseNameKey(parent);
    const object = kind.selector && (await cluster.get(kind, name));
    return (object && !matchesSelector(kind.selector ?? {}, object.metadata.labels)) || cluster.isGone(kind, name);
  }
}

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
import type { PollerOptions } from "./inputs/index.js";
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

  constructor(private readonly options: EngineOptions) {
    const { identity, controllers, observer, clock, preview } = options;
    const { runners } = this;
    const track = (work: Promise<unknown>): void => preview?.track(work);
    const threw = (controller: string, error: unknown): void => observer.threw?.(controller, error);
    const wake = (): void => this.wake();
    const turns = (this.turns = new Turns(
      clock,
      () => this.work(),
      () => this.afterTurn(),
    ));
    const graph = (this.graph = new Graph(wake, () => turns.isOverdue));
    const deadlines = new Deadlines(clock, preview?.aheadMs);
    const followerHost = { fieldManager: identity.operator, observer, clock, backlog: () => turns.backlog() };
    const clusterNamed = (name: string): ClusterApi => new BorrowedFields(options.cluster(name), identity.operator);
    const cache = (this.cache = new Cache(clusterNamed, followerHost));
    const urls = (this.urls = new UrlPoller({ mode: options.urls, userAgent: identity.operator, clock, track }));
    const discovery = (this.discovery = new DiscoveryInput(options.cluster(""), observer));

    const terms = new Map<string, ControllerTerms>();
    const totalsChanged = (id: ParentId): void => this.totalsChanged(id);
    const planner = (this.planner = new Planner({
      ...options,
      graph,
      cache,
      deadlines,
      controllers: terms,
      evaluate: (self, derive) => evaluator.evaluate(self, derive, { footprint: new Footprint() }),
      threw,
      totalsChanged,
    }));
    const gate = (this.gate = planner.gate);
    const { sightings: outputs, reservations, holdsDeletions } = planner.tables;
    // An object that has yet to be written may be named in a Secret, as one from a file of manifests is.
    const isKnownName = cache.redactor.isName;
    cache.redactor.isName = (text) => isKnownName(text) || [...outputs.places()].some(({ name }) => name.name === text);
    const evaluator: Evaluator = new Evaluator(
      graph,
      {
        ...{ cache, outputs, deadlines, urls, discovery, holdsDeletions, preview },
        progress: planner,
        modules: new Modules(track),
        generated: new GeneratedValues(outputs, preview !== undefined),
        stateOf: (id, read, reader) => runners.get(id.controller)?.storedState(id, read, reader),
        sharedOf: (id, reader) => runners.get(id.controller)?.sharedOf(id, reader),
        attachmentOf: (id, key, read) => runners.get(id.controller)?.storedAttachment(id, key, read),
        reserved: ({ type }, reader) => reservations.ofType(type, reader),
        isRunning: (name) => runners.has(name),
        openMember: (cluster, names) => names.some((name) => runners.get(name)?.openMember(cluster)),
      },
      threw,
    );
    for (const controller of controllers) {
      const runner = new Runner(controller, {
        ...{ ...options, graph, cache, evaluator, outputs, planner, watches: planner },
        derived: (name) => observer.derived?.(name),
        changed: (id) => options.parentChanged?.(id),
      });
      runners.set(controller.name, runner);
      terms.set(controller.name, runner.declarations);
    }

    const writer = (this.writer = new Writer({
      ...{ gate, graph, clock, observer, wake, track },
      apiOf: (cluster) => cache.link(cluster).api,
      parentIsGone: (id) => this.parentIsGone(id),
    }));
    const isFromFiles = preview?.fromFiles ?? false;
    this.view = new EngineView({
      operator: identity.operator,
      isFromFiles,
      clock,
      graph,
      cache,
      runners,
      planner,
      writer,
    });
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

import { parseNameKey } from "../kube/objects.js";
import { kindsRead, savesState, type Controller } from "./api/controller.js";
import { ConfigMap } from "./api/core-kinds.js";
import { Cache } from "./cache/cache.js";
import type { ClusterApi } from "./cluster-api.js";
import { Clock } from "./derive/clock.js";
import { DiscoveryInput } from "./derive/discovery-input.js";
import { Inputs, type Assumptions, type World } from "./derive/inputs.js";
import type { Parent } from "./derive/parent.js";
import type { Connect } from "./derive/remote-clusters.js";
import { Runner } from "./derive/runner.js";
import { UrlPoller, type PollerOptions } from "./derive/url-poller.js";
import { Graph } from "./graph.js";
import type { Observer } from "./observer.js";
import type { Identity, Mark } from "./plan/mark.js";
import { Planner } from "./plan/planner.js";
import { Writer } from "./plan/writer.js";

export interface EngineOptions {
  identity: Identity;
  controllers: readonly Controller[];
  /** The operator's own cluster for "", and those named with `@`. */
  cluster(name: string): ClusterApi;
  connect: Connect;
  stateNamespace: string;
  orphanGraceMs: number;
  urls: PollerOptions["mode"];
  observer: Observer;
  mayWrite(): boolean;
  /** Called when something that a parent's status shows may have changed. */
  reportChanged?(parent: Parent): void;
  /** Told of work in progress, by a caller that wants to know when all is done. */
  track?(work: Promise<unknown>): void;
  /** Set for a simulation: time stands still, and nothing is batched or retried. */
  frozenAt?: number;
  assumptions?: Assumptions;
}

const TIDY_INTERVAL_MS = 5000;

/** Joins the cache, the derivations, the planner and the writer, and runs them in that order. */
export class Engine {
  readonly runners: readonly Runner[];
  readonly world: World;
  readonly writer: Writer;
  private readonly tidying: NodeJS.Timeout;
  private turn?: NodeJS.Immediate;
  private turning = false;
  private stopped = false;

  constructor(private readonly options: EngineOptions) {
    const { identity, observer, frozenAt } = options;
    const wake = (): void => this.wake();
    const track = (work: Promise<unknown>): void => options.track?.(work);
    const clock = new Clock(frozenAt);
    const cache = new Cache((name) => options.cluster(name), {
      fieldManager: identity.operator,
      lagging: new Set(),
      caughtUp: () => this.world.planner.knowledgeChanged(),
      observer,
    });
    const threw = (controller: string, error: unknown): void => observer.threw?.(controller, error);
    const planner = new Planner({
      identity,
      cache,
      wake,
      threw,
      instant: frozenAt !== undefined,
      now: () => clock.now(),
    });
    this.world = {
      cache,
      clock,
      planner,
      graph: new Graph(wake),
      urls: new UrlPoller({ mode: options.urls, userAgent: identity.operator, track }),
      discovery: new DiscoveryInput(options.cluster(""), observer),
      assumptions: options.assumptions,
      threw,
    };
    this.writer = new Writer({
      planner,
      observer,
      track,
      apiOf: (cluster) => cache.link(cluster).api,
      mayWrite: () => !this.stopped && options.mayWrite(),
      parentIsGone: (mark) => this.parentIsGone(mark),
    });
    const host = {
      ...options,
      inputs: new Inputs(this.world),
      watchOutputs: (controller: Controller) => this.watchOutputs(controller),
      reportChanged: (parent: Parent) => options.reportChanged?.(parent),
    };
    this.runners = options.controllers.map((controller) => new Runner(controller, host));
    this.tidying = setInterval(() => this.tidy(), TIDY_INTERVAL_MS).unref();
  }

  /** Asks for a turn. Changes that arrive together are handled together. */
  wake(): void {
    if (!this.turning && !this.stopped) this.turn ??= setImmediate(() => this.settle());
  }

  /** Call when this process may write again: a standby drops the steps that it cannot take. */
  resume(): void {
    const { planner } = this.world;
    for (const target of planner.targets.byAddress.values()) planner.review(target);
    this.wake();
  }

  /** Derives and plans until nothing is stale, then starts what writes it can. */
  settle(): void {
    const { graph, planner } = this.world;
    clearImmediate(this.turn);
    this.turn = undefined;
    if (this.stopped) return;
    this.turning = true;
    planner.targets.inherit();
    do {
      graph.settle();
      planner.settle();
      if (graph.settled && planner.settled) this.writer.dispatch();
    } while (!graph.settled || !planner.settled);
    this.turning = false;
  }

  stop(): void {
    this.stopped = true;
    clearInterval(this.tidying);
    this.world.urls.stop();
    this.world.discovery.stop();
    this.world.cache.stop();
  }

  private tidy(): void {
    this.settle();
    for (const runner of this.runners) runner.tidy();
  }

  private watchOutputs(controller: Controller): void {
    const { writes = [] } = controller;
    const { planner } = this.world;
    const { controllers, stateNamespace } = this.options;
    const readInFull = new Set(controllers.flatMap(kindsRead).flatMap((k) => (k.cache === "named" ? [] : k.view)));
    const written = new Set(controllers.flatMap((controller) => controller.writes ?? []).map(({ type }) => type));
    for (const kind of savesState(controller) ? [...writes, ConfigMap] : writes) {
      if (planner.targets.watched.has(kind.type)) continue;
      if (kind.fields || kind.project) throw new Error(`${kind.kind} is written, so all its fields must be cached`);
      const namespace = written.has(kind.type) ? undefined : stateNamespace;
      planner.watch(kind, { complete: readInFull.has(kind.view), namespace });
    }
  }

  private async parentIsGone(mark: Mark): Promise<boolean> {
    const kind = this.runners.find(({ name }) => name === mark.controller)?.controller.for;
    return kind !== undefined && this.options.cluster(kind.cluster).isGone(kind, parseNameKey(mark.parent));
  }
}

import { setMaxListeners } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { backoffMs, pause } from "../../kube/backoff.js";
import { Client } from "../../kube/client.js";
import { ConnectionError, hasCode, messageOf, UserError } from "../../kube/errors.js";
import { inlineConnection, type Connection } from "../../kube/kubeconfig.js";
import type { WatchTimings } from "../../kube/list-watch.js";
import type { Controller } from "../api/controller.js";
import { describeRef, refTo } from "../api/problem.js";
import { Engine } from "../engine.js";
import { LiveCluster } from "../live-cluster.js";
import { combineObservers, type Observer } from "../observer.js";
import type { Identity } from "../plan/mark.js";
import { EventRecorder } from "../report/events.js";
import { StatusWriter } from "../report/status-writer.js";
import { probe, serve, type Route } from "./endpoints.js";
import { livenessFaults, readinessFaults } from "./health.js";
import { currentHolder, LeaderElector, leaseName, LEASES } from "./leader.js";
import { loggingObserver, type Logger } from "./logging.js";
import { Metrics } from "./metrics.js";

export interface OperatorOptions {
  identity: Identity;
  controllers: readonly Controller[];
  connection: Connection;
  /** Clusters named with `@`. One that is not here is the operator's own. */
  clusters?: Readonly<Record<string, Connection>>;
  /** Holds the Lease and saved state. Default: `default`. */
  namespace?: string;
  leaderElect?: boolean;
  /** The flags that decide what is derived, to be published on the Lease. */
  settings?: Readonly<Record<string, string>>;
  orphanGraceMs?: number;
  /** Default: `0`, which turns either off. */
  metricsAddress?: string;
  probeAddress?: string;
  log: Logger;
  pingMs?: number;
  watchTimings?: WatchTimings;
  observer?: Observer;
}

const DRAIN_MS = 5000;
const DEFAULTS = { namespace: "default", orphanGraceMs: 60_000, metricsAddress: "0", probeAddress: "0" };

/** The engine on a real cluster, with status, Events, leader election, probes and metrics around it. */
export class Operator {
  readonly engine: Engine;
  readonly ports: { metrics?: number; probes?: number } = {};
  private readonly options: OperatorOptions & typeof DEFAULTS;
  private readonly observer: Observer;
  private readonly running = new AbortController();
  private readonly clients: Client[] = [];
  private readonly servers: Server[] = [];
  private readonly client: Client;
  private readonly statuses: StatusWriter;
  private readonly metrics?: Metrics;
  private readonly elector?: LeaderElector;
  private electing?: Promise<void>;
  private cleared = false;

  constructor(given: OperatorOptions) {
    const options = (this.options = { ...DEFAULTS, ...given });
    const { identity, controllers, log } = options;
    const { signal } = this.running;
    setMaxListeners(0, signal);
    if (options.metricsAddress !== "0") {
      const sources = { engine: () => this.engine, isLeader: () => this.mayWrite(), lease: leaseName(identity) };
      this.metrics = new Metrics(identity.operator, controllers, sources);
    }
    this.observer = combineObservers(loggingObserver(log), this.metrics?.observer ?? {}, options.observer ?? {});
    const guard = (): void => {
      if (!this.mayWrite()) throw new Error("this replica is not the leader");
    };
    this.client = this.connect(options.connection);
    const named = Object.entries(options.clusters ?? {}).map(([name, to]) => [name, this.connect(to)] as const);
    this.clients.push(this.client, ...named.map(([, client]) => client));
    const clients = new Map(named);

    this.statuses = new StatusWriter({
      client: this.client,
      events: new EventRecorder(this.client, signal, guard, (e) =>
        log.debug(`Cannot record an Event: ${messageOf(e)}`),
      ),
      guard,
      mayWrite: () => this.mayWrite(),
      settle: () => this.engine.settle(),
      failed: ({ object }, error) =>
        log.warn({ parent: describeRef(refTo(object)) }, `Cannot write status: ${messageOf(error)}`),
      noticed: (parent, { object, reason, message, remedy }) => {
        const subjects = { parent: describeRef(refTo(parent.object)), object: object && describeRef(object) };
        log.warn({ ...subjects, reason, remedy }, message);
      },
    });
    this.engine = new Engine({
      identity,
      controllers,
      cluster: (name) => new LiveCluster(clients.get(name) ?? this.client, guard, options.watchTimings),
      connect: (kubeconfig, origin) =>
        new LiveCluster(this.connect(inlineConnection(kubeconfig, origin)), guard, options.watchTimings),
      stateNamespace: options.namespace,
      orphanGraceMs: options.orphanGraceMs,
      urls: "poll",
      observer: this.observer,
      mayWrite: () => this.mayWrite(),
      reportChanged: (parent) => this.statuses.schedule(parent),
    });
    if (options.leaderElect) {
      this.elector = new LeaderElector(this.client, identity, options.namespace, options.settings ?? {}, {
        changed: (isLeader) => {
          log.info(isLeader ? "Leading" : "Lost the Lease; standing by");
          this.resume();
        },
        failed: (error) => log.error(`Cannot use the Lease: ${messageOf(error)}`),
      });
    }
  }

  /** Resolves once the operator writes or stands by. If this throws, call `stop`. */
  async start(): Promise<void> {
    const { metricsAddress, probeAddress, controllers, identity, namespace, log } = this.options;
    const { metrics, elector } = this;
    if (metrics) {
      const { registry } = metrics;
      const route: Route = async () => ({
        status: 200,
        body: await registry.metrics(),
        contentType: registry.contentType,
      });
      this.ports.metrics = await this.listen(metricsAddress, "--metrics-bind-address", { "/metrics": route });
    }
    if (probeAddress !== "0") {
      const leaseFaults = (): string[] => (elector?.error ? [`cannot use the Lease: ${messageOf(elector.error)}`] : []);
      this.ports.probes = await this.listen(probeAddress, "--health-probe-bind-address", {
        "/healthz": probe(() => livenessFaults(this.engine)),
        "/readyz": probe(() => [...readinessFaults(this.engine), ...leaseFaults()]),
      });
    }
    const names = controllers.map(({ name }) => name);
    log.info({ controllers: names, instance: identity.instance, namespace, ports: this.ports }, "Starting");
    if (elector) this.electing = elector.run(this.running.signal);
    else await this.refuseIfLeaseIsHeld();
    this.cleared = true;
    this.resume();
  }

  /** Lets the writes under way finish, then hands the Lease on. */
  async stop(): Promise<void> {
    this.running.abort();
    this.engine.writer.halted = true;
    for (const deadline = Date.now() + DRAIN_MS; this.engine.writer.active.size > 0 && Date.now() < deadline;) {
      await pause(10);
    }
    this.engine.stop();
    await this.electing;
    // A write that is still out could land after the next leader's, so then the Lease must run out by itself.
    if (this.engine.writer.active.size === 0) await this.elector?.release().catch(() => undefined);
    for (const server of this.servers) server.close().closeAllConnections();
    for (const client of this.clients) client.close();
  }

  /** Whether everything is loaded, written and reported. */
  get idle(): boolean {
    const { runners, writer, world } = this.engine;
    this.engine.settle();
    const loading = world.cache.followers().some(({ unknown }) => unknown && !unknown.problem);
    const parents = runners.flatMap((runner) => [...runner.parents.values()]);
    const working = writer.active.size + writer.queued.size > 0;
    const waiting = parents.some(({ tally }) => tally.loading > 0 || (tally.pending > 0 && tally.problems.size === 0));
    return !loading && !working && !waiting && this.statuses.idle;
  }

  /** A change may be on its way to us between two steps, so the operator must be found idle several times running. */
  async untilIdle(signal?: AbortSignal): Promise<void> {
    for (let streak = 0; streak < 5 && !signal?.aborted; await pause(100, signal)) streak = this.idle ? streak + 1 : 0;
  }

  private mayWrite(): boolean {
    return this.cleared && !this.running.signal.aborted && (this.elector?.isLeader ?? true);
  }

  private resume(): void {
    this.engine.resume();
    this.statuses.pump();
  }

  private connect(connection: Connection): Client {
    const { identity, pingMs } = this.options;
    const onResponse = (method: string, code: string, host: string): void =>
      this.observer.requested?.(method, code, host);
    return new Client(connection, { userAgent: identity.operator, pingMs, onResponse });
  }

  private async listen(address: string, flag: string, routes: Record<string, Route>): Promise<number> {
    const server = await serve(address, flag, routes);
    this.servers.push(server);
    return (server.address() as AddressInfo).port;
  }

  private async refuseIfLeaseIsHeld(): Promise<void> {
    const { identity, namespace, log } = this.options;
    const { signal } = this.running;
    const name = leaseName(identity);
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        const holder = currentHolder(await this.client.get(LEASES, { namespace, name }, { signal }));
        if (!holder) return;
        throw new UserError(
          `Another replica (${holder}) holds the Lease ${namespace}/${name}. Stop it, or pass --leader-elect to stand by.`,
        );
      } catch (error) {
        if (hasCode(error, 401)) throw new UserError("The API server refused the credentials. Check the kubeconfig.");
        if (hasCode(error, 403))
          throw new UserError(`${error.message}. Grant that, so that two replicas never write at once.`);
        if (!(error instanceof ConnectionError) && !hasCode(error, 429, 500, 502, 503, 504)) throw error;
        if (failures === 1 && !signal.aborted) log.error(`Waiting for the API server: ${messageOf(error)}`);
        await pause(backoffMs(failures, 200, 5000), signal);
      }
    }
  }
}

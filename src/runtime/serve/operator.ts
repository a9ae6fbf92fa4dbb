import { setMaxListeners } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { backoffMs } from "../../kube/backoff.js";
import { Client } from "../../kube/client.js";
import { ConnectionError, hasCode, messageOf, UserError } from "../../kube/errors.js";
import { inlineConnection, type Connection } from "../../kube/kubeconfig.js";
import type { WatchTimings } from "../../kube/list-watch.js";
import { systemClock, type Clock } from "../../kube/time.js";
import type { Controller } from "../api/controller.js";
import { DEFAULT_BRAKE, type BrakeSettings } from "../api/holds.js";
import { currentHolder, leaseName, LEASES } from "../api/lease.js";
import type { Identity } from "../api/mark.js";
import { describeRef } from "../api/problem.js";
import { LiveCluster } from "../clusters/index.js";
import { Engine } from "../engine.js";
import { combineObservers, type Observer } from "../observer.js";
import { redactorOf } from "../redaction/index.js";
import type { ParentView, View } from "../view.js";
import { EventRecorder, ParentStatuses, StatusEvents } from "../write/index.js";
import { ownAccount } from "./account.js";
import { announceWrite, StuckDeletionEvents } from "./announcements.js";
import { LeaderElector } from "./election.js";
import { probe, serve, type Route } from "./endpoints.js";
import { livenessFaults, readinessFaults } from "./health.js";
import { loggingObserver, redactingLog, type Log, type Logger } from "./logging.js";
import { Metrics } from "./metrics.js";

export interface OperatorOptions {
  identity: Identity;
  controllers: readonly Controller[];
  connection: Connection;
  /** Clusters named with `@`. One that is not here is the operator's own. */
  clusters?: Readonly<Record<string, Connection>>;
  /** Holds the Lease and saved state. Default: `default`. */
  namespace?: string;
  /** The only ones of its own cluster in which Secrets are read or written. Default: all. */
  secretNamespaces?: readonly string[];
  leaderElect?: boolean;
  /** The flags that decide what is derived, to be published on the Lease. */
  settings?: Readonly<Record<string, string>>;
  orphanGraceMs?: number;
  /** Default: on. */
  brake?: BrakeSettings;
  /** Default: `0`, which turns either off. */
  metricsAddress?: string;
  probeAddress?: string;
  log: Logger;
  pingMs?: number;
  watchTimings?: WatchTimings;
  observer?: Observer;
  clock?: Clock;
}

const DRAIN_MS = 5000;
const DEFAULTS = {
  namespace: "default",
  orphanGraceMs: 60_000,
  metricsAddress: "0",
  probeAddress: "0",
  clock: systemClock,
  brake: DEFAULT_BRAKE,
};

/** The engine on a real cluster, with status, Events, leader election, probes and metrics around it. */
export class Operator {
  readonly view: View;
  readonly ports: { metrics?: number; probes?: number } = {};
  private readonly options: OperatorOptions & typeof DEFAULTS;
  private readonly engine: Engine;
  private readonly observer: Observer;
  private readonly log: Log;
  private readonly running = new AbortController();
  private readonly clients: Client[] = [];
  private readonly servers: Server[] = [];
  private readonly client: Client;
  private readonly events: EventRecorder;
  private readonly statuses: ParentStatuses;
  private readonly metrics?: Metrics;
  private readonly elector?: LeaderElector;
  private electing?: Promise<void>;
  private cleared = false;

  constructor(given: OperatorOptions) {
    this.options = { ...DEFAULTS, ...given };
    this.log = redactingLog(given.log, () => redactorOf(this.observer));
    const { options, log } = this;
    const { identity, controllers, clock } = options;
    const { signal } = this.running;
    setMaxListeners(0, signal);
    if (options.metricsAddress !== "0") {
      const sources = { view: () => this.view, isLeader: () => this.mayWrite(), lease: leaseName(identity) };
      this.metrics = new Metrics(identity.operator, controllers, sources);
    }
    const eventFailed = (error: unknown): void => log.debug(`Cannot record an Event: ${messageOf(error)}`);
    const announcer: Observer = {
      wrote: (_, step) => void announceWrite(step, this.view, this.events, this.client).catch(eventFailed),
    };
    this.observer = combineObservers(
      loggingObserver(log, options.log),
      announcer,
      this.metrics?.observer ?? {},
      options.observer ?? {},
    );
    const guard = (): void => this.engine.gate.guard();
    this.client = this.connect(options.connection);
    const named = Object.entries(options.clusters ?? {}).map(([name, to]) => [name, this.connect(to)] as const);
    this.clients.push(this.client, ...named.map(([, client]) => client));
    const clients = new Map(named);

    const reach = (client: Client): LiveCluster =>
      new LiveCluster(
        client,
        guard,
        options.watchTimings,
        clock,
        client === this.client ? options.secretNamespaces : undefined,
      );
    this.engine = new Engine({
      identity,
      controllers,
      clock,
      brake: options.brake,
      mayWrite: () => this.mayWrite(),
      cluster: (name) => reach(clients.get(name) ?? this.client),
      connect: (kubeconfig, origin) => reach(this.connect(inlineConnection(kubeconfig, origin))),
      stateNamespace: options.namespace,
      orphanGraceMs: options.orphanGraceMs,
      urls: "poll",
      observer: this.observer,
      parentChanged: (id) => this.statuses.schedule(id),
      turnEnded: () => {
        this.statuses.review();
        if (this.mayWrite()) stuckDeletions.announce(this.view.stuckDeletions(), clock.now());
      },
    });
    this.view = this.engine.view;
    this.events = new EventRecorder(this.client, clock, signal, guard, eventFailed);
    const stuckDeletions = new StuckDeletionEvents(this.events, log);
    const statusEvents = new StatusEvents(this.events, (parent, { object, reason, message, remedy }) => {
      const subjects = { parent: describeRef(parent), object: object && describeRef(object) };
      log.warn({ ...subjects, reason, remedy }, message);
    });
    this.statuses = new ParentStatuses({
      fieldManager: identity.operator,
      events: statusEvents,
      observer: this.observer,
      clock,
      gate: this.engine.gate,
      view: this.view,
      wake: () => this.engine.wake(),
      learn: (kind, object) => this.engine.learn(kind, object),
    });
    if (options.leaderElect) {
      this.elector = new LeaderElector(this.client, clock, identity, options.namespace, options.settings ?? {}, {
        changed: (isLeader) => {
          log.info(isLeader ? "Leading" : "Lost the Lease; standing by");
          this.engine.wake();
        },
        failed: (error) => log.error(`Cannot use the Lease: ${messageOf(error)}`),
      });
    }
  }

  /** Resolves once the operator writes or stands by. If this throws, call `stop`. */
  async start(): Promise<void> {
    const { metricsAddress, probeAddress, controllers, identity, namespace } = this.options;
    const { metrics, elector, log } = this;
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
        "/healthz": probe(() => livenessFaults(this.view)),
        "/readyz": probe(() => [...readinessFaults(this.view), ...leaseFaults()]),
      });
    }
    const names = controllers.map(({ name }) => name);
    log.info({ controllers: names, instance: identity.instance, namespace, ports: this.ports }, "Starting");
    if (elector) {
      this.electing = elector.run(this.running.signal);
      void ownAccount(this.client, this.options.clock, this.running.signal).then(
        (account) => (elector.account = account),
      );
    } else await this.refuseIfLeaseIsHeld();
    this.cleared = true;
    this.engine.wake();
  }

  /** Lets the writes under way finish, then hands the Lease on. */
  async stop(): Promise<void> {
    this.running.abort();
    const drained = new AbortController();
    void this.engine.halt().then(() => drained.abort());
    await this.options.clock.sleep(DRAIN_MS, drained.signal);
    this.engine.stop();
    await this.electing;
    // A write that is still out could land after the next leader's, so then the Lease must run out by itself.
    if (drained.signal.aborted) await this.elector?.release().catch(() => undefined);
    for (const server of this.servers) server.close().closeAllConnections();
    for (const client of this.clients) client.close();
  }

  /** Whether everything is loaded, written and reported. */
  get idle(): boolean {
    const { view } = this;
    const isWaiting = ({ totals }: ParentView): boolean =>
      totals.loading > 0 || (totals.pending > 0 && totals.problems === 0);
    return (
      view.isCurrent() &&
      view.steps().length === 0 &&
      this.statuses.idle &&
      !view.watches().some(({ state }) => state === "loading") &&
      !view.controllers().some((running) => running.parents().some(isWaiting))
    );
  }

  /** A change may be on its way to us between two steps, so the operator must be found idle several times running. */
  async untilIdle(signal?: AbortSignal): Promise<void> {
    for (let streak = 0; streak < 5 && !signal?.aborted; await this.options.clock.sleep(100, signal))
      streak = this.idle ? streak + 1 : 0;
  }

  private mayWrite(): boolean {
    return this.cleared && !this.running.signal.aborted && (this.elector?.isLeader ?? true);
  }

  private connect(connection: Connection): Client {
    const { identity, pingMs } = this.options;
    const { token, password, "client-key-data": key } = connection.user;
    redactorOf(this.observer).learnValues(connection, [token, password, key]);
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
    const { identity, namespace, clock } = this.options;
    const { signal } = this.running;
    const name = leaseName(identity);
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        const holder = currentHolder(await this.client.get(LEASES, { namespace, name }, { signal }), clock.now());
        if (!holder) return;
        throw new UserError(
          `Another replica (${holder}) holds the Lease ${namespace}/${name}. Stop it, or pass --leader-elect to stand by.`,
        );
      } catch (error) {
        if (hasCode(error, 401)) throw new UserError("The API server refused the credentials. Check the kubeconfig.");
        if (hasCode(error, 403))
          throw new UserError(`${error.message}. Grant that, so that two replicas never write at once.`);
        if (!(error instanceof ConnectionError) && !hasCode(error, 429, 500, 502, 503, 504)) throw error;
        if (failures === 1 && !signal.aborted) this.log.error(`Waiting for the API server: ${messageOf(error)}`);
        await clock.sleep(backoffMs(failures, 200, 5000), signal);
      }
    }
  }
}

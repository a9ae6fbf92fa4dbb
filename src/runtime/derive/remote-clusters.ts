import * as z from "zod";
import { messageOf } from "../../kube/errors.js";
import { compareText } from "../../kube/objects.js";
import type { KubeconfigSecret } from "../api/controller.js";
import { Secret, textAt } from "../api/core-kinds.js";
import { defineKind, isRemote, type Kind } from "../api/kind.js";
import { describeRef, refTo, type Problem } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import type { ClusterApi } from "../cluster-api.js";
import { Computation, LOADING, Source, Stage, Unknown } from "../graph.js";
import type { Owner } from "../plan/claim.js";
import type { Target } from "../plan/target.js";
import { ensure, equal } from "../values.js";
import type { Runner } from "./runner.js";
import { SavedState } from "./saved-state.js";

/** Opens a connection from the text of a kubeconfig. `origin` names it in errors. */
export type Connect = (kubeconfig: string, origin: string) => ClusterApi;

const resource = z.object({
  group: z.string(),
  version: z.string(),
  kind: z.string(),
  plural: z.string(),
  namespaced: z.boolean(),
});
const secretSchema = z.object({
  cluster: z.string().optional(),
  namespace: z.string(),
  name: z.string(),
  key: z.string(),
  keep: z.boolean().optional(),
});
const ledgerSchema = z.object({
  clusters: z.array(z.object({ name: z.string(), secret: secretSchema.optional(), kinds: z.array(resource) })),
});
type Ledger = z.infer<typeof ledgerSchema>;

interface Remote {
  kinds: Map<string, Kind>;
  secret?: KubeconfigSecret;
  /** The kubeconfig in use, or why there is none. */
  access?: string | Problem;
  /** The controller no longer knows the cluster and its Secret is gone, so nothing there can ever be pruned. */
  deregistered?: boolean;
  isNamed?: boolean;
  connector: Computation;
}

const unusable = (message: string): Problem => ({
  severity: "Error",
  reason: "ClusterUnreachable",
  message,
  remedy: "Give the cluster a Secret that holds a working kubeconfig. Nothing there is changed meanwhile.",
});

/**
 * The other clusters that a controller writes to. A ledger records each cluster and kind before the first write there,
 * so that objects are found and pruned after a restart, when no parent names that cluster any more.
 */
export class RemoteClusters {
  private readonly remotes = new Map<string, Remote>();
  private readonly ledger: SavedState<Ledger>;
  private readonly bookkeeper: Computation;
  private saved = new Set<string>();
  private unread?: Unknown = LOADING;
  private readonly becameRead = new Source();
  /** Why the ledger cannot be saved. */
  private problem?: Problem;
  /** The problems that concerned every parent at the last tidying. They also change when wishes do. */
  private lastCommon: Problem[] = [];

  constructor(
    private readonly runner: Runner,
    private readonly connect: Connect,
  ) {
    const owner: Owner = {
      // No controller has this name, so nothing ever prunes the ledger.
      controller: `${runner.name}/clusters`,
      parent: "",
      object: { apiVersion: "", kind: "", metadata: { name: "" } },
      deletion: "Keep",
      goesOnWithoutState: true,
      record: (_, outcome) => this.report(typeof outcome === "object" ? outcome : undefined),
    };
    this.ledger = new SavedState(runner.planner, owner, ledgerSchema, runner.stateNamespace);
    this.bookkeeper = new Computation(runner.inputs.world.graph, Stage.Item, (self) => this.keepBooks(self));
    this.bookkeeper.invalidate();
  }

  /** Throws until the ledger is read: before that, nothing in another cluster can be kept by name. */
  require(reader: Computation): void {
    reader.track(this.becameRead);
    if (this.unread) throw this.unread;
  }

  reach(kind: Kind): void {
    const remote = ensure(this.remotes, kind.cluster, () => this.open(kind.cluster));
    if (remote.kinds.get(kind.type)?.view === kind.view) return;
    remote.kinds.set(kind.type, kind);
    const feed = this.runner.planner.watch(kind);
    feed.stateListeners.add(() => this.reportToAll());
    this.bookkeeper.invalidate();
  }

  /** Whether a write here must wait for the ledger. */
  blocks({ kind }: Target): boolean {
    return isRemote(kind.cluster) && !this.saved.has(kind.type) && !this.problem && !this.ledger.damage;
  }

  keeps(cluster: string): boolean {
    return this.remotes.get(cluster)?.secret?.keep === true;
  }

  /**
   * What keeps us from pruning in a cluster. Parents that want objects there learn of it from those, so it concerns
   * the parents that left objects there, and every parent if none would tell of it otherwise.
   */
  problems(parent?: string): Problem[] {
    const unseen = [...this.remotes.values()].flatMap(({ kinds, secret }) => {
      const watched = [...kinds.keys()].flatMap((type) => this.runner.planner.targets.watched.get(type) ?? []);
      const blind = watched.filter(({ feed }) => feed.unknown?.problem && !feed.absent);
      const any = (test: (target: Target) => boolean): boolean => blind.some(({ targets }) => some(targets, test));
      const problem = blind[0]?.feed.unknown?.problem;
      const isLeftByParent = (target: Target): boolean =>
        target.mark !== undefined && target.mark.parent === parent && mayNeedPruning(target);
      const concerns = problem && !secret?.keep && (!any(({ claims }) => claims.size > 0) || any(isLeftByParent));
      return concerns ? [{ ...problem, severity: "Warning" as const }] : [];
    });
    return [this.problem ?? [], this.ledger.damage ?? [], unseen].flat();
  }

  /** Stops watching where nothing of ours is left or wanted, or can be reached ever again. */
  tidy(): void {
    const { targets } = this.runner.planner;
    if (this.unread) return;
    const common = this.problems();
    if (!equal(common, this.lastCommon)) this.reportToAll();
    this.lastCommon = common;
    for (const [cluster, remote] of this.remotes) {
      for (const type of remote.kinds.keys()) {
        const watched = targets.watched.get(type);
        if (!watched || some(watched.targets, isInUse)) continue;
        const isUnseen = watched.feed.unknown && !watched.feed.absent;
        const isGivenUp = remote.deregistered || (remote.secret?.keep && !remote.isNamed);
        if (!isGivenUp && (isUnseen || some(watched.targets, mayNeedPruning))) continue;
        if (isUnseen) this.reportToAll();
        targets.unwatch(type);
        remote.kinds.delete(type);
        this.bookkeeper.invalidate();
      }
      if (remote.kinds.size > 0) continue;
      remote.connector.dispose();
      this.remotes.delete(cluster);
      this.runner.inputs.world.cache.reconnect(cluster, {});
    }
  }

  private report(problem: Problem | undefined): void {
    if (problem === this.problem) return;
    this.problem = problem;
    this.reportToAll();
    for (const { kinds } of this.remotes.values()) this.reviewAll(kinds.keys());
  }

  private reviewAll(types: Iterable<string>): void {
    const { planner } = this.runner;
    for (const type of types)
      for (const target of planner.targets.watched.get(type)?.targets ?? []) planner.review(target);
  }

  private reportToAll(): void {
    for (const parent of this.runner.parents.values()) this.runner.reportChanged(parent);
  }

  private keepBooks(self: Computation): boolean {
    const { damage } = this.ledger;
    const { value: ledger, unknown } = this.runner.inputs.evaluate(self, (read) => this.ledger.read(read));
    if (damage !== this.ledger.damage) this.reportToAll();
    if (unknown !== this.unread) this.becameRead.changed();
    this.unread = unknown;
    if (unknown) {
      this.ledger.suspend();
      return false;
    }
    const recorded = (ledger?.clusters ?? []).flatMap(({ name, secret, kinds }) =>
      kinds.map((kind) => ({ secret, kind: defineKind({ ...kind, cluster: name }) })),
    );
    for (const { kind, secret } of recorded) {
      // What was never seen in the ledger is new to us. What was, and is not followed, has been tidied away.
      if (this.saved.has(kind.type)) continue;
      if (!this.remotes.get(kind.cluster)?.kinds.has(kind.type)) this.reach(kind);
      const remote = this.remotes.get(kind.cluster);
      if (remote && !remote.secret && secret) {
        remote.secret = secret;
        remote.connector.invalidate();
      }
    }
    const formerly = this.saved;
    this.saved = new Set(recorded.map(({ kind }) => kind.type));
    this.reviewAll([...this.saved].filter((type) => !formerly.has(type)));
    if (ledger || this.remotes.size > 0) this.ledger.save(this.entries());
    return true;
  }

  private entries(): Ledger {
    const clusters = [...this.remotes].map(([name, { secret, kinds }]) => ({
      name,
      secret,
      kinds: [...kinds].sort(([a], [b]) => compareText(a, b)).map(([, kind]) => resource.parse(kind)),
    }));
    return { clusters: clusters.sort((a, b) => compareText(a.name, b.name)) };
  }

  private open(cluster: string): Remote {
    const { inputs } = this.runner;
    const connector = new Computation(inputs.world.graph, Stage.Parent, (self) => {
      const { value, unknown } = inputs.evaluate(self, (read) => this.kubeconfigOf(cluster, remote, read));
      const access = value?.text ?? unknown?.problem;
      if (access === undefined || equal(access, remote.access)) return !unknown;
      remote.access = access;
      try {
        const link = value ? { api: this.connect(value.text, value.origin) } : { problem: unknown.problem };
        inputs.world.cache.reconnect(cluster, link);
      } catch (error) {
        inputs.world.cache.reconnect(cluster, { problem: unusable(`Cluster ${cluster}: ${messageOf(error)}`) });
      }
      return !unknown;
    });
    const remote: Remote = { kinds: new Map(), connector };
    connector.invalidate();
    return remote;
  }

  private kubeconfigOf(cluster: string, remote: Remote, read: Reader): { text: string; origin: string } {
    remote.deregistered = false;
    const named = this.runner.controller.connect?.(cluster, read);
    const secret = named ? secretSchema.parse(named) : remote.secret;
    remote.isNamed = named !== undefined;
    remote.deregistered = !secret;
    if (!secret) throw new Unknown(unusable(`Cluster ${cluster} names no kubeconfig Secret`));
    if (!equal(secret, remote.secret)) this.bookkeeper.invalidate();
    if (secret.keep !== remote.secret?.keep) this.reviewAll(remote.kinds.keys());
    remote.secret = secret;
    const kind = defineKind<Secret>({ ...Secret, cluster: secret.cluster });
    const origin = describeRef(refTo(kind, secret));
    const object = read.get(kind, secret);
    remote.deregistered = !named && !object;
    const text = object ? textAt(object, secret.key) : read.assume(origin);
    if (!text) throw new Unknown(unusable(`Cluster ${cluster}: ${origin} is missing, or has no key ${secret.key}`));
    return { text, origin };
  }
}

const isInUse = ({ claims, busy, holds, awaited, source }: Target): boolean =>
  claims.size + holds + awaited > 0 || busy || source !== undefined;

/** An object that is never to be deleted needs no record. */
const mayNeedPruning = ({ mark }: Target): boolean => mark?.deletion !== "Never";

function some(targets: Iterable<Target>, test: (target: Target) => boolean): boolean {
  for (const target of targets) if (test(target)) return true;
  return false;
}

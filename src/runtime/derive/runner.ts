import type { KubeObject } from "../../kube/objects.js";
import { kindsRead, type Controller } from "../api/controller.js";
import type { Kind } from "../api/kind.js";
import type { Problem } from "../api/problem.js";
import type { Feed } from "../cache/feed.js";
import type { Change } from "../cache/store.js";
import type { Computation } from "../graph.js";
import type { Observer } from "../observer.js";
import type { Owner } from "../plan/claim.js";
import type { Fate } from "../plan/verdict.js";
import { INSTANCE, ownerKey, type Mark } from "../plan/mark.js";
import type { Authority, Planner } from "../plan/planner.js";
import type { Target } from "../plan/target.js";
import { equal } from "../values.js";
import type { Inputs } from "./inputs.js";
import { deletionPolicyOf, Parent } from "./parent.js";
import { RemoteClusters, type Connect } from "./remote-clusters.js";

export interface RunnerHost {
  inputs: Inputs;
  observer: Observer;
  stateNamespace: string;
  orphanGraceMs: number;
  connect: Connect;
  /** Starts the watches on what this controller writes. */
  watchOutputs(controller: Controller): void;
  reportChanged(parent: Parent): void;
}

/** How a parent that is gone went. */
interface Departure {
  at: number;
  /** Unless the deletion was seen, its outputs wait until then. */
  sweepAt?: number;
  deletion?: "Delete" | "Keep";
}

/** A write that was under way when its parent went can land this much later, and must still find how it went. */
const LATE_WRITE_MS = 5 * 60_000;

/** One running controller: its parents, and its word on the objects that bear its mark. */
export class Runner implements Authority {
  readonly name: string;
  readonly inputs: Inputs;
  readonly planner: Planner;
  readonly observer: Observer;
  readonly stateNamespace: string;
  readonly writes: readonly Kind[];
  readonly declaredWrites: ReadonlySet<string>;
  readonly declaredKinds: ReadonlySet<string>;
  /** Undefined if any kind may be read. */
  readonly declaredReads?: ReadonlySet<string>;
  readonly parents = new Map<string, Parent>();
  readonly feed: Feed;
  private readonly departures = new Map<string, Departure>();
  /** The parents that are labelled for another instance, and its name. */
  readonly ceded = new Map<string, string>();
  /** By parent. */
  private readonly unknownItems = new Map<string, readonly string[]>();
  private remote?: RemoteClusters;
  private started = false;
  private vagueDerivations = 0;

  constructor(
    readonly controller: Controller,
    private readonly host: RunnerHost,
  ) {
    this.name = controller.name;
    this.inputs = host.inputs;
    this.planner = host.inputs.world.planner;
    this.observer = host.observer;
    this.stateNamespace = host.stateNamespace;
    this.writes = controller.writes ?? [];
    this.declaredWrites = new Set(this.writes.map(({ type }) => type));
    this.declaredKinds = new Set([...kindsRead(controller), ...this.writes].map(({ type }) => type));
    this.declaredReads = controller.readsAnyKind ? undefined : this.declaredKinds;
    this.planner.authorities.set(this.name, this);

    this.feed = this.inputs.world.cache.feed(controller.for);
    this.feed.pin();
    this.feed.store.listeners.add((change) => this.observe(change));
    this.feed.stateListeners.add(() => this.availabilityChanged());
  }

  get allKnown(): boolean {
    return this.vagueDerivations === 0 && !this.feed.unknown;
  }

  /** Counts the derivations that cannot list what they want. */
  noteVague(change: number): void {
    this.vagueDerivations += change;
    if (change < 0 && this.vagueDerivations === 0) this.planner.knowledgeChanged();
  }

  noteUnknownItems(parent: string, prefixes: readonly string[] = []): void {
    if (equal(prefixes, this.unknownItems.get(parent) ?? [])) return;
    if (prefixes.length > 0) this.unknownItems.set(parent, prefixes);
    else this.unknownItems.delete(parent);
    this.reviewAllOwned();
  }

  reportChanged(parent: Parent): void {
    this.host.reportChanged(parent);
  }

  ownerOf(mark: Mark): Owner | undefined {
    return this.parents.get(mark.parent);
  }

  deletionOf(mark: Mark): "Delete" | "Keep" | undefined {
    return (this.parents.get(mark.parent) ?? this.departures.get(mark.parent))?.deletion;
  }

  fateOf(mark: Mark): Fate {
    if (this.feed.unknown) return { is: this.feed.unknown.problem ? "kept" : "loading" };
    const heir = this.ceded.get(mark.parent);
    if (heir !== undefined) return { is: "ceded", to: heir };
    for (const [parent, prefixes] of this.unknownItems) {
      const mayWantIt = mark.shared || parent === mark.parent;
      if (mayWantIt && prefixes.some((prefix) => mark.item?.startsWith(prefix))) return { is: "kept" };
    }
    const parent = this.parents.get(mark.parent);
    if (parent) return parent.fateOf(mark.item ?? "");
    if ((this.deletionOf(mark) ?? mark.deletion) !== "Delete") return { is: "released" };
    const { sweepAt } = this.departures.get(mark.parent) ?? this.depart(mark.parent, undefined, false);
    return sweepAt === undefined ? { is: "unwanted" } : { is: "orphaned", sweepAt };
  }

  /** Throws until everything that this controller has written is in view. */
  requireOutputs(reader: Computation): void {
    for (const { type } of this.writes) this.planner.targets.watched.get(type)?.feed.require(reader);
    this.remote?.require(reader);
  }

  reach(kind: Kind): void {
    this.remote?.reach(kind);
  }

  awaitsLedger(target: Target): boolean {
    return this.remote?.blocks(target) ?? false;
  }

  keepsCluster(cluster: string): boolean {
    return this.remote?.keeps(cluster) ?? false;
  }

  /** Problems that concern a parent but come from none of its derivations. */
  commonProblems(parent: string): Problem[] {
    return this.remote?.problems(parent) ?? [];
  }

  /** Forgets departed parents of which nothing is left, and clusters in which nothing is. */
  tidy(): void {
    for (const [parent, { at }] of this.departures) {
      if (this.inputs.world.clock.now() - at < LATE_WRITE_MS) continue;
      if (!this.planner.targets.marked.has(ownerKey({ controller: this.name, parent }))) this.departures.delete(parent);
    }
    this.remote?.tidy();
  }

  private observe({ key, before, after, witnessed }: Change): void {
    const [parent, owner] = [this.parents.get(key), ownerKey({ controller: this.name, parent: key })];
    const exists = after !== undefined && !after.metadata.deletionTimestamp;
    const assignee = (exists && after.metadata.labels?.[INSTANCE]) || undefined;
    const isCeded = assignee !== undefined && assignee !== this.planner.identity.instance;
    const formerHeir = this.ceded.get(key);
    this.planner.targets.assign(owner, assignee !== undefined && !isCeded);
    if (isCeded) this.ceded.set(key, assignee);
    else this.ceded.delete(key);

    if (exists) {
      this.departures.delete(key);
      this.startOutputs();
    }
    if (exists && !isCeded) {
      if (parent) parent.update(after);
      else this.parents.set(key, new Parent(this, key, after));
      return;
    }
    parent?.dispose();
    this.parents.delete(key);
    const wasKnown = parent !== undefined || formerHeir !== undefined;
    if (!exists && (wasKnown || (after && !this.departures.has(key)))) {
      // The finalizer that asks for orphaning is soon removed, so a later sighting does not overrule the marks.
      const deletion = deletionPolicyOf((after ?? before) as KubeObject);
      this.depart(key, wasKnown || deletion === "Keep" ? deletion : undefined, witnessed || after !== undefined);
    }
    this.planner.reviewOwned(owner);
  }

  private depart(key: string, deletion: Departure["deletion"], witnessed: boolean): Departure {
    const at = this.inputs.world.clock.now();
    const departure = { at, sweepAt: witnessed ? undefined : at + this.host.orphanGraceMs, deletion };
    this.departures.set(key, departure);
    return departure;
  }

  /** Nothing else is watched until the parents' kind is installed. */
  private startOutputs(): void {
    if (this.started) return;
    this.started = true;
    this.host.watchOutputs(this.controller);
    if (this.controller.connect) this.remote = new RemoteClusters(this, this.host.connect);
  }

  private availabilityChanged(): void {
    if (!this.feed.unknown) this.startOutputs();
    // The grace period counts only while parents can be seen.
    else for (const [key, { sweepAt }] of this.departures) if (sweepAt !== undefined) this.departures.delete(key);
    this.reviewAllOwned();
    this.planner.knowledgeChanged();
  }

  private reviewAllOwned(): void {
    for (const owner of this.planner.targets.marked.keys()) {
      if (owner.startsWith(`${this.name}|`)) this.planner.reviewOwned(owner);
    }
  }
}

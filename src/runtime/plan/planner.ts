import type { AnyObject } from "../../kube/objects.js";
import type { BrakeSettings } from "../api/holds.js";
import type { Kind } from "../api/kind.js";
import type { Identity, ParentId } from "../api/mark.js";
import type { ItemProgress, ClusterProgress } from "../api/workloads.js";
import { Table, UNTRACKED, type Graph, type Tracker, type Unknown } from "../graph.js";
import type { Cache, Deadlines, Evaluate, Progress } from "../inputs/index.js";
import { ensure } from "../values.js";
import { Completions, isJob } from "./tables/completions.js";
import { Decisions } from "./decisions.js";
import type { Claimant, PlannerInput, MemberTerms, ParentState, Role, WishState } from "./wishes.js";
import { Demands } from "./tables/demands.js";
import { Dependents } from "./tables/dependents.js";
import { Echoes } from "./tables/echoes.js";
import { Fates } from "./tables/fates.js";
import { Gate } from "./gate.js";
import { Marked, type ItemsWithOutputs } from "./tables/marked.js";
import { Order } from "./tables/order.js";
import { Outcomes } from "./tables/outcomes.js";
import type { StoredRecord } from "./records.js";
import { Removals } from "./tables/removals.js";
import { Reports, type ReportsHost } from "./status/reports.js";
import { Reservations } from "./tables/reservations.js";
import { markIn, Sightings } from "./tables/sightings.js";
import type { ControllerTerms, Tables } from "./tracked-facts.js";
import { Workloads } from "./tables/workloads.js";
import type { Preview } from "../preview.js";

export interface PlannerHost {
  identity: Identity;
  graph: Graph;
  cache: Cache;
  deadlines: Deadlines;
  controllers: ReadonlyMap<string, ControllerTerms>;
  stateNamespace: string;
  orphanGraceMs: number;
  /** Runs a controller's `causeOf`. */
  evaluate: Evaluate;
  brake: BrakeSettings;
  preview?: Preview;
  mayWrite(): boolean;
  threw(controller: string, error: unknown): void;
  totalsChanged: (parent: ParentId) => void;
}

/** What is going on at one address of an output kind. */
export interface Usage {
  /** The kind, with its version, in which it is claimed. */
  claimedAs?: Kind;
  /** Whether anything wants it, reads it or is writing it. */
  isInUse: boolean;
  /** False for an object that is never to be deleted. */
  mayNeedPruning: boolean;
  /** The parent in its mark. */
  parent?: string;
}

/** What derivations may know of outputs, beside what their reader tells them. */
export interface OutputWatches {
  /** Undefined for a kind that is not watched. */
  watchOf(type: string, reader: Tracker): { unknown?: Unknown; absent: boolean } | undefined;
  usageOf(type: string): Iterable<Usage>;
  followItems(parent: ParentId, listener: (item: string) => void): ItemsWithOutputs;
  /** Whether a problem kept the object at this address from being written, when it was last decided. */
  isTroubled(address: string): boolean;
  /** Whether every derivation of the controller has named what it wants. */
  areWishesKnown(controller: string): boolean;
  recordsOf(controller: string): StoredRecord[];
}

/** Joins the planner's tables, each of which has one writer, and takes in what derivations tell it. */
export class Planner implements PlannerInput, OutputWatches, Progress {
  readonly tables: Tables;
  readonly outcomes: Outcomes;
  readonly decisions: Decisions;
  readonly gate: Gate;
  private readonly marked: Marked;
  private readonly dependents: Dependents;
  private readonly reports = new Map<string, Reports>();
  /** Undefined in a preview. */
  private readonly forReports?: ReportsHost;

  constructor(host: PlannerHost) {
    const { identity, graph, cache, deadlines, controllers, totalsChanged } = host;
    const changed = (address: string): void => this.decisions.changed(address);
    const now = (): number => deadlines.clock.now();
    const marked = new Marked(now);
    const echoes = new Echoes();
    const sightings = new Sightings(graph, cache, identity, marked, changed);
    const outcomes = new Outcomes(new Workloads(cache, totalsChanged), totalsChanged);
    const demands = new Demands({ identity, sightings, outcomes, echoes, now, changed });
    this.marked = marked;
    this.outcomes = outcomes;
    this.dependents = new Dependents({
      ...host,
      marked,
      sightings,
      areParentsKnown: (controller, reader): boolean => fates.areParentsKnown(controller, reader),
      kindOf: (controller) => controllers.get(controller)?.parents,
      want: (claimant, wishes) => demands.want(claimant, "dependent", wishes),
    });
    const fates = new Fates(marked, this.dependents, deadlines, host.orphanGraceMs, host.evaluate);
    const isForgotten = (controller: string, address: string): boolean =>
      !this.decisions.at(address) && fates.areWishesKnown(controller, UNTRACKED);
    this.tables = {
      sightings,
      demands,
      completions: new Completions({ ...host, isForgotten }),
      order: new Order(changed),
      removals: new Removals(),
      fates,
      reservations: new Reservations(deadlines.clock, host.orphanGraceMs),
      holdsDeletions: host.brake.holdMs > 0,
      skipsWaits: host.preview?.skipsWaits ?? false,
      neighbours: new Table(),
      lost: new Table(),
      members: new Table(),
      controllers,
      cache,
      deadlines,
    };
    this.gate = new Gate({
      ...host,
      settings: host.brake,
      marked,
      sightings,
      fates,
      isOver: (address, reader) => this.decisions.isOver(address, reader),
      changed: totalsChanged,
    });
    const { gate } = this;
    this.decisions = new Decisions(this.tables, { ...host, gate, outcomes, echoes });
    if (!host.preview) this.forReports = { identity, graph, cache, gate, outcomes, now, fates };
  }

  parents(controller: string, unknown: Unknown | undefined): void {
    this.tables.fates.setParents(controller, unknown);
  }

  definition(controller: string, uid: string | undefined): void {
    if (uid !== undefined) this.dependents.setDefinition(controller, uid);
  }

  parent(id: ParentId, state: ParentState): void {
    const { sightings, fates, reservations } = this.tables;
    if (state.is === "gone")
      reservations.reserve(this.marked.all(id).flatMap((address) => sightings.place(address) ?? []));
    sightings.assign(id, state.is === "present" && state.isAssigned);
    fates.setParent(id, state);
    this.dependents.setParent(id, state);
  }

  want(claimant: Claimant, role: Role, wishes: WishState): void {
    this.tables.fates.setWishes(claimant, role, wishes);
    if (wishes === "new") return;
    this.tables.demands.want(claimant, role, wishes);
    this.reportsOf(claimant.controller)?.want(claimant, role, wishes);
  }

  members(controller: string, terms: MemberTerms): void {
    this.tables.members.set(controller, terms);
  }

  recordsOf(controller: string): StoredRecord[] {
    const { completions, controllers } = this.tables;
    const records: StoredRecord[] = [this.gate.brake.recordOf(controller), this.dependents.recordOf(controller)];
    if (controllers.get(controller)?.writes.some(isJob)) records.push(completions.recordOf(controller));
    const reports = this.reportsOf(controller);
    if (reports) records.push(reports.record());
    return records;
  }

  ofItem(parent: ParentId, item: string, reader: Tracker): ItemProgress<AnyObject> | undefined {
    const { claims } = this.tables.demands.of(parent, { item });
    return this.outcomes.workloads.ofItem({ ...parent, item }, claims, reader);
  }

  ofCluster(parent: ParentId, cluster: string, reader: Tracker): ClusterProgress {
    return {
      ...this.outcomes.workloads.ofCluster(parent, cluster, reader),
      unlisted: this.tables.sightings.unlistedIn(cluster, reader),
      isHeld: this.gate.brake.holdsIn(parent, cluster, reader),
    };
  }

  tidy(): void {
    this.tables.fates.tidy();
    this.gate.brake.tidy();
    for (const reports of this.reports.values()) reports.tidy();
  }

  watch(kind: Kind, scope = {}): void {
    this.tables.sightings.watch(kind, scope);
  }

  unwatch(type: string): void {
    this.tables.sightings.unwatch(type);
  }

  watchOf(type: string, reader: Tracker): { unknown?: Unknown; absent: boolean } | undefined {
    return this.tables.sightings.feedOf(type, reader);
  }

  followItems(parent: ParentId, listener: (item: string) => void): ItemsWithOutputs {
    return this.marked.followItems(parent, listener);
  }

  *usageOf(type: string): Iterable<Usage> {
    const { sightings, demands } = this.tables;
    for (const { address, sighting } of sightings.places(type)) {
      const mark = markIn(sighting);
      yield {
        claimedAs: demands.at(address).claims[0]?.output.kind,
        isInUse: demands.isWanted(address) || sightings.isRead(address) || this.gate.isRunning(address),
        mayNeedPruning: mark?.deletion !== "Never",
        parent: mark?.parent,
      };
    }
  }

  areWishesKnown(controller: string): boolean {
    return this.tables.fates.areWishesKnown(controller, UNTRACKED);
  }

  isTroubled(address: string): boolean {
    return this.tables.neighbours.get(address, UNTRACKED)?.isTroubled ?? false;
  }

  /** Undefined for a controller that declares no reports. */
  private reportsOf(controller: string): Reports | undefined {
    const host = this.forReports;
    const labels = this.tables.controllers.get(controller)?.reportLabels;
    return host && labels && ensure(this.reports, controller, () => new Reports(host, controller, labels));
  }
}

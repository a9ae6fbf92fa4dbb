import type { KubeObject } from "../../kube/objects.js";
import { hasNamespacedDependents, kindsRead, type Controller, type Result } from "../api/controller.js";
import { ConfigMap, Secret } from "../api/core-kinds.js";
import { isRemote, type Kind } from "../api/kind.js";
import { INSTANCE, type ParentId } from "../api/mark.js";
import type { Output } from "../api/output.js";
import type { Problem } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import { checkReturns, outputsOf } from "../api/result-check.js";
import type { Connect } from "../clusters/index.js";
import { LOADING, Stage, Table, UNTRACKED, type Computation, type Graph, type Tracker } from "../graph.js";
import type { Cache, Change, Evaluate, Evaluation, Evaluator, Feed } from "../inputs/index.js";
import type { PlannerInput, OutputWatches, Role } from "../plan/index.js";
import { keepingOnError, withGenerated } from "./defaults.js";
import { Declarations } from "./declarations.js";
import { Members } from "./members.js";
import { deletionPolicyOf, Parent, type ParentHost } from "./parent.js";
import { RecordKeeper } from "./record-keeper.js";
import { SavedState, type StateHost } from "./saved-state.js";
import type { Preview } from "../preview.js";
import type { Observer } from "../observer.js";

export interface RunnerHost extends StateHost {
  /** All that run, this one included. */
  controllers: readonly Controller[];
  graph: Graph;
  cache: Cache;
  evaluator: Evaluator;
  planner: PlannerInput;
  watches: OutputWatches;
  connect: Connect;
  preview?: Preview;
  observer: Pick<Observer, "derived">;
  /** Called when something that a parent's status shows may have changed. */
  changed(id: ParentId): void;
}

/** One running controller. It follows its parents, and tells the planner how each comes and goes. */
export class Runner {
  readonly declarations: Declarations;
  readonly feed: Feed;
  private readonly served = new Map<string, Parent>();
  private readonly heirs = new Map<string, string>();
  private readonly forParents: ParentHost;
  private members?: Members;
  private keepers: RecordKeeper[] = [];
  private hasStarted = false;

  constructor(
    readonly controller: Controller,
    private readonly host: RunnerHost,
  ) {
    const { state, goesOnWithoutState = false } = controller;
    this.declarations = new Declarations(controller, host.controllers);
    this.forParents = {
      ...host,
      controller,
      prepared: new Table(),
      followItems: (id, listener) => host.watches.followItems(id, listener),
      feedOf: (kind) => host.cache.feed(kind),
      evaluate: (id, role, self, derive) => this.evaluate(id, role, self, derive),
      requireOutputs: (reader) => this.requireOutputs(reader),
      stateOf: (id) => state && new SavedState(host, id, state, goesOnWithoutState),
    };
    host.planner.parents(controller.name, LOADING);
    host.graph.add(Stage.Item, (self) => {
      this.declarations.footprint.kinds(self);
      if (this.declarations.problems().length > 0) this.allChanged();
      return true;
    });
    this.feed = host.cache.feed(controller.for);
    const onState = (): void => {
      if (!this.feed.unknown) this.start();
      host.planner.definition(controller.name, this.feed.definition);
      host.planner.parents(controller.name, this.feed.unknown);
    };
    this.feed.subscribe((change) => this.observe(change), onState);
  }

  get parents(): ReadonlyMap<string, Parent> {
    return this.served;
  }

  /** The parents that are labelled for another instance, and its name. */
  get ceded(): ReadonlyMap<string, string> {
    return this.heirs;
  }

  /** Returns false if the controller has no way to other clusters. */
  openMember(cluster: string): boolean {
    return this.members?.open(cluster) !== undefined;
  }

  storedState(id: ParentId, read: Reader, reader: Tracker): unknown {
    this.start();
    return this.savedStateOf(id)?.read(read, reader);
  }

  sharedOf({ parent }: ParentId, reader: Tracker): unknown {
    const prepared = this.forParents.prepared.get(parent, reader);
    if (prepared?.unknown) throw prepared.unknown;
    return prepared?.shared;
  }

  storedAttachment(id: ParentId, key: string, read: Reader): unknown {
    this.start();
    return this.controller.hasAttachments ? this.savedStateOf(id)?.attachments.get(key, read) : undefined;
  }

  /** Problems that concern a parent but come from none of its derivations. */
  commonProblems(parent: string): Problem[] {
    return [
      ...this.declarations.problems(),
      ...(this.members?.problems(parent) ?? []),
      ...this.keepers.map(({ problem }) => problem ?? []),
    ].flat();
  }

  allChanged(): void {
    for (const { id } of this.served.values()) this.host.changed(id);
  }

  tidy(): void {
    this.members?.tidy();
  }

  /** A parent's own remembers what has been deleted or damaged, but with `goesOnWithoutState` also what was never stored. */
  private savedStateOf(id: ParentId): SavedState<unknown> | undefined {
    const own = this.controller.goesOnWithoutState ? undefined : this.served.get(id.parent)?.state;
    return own ?? this.forParents.stateOf(id);
  }

  private evaluate<R extends Result>(
    parent: ParentId,
    role: Role,
    self: Computation,
    derive: (read: Reader) => R,
  ): Evaluation<R> {
    const { declarations } = this;
    const item = typeof role === "object" ? role.item : "";
    const required: Output[] = [];
    const mustReturn = (output: Output): void => void required.push(output);
    const derivation = { parent, item, mustReturn, mayRead: (kind: Kind) => declarations.mayRead(kind) };
    const checked = (read: Reader): R => {
      const result = derive(read);
      declarations.check(result);
      for (const secret of required) checkReturns(result, secret);
      return withGenerated(keepingOnError(result), required);
    };
    const evaluation = this.host.evaluator.evaluate(self, checked, { footprint: declarations.footprint, derivation });
    if (role !== "items") this.host.observer.derived?.(parent.controller);
    for (const { kind } of outputsOf(evaluation.value ?? {})) if (isRemote(kind.cluster)) this.members?.willWrite(kind);
    return evaluation;
  }

  private requireOutputs(reader: Computation): void {
    for (const { type, optional } of this.declarations.writes) {
      const watch = this.host.watches.watchOf(type, reader);
      if (watch?.unknown && !(optional && watch.absent)) throw watch.unknown;
    }
    this.members?.require(reader);
  }

  private observe({ key, before, after, witnessed }: Change): void {
    const { planner, identity } = this.host;
    const id = { controller: this.controller.name, parent: key };
    planner.definition(id.controller, this.feed.definition);
    const parent = this.served.get(key);
    const wasKnown = this.heirs.delete(key) || parent !== undefined;
    const object = after?.metadata.deletionTimestamp ? undefined : after;
    const assignee = object?.metadata.labels?.[INSTANCE] || undefined;
    if (object) this.start();
    if (object && (assignee ?? identity.instance) === identity.instance) {
      const current = { object, isAssigned: assignee !== undefined };
      if (parent) parent.update(current);
      else this.served.set(key, new Parent(this.forParents, id, current));
      return;
    }

    this.served.delete(key);
    parent?.dispose();
    if (assignee !== undefined) {
      this.heirs.set(key, assignee);
      planner.parent(id, { is: "ceded", to: assignee });
    } else if (wasKnown || !before) {
      // The finalizer that asks for orphaning is soon removed, so a late first sighting does not overrule the marks.
      const policy = deletionPolicyOf((after ?? before) as KubeObject);
      const deletion = wasKnown || policy === "Keep" ? policy : undefined;
      planner.parent(id, { is: "gone", deletion, witnessed: witnessed || after !== undefined });
    }
  }

  /** Nothing else is watched until the parents' kind is installed. */
  private start(): void {
    if (this.hasStarted) return;
    this.hasStarted = true;
    const { controller, host } = this;
    this.watchOutputs();
    const { footprint } = this.declarations;
    const evaluate: Evaluate = (self, derive) => host.evaluator.evaluate(self, derive, { footprint });
    const forRecords = { ...host, controller, evaluate, changed: () => this.allChanged() };
    if (controller.connect) this.members = new Members(forRecords);
    const records = host.watches.recordsOf(controller.name);
    this.keepers = records.map((record) => new RecordKeeper(forRecords, controller.name, record));
  }

  private watchOutputs(): void {
    const { controllers, stateNamespace, planner, watches } = this.host;
    const readInFull = new Set(controllers.flatMap(kindsRead).flatMap((k) => (k.cache === "named" ? [] : k.view)));
    const written = new Set(controllers.flatMap(({ writes = [] }) => writes).map(({ type }) => type));
    if (controllers.some(hasNamespacedDependents)) written.add(ConfigMap.type);
    const forState = this.controller.hasAttachments ? [ConfigMap, Secret] : [ConfigMap];
    for (const kind of [...this.declarations.writes, ...forState]) {
      if (watches.watchOf(kind.type, UNTRACKED)) continue;
      if (kind.fields || kind.project) throw new Error(`${kind.kind} is written, so all its fields must be cached`);
      const namespace = written.has(kind.type) ? undefined : stateNamespace;
      planner.watch(kind, { complete: readInFull.has(kind.view), namespace });
    }
  }
}

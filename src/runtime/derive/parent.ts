import { isRecord, parseNameKey, type AnyObject, type KubeObject } from "../../kube/objects.js";
import type { Controller, ParentResult, Result } from "../api/controller.js";
import { DELETIONS_HELD } from "../api/holds.js";
import type { Kind } from "../api/kind.js";
import { APPROVE, isSuspended, type ParentId } from "../api/mark.js";
import type { Reader } from "../api/reader.js";
import { checkIsResult, droppedStatus } from "../api/result-check.js";
import { conditionsIn } from "../api/status.js";
import { LOADING, Unknown, type Computation, type Graph, type Table } from "../graph.js";
import type { Evaluation, Feed } from "../inputs/index.js";
import type { Claimant, DeletionPolicy, PlannerInput, OutputWatches, ParentState, Role } from "../plan/index.js";
import type { Preview } from "../preview.js";
import { unlessEqual } from "../values.js";
import { Derivation } from "./derivation.js";
import { Items, type ItemsHost } from "./items.js";
import type { Attached, SavedState } from "./saved-state.js";
import { Tally } from "./tally.js";

type RootResult = ParentResult<unknown> & { shared?: unknown };

/** What a running controller does for its parents. */
export interface ParentHost {
  controller: Controller;
  graph: Graph;
  planner: Pick<PlannerInput, "parent" | "want">;
  feedOf(kind: Kind): Feed;
  followItems: OutputWatches["followItems"];
  preview?: Preview;
  /** By parent, what its `prepare` last gave, for other controllers. */
  prepared: Table<string, { shared?: unknown; unknown?: Unknown }>;
  evaluate<R extends Result>(id: ParentId, role: Role, self: Computation, derive: (read: Reader) => R): Evaluation<R>;
  /** Throws until everything that the controller has written is in view. */
  requireOutputs(reader: Computation): void;
  /** Undefined if the controller saves none. */
  stateOf(id: ParentId): SavedState<unknown> | undefined;
  changed(id: ParentId): void;
}

const specOf = (object: KubeObject): Record<string, unknown> => {
  const { spec } = object as AnyObject;
  return isRecord(spec) ? spec : {};
};

/** `kubectl delete --cascade=orphan` asks for the same as `deletionPolicy: Keep`. */
export const deletionPolicyOf = (object: KubeObject): DeletionPolicy =>
  specOf(object).deletionPolicy === "Keep" || object.metadata.finalizers?.includes("orphan") ? "Keep" : "Delete";

/** It goes by the status, so that it holds after a restart and in a preview too. */
function isReportedWithoutHold(object: KubeObject): boolean {
  const { status } = object as AnyObject;
  const observed = isRecord(status) ? status.observedGeneration : undefined;
  return (
    observed === object.metadata.generation && !conditionsIn(status).some(({ reason }) => reason === DELETIONS_HELD)
  );
}

/** One parent object: its derivations, its saved state, and their totals. */
export class Parent {
  readonly tally = new Tally();
  readonly root: Derivation<RootResult>;
  readonly state?: SavedState<unknown>;
  private readonly forDerivations: ItemsHost;
  private readonly unpin?: () => void;
  private items?: Items;
  private claimant: Claimant;
  /** The last generation whose edit is known to have deleted nothing that is held. */
  private reported?: { generation?: number };
  private wasEdited = false;
  private attached?: Attached;
  /** From the last result that there was. */
  private selection: Pick<ParentState & { is: "present" }, "unknownItems" | "selectsNothing" | "waiting"> = {
    waiting: new Set(),
    unknownItems: [],
    selectsNothing: false,
  };

  constructor(
    private readonly host: ParentHost,
    readonly id: ParentId,
    private current: { object: KubeObject; isAssigned: boolean },
  ) {
    const { each } = host.controller;
    // The items load while the parent's own inputs do.
    this.unpin = typeof each === "object" ? host.feedOf(each).pin() : undefined;
    if (host.controller.prepare) host.prepared.set(id.parent, { unknown: LOADING });
    this.state = host.stateOf(id);
    this.claimant = this.claimantOf(current.object);
    this.announce();
    this.forDerivations = {
      graph: host.graph,
      feedOf: (kind) => host.feedOf(kind),
      followItems: (listener) => host.followItems(id, listener),
      evaluate: (role, self, derive) => host.evaluate(id, role, self, derive),
      emit: (role, wishes, before, after) => {
        host.planner.want(this.claimant, role, wishes);
        if (before) this.tally.add(before, -1);
        if (after) this.tally.add(after, 1);
        host.changed(id);
      },
    };
    this.root = new Derivation(
      this.forDerivations,
      "parent",
      (read, self) => this.derive(read, self),
      () => this.fanOut(),
    );
  }

  get object(): KubeObject {
    return this.current.object;
  }

  /** The root first. The one that lists the items is among them only if it is asked for. */
  derivations(withListing = false): Derivation[] {
    const { items } = this;
    return [this.root, ...(items && withListing ? [items.listing] : []), ...(items?.derivations.values() ?? [])];
  }

  derivationOf(item: string): Derivation | undefined {
    return this.items?.derivations.get(item);
  }

  update(current: Parent["current"]): void {
    this.current = current;
    this.announce();
    this.host.changed(this.id);
  }

  dispose(): void {
    this.items?.dispose();
    this.root.dispose();
    this.unpin?.();
    this.host.prepared.set(this.id.parent, undefined);
    this.state?.emit(this.claimant, undefined);
  }

  private claimantOf(object: KubeObject): Claimant {
    const { name, namespace, uid, creationTimestamp: created } = object.metadata;
    // One that was pruned and restored keeps its place in contests, by the age of the state that it finds.
    const since = this.state?.since;
    const creationTimestamp = created && since && since < created ? since : created;
    return {
      ...this.id,
      metadata: { name, namespace, uid, creationTimestamp },
      deletion: deletionPolicyOf(object),
      commonMetadata: specOf(object).commonMetadata as Claimant["commonMetadata"],
      state: this.state && { address: this.state.address, isRequired: !this.host.controller.goesOnWithoutState },
    };
  }

  private announce(): void {
    const { object, isAssigned } = this.current;
    this.claimant = unlessEqual(this.claimant, this.claimantOf(object));
    const marks = { isAssigned, isSuspended: isSuspended(object), approval: object.metadata.annotations?.[APPROVE] };
    const { generation } = object.metadata;
    if (isReportedWithoutHold(object)) this.reported = { generation };
    const isEdited = !this.reported || this.reported.generation !== generation;
    this.wasEdited ||= isEdited;
    const edits = { isEdited, wasEdited: this.wasEdited };
    this.host.planner.parent(this.id, {
      is: "present",
      claimant: this.claimant,
      ...edits,
      ...marks,
      ...this.selection,
    });
  }

  private derive(read: Reader, self: Computation): RootResult {
    const { controller } = this.host;
    const parent = read.get(controller.for, parseNameKey(this.id.parent)) ?? this.object;
    this.host.requireOutputs(self);
    const input = { parent, state: this.state?.read(read, self), stateLost: this.state?.isLost, read };
    this.announce();
    const damage = this.state?.damage;
    if (damage && !controller.goesOnWithoutState) throw new Unknown(damage);
    const result: RootResult = controller.each
      ? (controller.prepare?.(input) ?? {})
      : controller.derive({ ...input, item: undefined, shared: undefined });
    checkIsResult(result);
    if (controller.hasAttachments) this.attached = this.attach(result, read, self);
    const shared = unlessEqual(this.root.latest.value?.shared, result.shared);
    const found = [...(damage ? [damage] : []), ...droppedStatus(controller.for, result.status)];
    return {
      ...result,
      shared,
      attachments: undefined,
      ...(found.length > 0 && { problems: [...found, ...(result.problems ?? [])] }),
    };
  }

  private attach({ attachments }: RootResult, read: Reader, self: Computation): Attached | undefined {
    const store = this.state?.attachments;
    return store && (attachments ? { objects: store.outputsFor(attachments, read) } : { keep: store.existing(self) });
  }

  private fanOut(): void {
    const { controller } = this.host;
    const { value: result, unknown } = this.root.latest;
    if (controller.prepare) this.host.prepared.set(this.id.parent, { shared: result?.shared, unknown });
    this.state?.emit(this.claimant, unknown ?? { state: result.state, attached: this.attached });
    if (unknown) return this.items?.update({ unknown });
    this.selection = {
      unknownItems: (controller.each && result.unknownItems) || [],
      selectsNothing: result.selectsNothing ?? false,
      waiting: new Set([...(result.stages ?? [])].flatMap(([key, { waits }]) => (waits ? key : []))),
    };
    this.announce();
    if (!controller.each) return;

    const { object } = this;
    const parent = controller.itemsIgnoreAnnotations
      ? { ...object, metadata: { ...object.metadata, annotations: undefined } }
      : object;
    const context = {
      parent,
      shared: result.shared,
      unknown,
      selectors: (!this.host.preview && result.itemSelectors) || [],
    };
    if (controller.prepare && result.shared === undefined) {
      this.items?.dispose();
      this.items = undefined;
    } else if (this.items) this.items.update(context);
    else this.items = new Items(this.forDerivations, controller, controller.each, context);
  }
}

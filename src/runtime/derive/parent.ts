import { isRecord, parseNameKey, type AnyObject, type KubeObject } from "../../kube/objects.js";
import type { ParentResult } from "../api/controller.js";
import type { Output } from "../api/output.js";
import type { Reader } from "../api/reader.js";
import { LOADING, Stage, Unknown, type Computation } from "../graph.js";
import { BOOKKEEPING, type CommonMetadata, type Outcome, type Owner } from "../plan/claim.js";
import type { Fate } from "../plan/verdict.js";
import { ownerKey } from "../plan/mark.js";
import type { Target } from "../plan/target.js";
import { unlessEqual } from "../values.js";
import { Items } from "./items.js";
import { checkIsResult } from "./result-check.js";
import type { Runner } from "./runner.js";
import { SavedState } from "./saved-state.js";
import { Tally } from "./tally.js";
import { Unit } from "./unit.js";

type RootResult = ParentResult<unknown> & { shared?: unknown };

const specOf = (object: KubeObject): Record<string, unknown> => {
  const { spec } = object as AnyObject;
  return isRecord(spec) ? spec : {};
};

/** `kubectl delete --cascade=orphan` asks for the same as `deletionPolicy: Keep`. */
export const deletionPolicyOf = (object: KubeObject): "Delete" | "Keep" =>
  specOf(object).deletionPolicy === "Keep" || object.metadata.finalizers?.includes("orphan") ? "Keep" : "Delete";

/** One parent object: its derivations, its saved state, and the totals for its status. */
export class Parent implements Owner {
  readonly controller: string;
  readonly key: string;
  readonly goesOnWithoutState?: boolean;
  readonly tally = new Tally();
  readonly root: Unit<RootResult>;
  items?: Items;
  deletion: "Delete" | "Keep";
  state?: Target;
  private readonly savedState?: SavedState<unknown>;
  private wasUnknown?: Unknown = LOADING;

  constructor(
    readonly runner: Runner,
    readonly parent: string,
    public object: KubeObject,
  ) {
    this.controller = runner.name;
    this.key = ownerKey(this);
    this.deletion = deletionPolicyOf(object);
    const { state, goesOnWithoutState } = runner.controller;
    this.goesOnWithoutState = goesOnWithoutState;
    this.savedState = state && new SavedState(runner.planner, this, state, runner.stateNamespace);
    const derive = (read: Reader, self: Computation): RootResult => this.derive(read, self);
    this.root = new Unit(this, "", Stage.Parent, derive, (result) => this.fanOut(result));
  }

  get units(): Unit[] {
    return [this.root, ...(this.items?.units.values() ?? [])];
  }

  get exists(): boolean {
    return this.runner.parents.get(this.parent) === this;
  }

  update(object: KubeObject): void {
    this.object = object;
    this.runner.reportChanged(this);
    if (this.deletion === deletionPolicyOf(object)) return;
    this.deletion = deletionPolicyOf(object);
    this.runner.planner.reviewOwned(this.key);
  }

  record(before: Outcome | undefined, after: Outcome | undefined, counted: boolean): void {
    this.tally.outcome(before, counted, -1);
    this.tally.outcome(after, counted, 1);
    this.runner.reportChanged(this);
  }

  commonMetadataFor({ object }: Output): CommonMetadata | undefined {
    const { namespace } = this.object.metadata;
    const reaches = !namespace || namespace === object.metadata.namespace;
    return reaches ? (specOf(this.object).commonMetadata as CommonMetadata | undefined) : undefined;
  }

  /** What becomes of an object that was written for this item and is no longer claimed. */
  fateOf(item: string): Fate {
    const { root, items } = this;
    const unit = item === "" ? root : items?.units.get(item);
    const unknown = root.unknown ?? (item === "" ? undefined : (items?.unknown ?? unit?.unknown));
    if (unknown) return { is: unknown === LOADING ? "loading" : "kept" };
    const keeper = items ? unit : root;
    // Beside a state of our own, another is what the parent's former instance left.
    if (item === BOOKKEEPING) return { is: this.state?.mark ? "unwanted" : "kept" };
    return { is: keeper?.result?.keep === true ? "kept" : "unwanted" };
  }

  dispose(): void {
    this.items?.dispose();
    this.root.dispose();
    this.savedState?.dispose();
    this.runner.noteUnknownItems(this.parent);
  }

  private derive(read: Reader, self: Computation): RootResult {
    const { controller } = this.runner;
    const parent = read.get(controller.for, parseNameKey(this.parent)) ?? this.object;
    this.runner.requireOutputs(self);
    const input = { parent, state: this.savedState?.read(read), stateLost: this.savedState?.isLost, read };
    const damage = this.savedState?.damage;
    if (damage && !this.goesOnWithoutState) throw new Unknown(damage);
    const result: RootResult = controller.each
      ? (controller.prepare?.(input) ?? {})
      : controller.derive({ ...input, item: undefined, shared: undefined });
    checkIsResult(result);
    const shared = unlessEqual(this.root.result?.shared, result.shared);
    return { ...result, shared, ...(damage && { problems: [damage, ...(result.problems ?? [])] }) };
  }

  private fanOut(result: RootResult | undefined): void {
    const { controller, planner } = this.runner;
    if (result) this.savedState?.save(result.state);
    else this.savedState?.suspend();
    if (this.root.unknown !== this.wasUnknown) this.items?.invalidate();
    if (this.root.unknown !== this.wasUnknown || !this.items) planner.reviewOwned(this.key);
    else if (this.savedState) planner.reviewOwned(this.key, BOOKKEEPING);
    this.wasUnknown = this.root.unknown;
    if (!result || !controller.each) return;
    this.runner.noteUnknownItems(this.parent, result.unknownItems);

    const context = { parent: this.object, shared: result.shared };
    if (controller.prepare && result.shared === undefined) {
      this.items?.dispose();
      this.items = undefined;
    } else if (this.items) this.items.update(context);
    else this.items = new Items(this, controller.each, context);
  }
}

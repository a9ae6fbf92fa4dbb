import { parseNameKey, type AnyObject, type KubeObject } from "../../kube/objects.js";
import type { Controller, Result } from "../api/controller.js";
import type { Kind } from "../api/kind.js";
import type { Reader } from "../api/reader.js";
import type { Feed } from "../cache/feed.js";
import { differsMeaningfully } from "../cache/shrink.js";
import type { Change } from "../cache/store.js";
import { Computation, LOADING, Stage, type Unknown } from "../graph.js";
import { equal } from "../values.js";
import type { Parent } from "./parent.js";
import { outcomeOf, Unit } from "./unit.js";

/** What `prepare` last gave the items. */
export interface Context {
  parent: KubeObject;
  shared: unknown;
}

/** The items of one parent, each with its own derivation. */
export class Items {
  readonly units = new Map<string, Unit>();
  readonly computation: Computation;
  /** Set while the set of items is not known. */
  unknown?: Unknown;
  private values: ReadonlyMap<string, unknown> = new Map();
  private feed?: Feed;
  private readonly onChange = ({ key, before, after }: Change): void => {
    if (!before) this.add(key);
    else if (!after) this.remove(key);
  };

  constructor(
    private readonly parent: Parent,
    private readonly each: NonNullable<Controller["each"]>,
    private context: Context,
  ) {
    this.computation = new Computation(parent.runner.inputs.world.graph, Stage.Items, (self) => this.enumerate(self));
    this.become(LOADING);
    this.computation.invalidate();
  }

  /** An unchanged `shared` must be the same value. */
  update(context: Context): void {
    const changed =
      context.shared !== this.context.shared ||
      differsMeaningfully(
        this.parent.runner.controller.for,
        context.parent as AnyObject,
        this.context.parent as AnyObject,
      );
    this.context = context;
    if (changed) this.invalidate();
  }

  invalidate(): void {
    this.computation.invalidate();
    for (const unit of this.units.values()) unit.computation.invalidate();
  }

  dispose(): void {
    this.computation.dispose();
    this.feed?.store.listeners.delete(this.onChange);
    for (const key of this.units.keys()) this.remove(key);
    this.become(undefined);
  }

  private enumerate(self: Computation): boolean {
    const { runner, key } = this.parent;
    const { each } = this;
    const scope = { controller: runner.name, owner: key, item: "", declared: runner.declaredReads };
    const list = (read: Reader): ReturnType<Items["compared"]> | void =>
      typeof each === "function" ? this.compared(each({ ...this.context, read })) : this.followKind(each, self);
    const { value, unknown } = runner.inputs.evaluate(self, list, scope);
    if (unknown !== this.unknown) for (const unit of this.units.values()) unit.computation.invalidate();
    if (value) this.follow(value);
    this.become(unknown);
    return !unknown;
  }

  /** Behind the fence, since the values are the controller's. */
  private compared(values: ReadonlyMap<string, unknown>): { values: typeof values; changed: string[] } {
    const keys = typeof values.has === "function" ? [...values.keys()] : [undefined];
    if (!keys.every((key) => typeof key === "string")) throw new Error("each must return a Map whose keys are texts");
    return {
      values,
      changed: keys.filter((key) => !this.units.has(key) || !equal(values.get(key), this.values.get(key))),
    };
  }

  private follow({ values, changed }: ReturnType<Items["compared"]>): void {
    for (const key of this.units.keys()) if (!values.has(key)) this.remove(key);
    for (const key of changed) {
      if (this.units.has(key)) this.units.get(key)?.computation.invalidate();
      else this.add(key);
    }
    this.values = values;
  }

  /** Hears of single objects, so that one new object among thousands costs one derivation. */
  private followKind(kind: Kind, self: Computation): void {
    const feed = this.parent.runner.inputs.world.cache.feed(kind);
    if (!this.feed) {
      this.feed = feed;
      feed.store.listeners.add(this.onChange);
      for (const key of feed.store.objects.keys()) this.add(key);
    }
    feed.require(self);
  }

  private add(key: string): void {
    const { each } = this;
    const derive = (read: Reader): Result => {
      const blocked = this.parent.root.unknown ?? this.unknown;
      if (blocked) throw blocked;
      const item = typeof each === "function" ? this.values.get(key) : read.get(each, parseNameKey(key));
      const result = this.parent.runner.controller.derive({ ...this.context, item, read });
      if (result.state !== undefined || result.status)
        throw new Error("With each, only prepare may give state or status");
      return result;
    };
    this.units.set(key, new Unit(this.parent, key, Stage.Item, derive));
  }

  private remove(key: string): void {
    this.units.get(key)?.dispose();
    this.units.delete(key);
  }

  private become(unknown: Unknown | undefined): void {
    if (unknown === this.unknown) return;
    const { runner, key } = this.parent;
    this.parent.record(outcomeOf(this.unknown), outcomeOf(unknown), false);
    const change = Number(!!unknown) - Number(!!this.unknown);
    this.parent.tally.unknown += change;
    runner.noteVague(change);
    this.unknown = unknown;
    runner.planner.reviewOwned(key);
  }
}

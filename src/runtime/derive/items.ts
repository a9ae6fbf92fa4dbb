import { parseNameKey, type AnyObject, type KubeObject } from "../../kube/objects.js";
import { matchesSelector, type LabelSelector } from "../../kube/selectors.js";
import type { Controller, Result } from "../api/controller.js";
import type { Kind } from "../api/kind.js";
import type { Reader } from "../api/reader.js";
import { Stage, Unknown, type Computation } from "../graph.js";
import { differsMeaningfully, type Feed } from "../inputs/index.js";
import type { ItemsWithOutputs } from "../plan/index.js";
import { equal } from "../values.js";
import { Derivation, type DerivationHost } from "./derivation.js";

/** What `prepare` last gave the items, and why it can give nothing now if it cannot. */
export interface Context {
  parent: KubeObject;
  shared: unknown;
  unknown?: Unknown;
  /** None is all. */
  selectors: readonly LabelSelector[];
}

export interface ItemsHost extends DerivationHost {
  feedOf(kind: Kind): Feed;
  followItems(listener: (item: string) => void): ItemsWithOutputs;
}

type Values = ReadonlyMap<string, unknown>;

type Listing = Result & { values?: Values };

function listingOf(values: Values): Listing {
  const keys = typeof values.has === "function" ? [...values.keys()] : [undefined];
  if (!keys.every((key) => typeof key === "string")) throw new Error("each must return a Map whose keys are texts");
  return { values };
}

/** The values are the controller's. If they cannot be compared, its derivation meets the fault, and reports it. */
function areKnownEqual(a: unknown, b: unknown): boolean {
  try {
    return equal(a, b);
  } catch {
    return false;
  }
}

/** The items of one parent, each with its own derivation. */
export class Items {
  readonly derivations = new Map<string, Derivation>();
  readonly listing: Derivation<Listing>;
  private values: Values = new Map();
  private feed?: Feed;
  private unsubscribe?: () => void;
  private readonly withOutputs: ItemsWithOutputs;
  /**
   * Items that may have to be added, derived again or removed, each with the value that it had. They wait, since the
   * planner tells of outputs in mid-step, and since a listing may be too long for one slice.
   */
  private readonly unreviewed = new Map<string, unknown>();
  private readonly reviewing: Computation;

  constructor(
    private readonly host: ItemsHost,
    private readonly controller: Controller,
    private readonly each: NonNullable<Controller["each"]>,
    private context: Context,
  ) {
    const list = (read: Reader, self: Computation): Listing => {
      const { parent, shared } = this.context;
      return typeof each === "function" ? listingOf(each({ parent, shared, read })) : this.followKind(each, self);
    };
    this.listing = new Derivation(host, "items", list, ({ unknown }) => this.listed(unknown));
    this.reviewing = host.graph.add(Stage.Items, (self) => {
      for (const [key, former] of this.unreviewed) {
        this.unreviewed.delete(key);
        const derivation = this.derivations.get(key);
        if (derivation && !areKnownEqual(former, this.values.get(key))) derivation.computation.invalidate();
        this.review(key);
        if (host.graph.isOverdue()) break;
      }
      if (this.unreviewed.size > 0) self.invalidate();
      return true;
    });
    this.withOutputs = host.followItems((key) => {
      if (this.feed && this.isWanted(key) !== this.derivations.has(key)) this.reviewSoon(key);
    });
  }

  /** An unchanged `shared` must be the same value. */
  update(change: Partial<Context>): void {
    const before = this.context;
    const after = { ...this.context, ...change };
    this.context = after;
    if (!equal(before.selectors, after.selectors)) this.reviewAll();
    const isSameParent = !differsMeaningfully(
      this.controller.for,
      before.parent as AnyObject,
      after.parent as AnyObject,
    );
    if (isSameParent && before.shared === after.shared && before.unknown === after.unknown) return;
    this.listing.computation.invalidate();
    this.invalidateAll();
  }

  dispose(): void {
    this.withOutputs.stop();
    this.reviewing.dispose();
    this.unsubscribe?.();
    for (const key of this.derivations.keys()) this.remove(key);
    this.listing.dispose();
  }

  private invalidateAll(): void {
    for (const { computation } of this.derivations.values()) computation.invalidate();
  }

  private listed(wasUnknown: Unknown | undefined): void {
    const { value: { values } = {}, unknown } = this.listing.latest;
    if (unknown !== wasUnknown) this.invalidateAll();
    if (!values) return;
    for (const key of this.derivations.keys()) if (!values.has(key)) this.remove(key);
    for (const [key, value] of values) {
      if (value === undefined || value !== this.values.get(key)) this.reviewSoon(key);
    }
    this.values = values;
  }

  /** Hears of single objects, so that one new object among thousands costs one derivation. */
  private followKind(kind: Kind, self: Computation): Listing {
    const feed = this.host.feedOf(kind);
    if (!this.feed) {
      this.feed = feed;
      this.unsubscribe = feed.subscribe(({ key }) => this.review(key));
      this.reviewAll();
    }
    try {
      feed.require(self);
    } catch (error) {
      // Without its CRD there are no items. What was written for earlier ones is kept, and is then worth a report.
      const lacksCrd = error instanceof Unknown && error.problem?.reason === "CRDMissing";
      if (!kind.optional || !lacksCrd || this.withOutputs.hasAny()) throw error;
    }
    return {};
  }

  private isWanted(key: string): boolean {
    if (typeof this.each === "function") return this.values.has(key);
    const object = this.feed?.store.objects.get(key);
    const { selectors } = this.context;
    return (
      !!object &&
      (selectors.length === 0 ||
        selectors.some((one) => matchesSelector(one, object.metadata.labels)) ||
        this.withOutputs.has(key))
    );
  }

  private review(key: string): void {
    if (!this.isWanted(key)) this.remove(key);
    else if (!this.derivations.has(key)) this.add(key);
  }

  private reviewSoon(key: string): void {
    if (!this.unreviewed.has(key)) this.unreviewed.set(key, this.values.get(key));
    this.reviewing.invalidate();
  }

  private reviewAll(): void {
    for (const key of this.feed?.store.objects.keys() ?? []) this.review(key);
  }

  private add(key: string): void {
    this.derivations.set(key, new Derivation(this.host, { item: key }, (read) => this.derive(key, read)));
  }

  private derive(key: string, read: Reader): Result {
    const { each } = this;
    const { parent, shared, unknown = this.listing.latest.unknown } = this.context;
    if (unknown) throw unknown;
    const item = typeof each === "function" ? this.values.get(key) : read.get(each, parseNameKey(key));
    const result = this.controller.derive({ parent, shared, item, read });
    if (result.state !== undefined || result.status)
      throw new Error("With each, only prepare may give state or status");
    return result;
  }

  private remove(key: string): void {
    this.derivations.get(key)?.dispose();
    this.derivations.delete(key);
  }
}

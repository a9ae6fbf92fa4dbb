import type { ZodType } from "zod";
import type { KubeObject } from "../../kube/objects.js";
import type { PolicyRule } from "../../kube/policy-rule.js";
import type { LabelSelector } from "../../kube/selectors.js";
import type { Evidence } from "./evidence.js";
import { defineKind, type Kind } from "./kind.js";
import type { CauseOf, Permission } from "./loss.js";
import type { Output, Removal } from "./output.js";
import type { Problem, Ref } from "./problem.js";
import type { Reader } from "./reader.js";
import type { Resource } from "./resource.js";
import type { StandardStatus } from "./status.js";
import type { StatusReport } from "./status-report.js";
import type { ItemStage } from "./stages.js";
import type { WorkloadTotals } from "./workloads.js";

/**
 * What a derivation wants. Whatever it made before and neither lists nor keeps is pruned. A result with an Error, and
 * with neither `objects` nor `keep`, keeps everything.
 */
export interface Result {
  objects?: readonly Output[];
  /** Existing outputs to leave as they are: all of this derivation's, or those named. */
  keep?: true | readonly Ref[];
  remove?: readonly Removal[];
  /** @internal For `doors` that stand by another parent's leave. Give it while there are any. */
  permission?: Permission;
  /** What existing outputs should hold for as long as their removal is held. Default: they stay as they are. */
  leaving?: readonly Output[];
  /** Statuses for objects of others, in the operator's own cluster. Previews leave them out. */
  reports?: readonly StatusReport[];
  problems?: readonly Problem[];
  /** Whether what it serves works now, for `Healthy`. Default: that is left to the other derivations. */
  evidence?: readonly Evidence[];
  /** What the parent is waiting for. It is not Ready meanwhile. */
  pending?: string;
  /** Why there are no objects, for `explain`. */
  reason?: string;
  /** Short facts, such as URLs, for `status` and `explain`. */
  notes?: readonly string[];
  /** Each becomes one Event on its object. Default type: Normal. */
  announcements?: readonly { object: Ref; reason: string; message: string; type?: "Normal" | "Warning" }[];
  /** Summed over the parent's items into `status.counts`. */
  counts?: Readonly<Record<string, number>>;
  /** @internal The verdict on each cluster or model that it only counts otherwise, for `ui`. Give it only if `read.isPreview`. */
  standings?: ReadonlyMap<string, string>;
  /** Times for the controller's `gauges`, in milliseconds since the epoch. */
  times?: Readonly<Record<string, number>>;
}

/** What only the once-per-parent derivation may add. */
export interface ParentResult<State, Status = Readonly<Record<string, unknown>>> extends Result {
  /** Fields for the parent's status. */
  status?: Status;
  /** Saved before any object is created or updated. Deriving from it must give it again. Default: unchanged. */
  state?: State;
  /**
   * With `hasAttachments`: JSON values that are stored before the state, in Secrets, for `read.attachmentOf`. A key always
   * stands for the same value, so name it by its digest. Undefined keeps what is stored under a key. Default: all stay.
   * @internal
   */
  attachments?: ReadonlyMap<string, unknown>;
  /**
   * Prefixes of the keys of items that cannot be listed now. What was written for such an item is kept, and so is a
   * shared object that another parent wrote for one. Unlike `keep: true`, this holds up no other pruning.
   * @internal
   */
  unknownItems?: readonly string[];
  /**
   * With `each` over a kind: the operator derives only the objects that match one of these, and those that have
   * outputs. `derive` must want nothing for the rest, since previews still ask it. Default, and if empty: all.
   */
  itemSelectors?: readonly LabelSelector[];
  /** The parent's selectors match nothing, or one of them does. What an edit of it deletes is then held, however little. */
  selectsNothing?: boolean | "in part";
  /** @internal Why each object that is no longer wanted goes. Default: all of one item's go for one cause. */
  causeOf?: CauseOf;
  /** By the keys of items up to their first slash, in the order of the stages. */
  stages?: ReadonlyMap<string, ItemStage>;
  /** What goes ahead once the parent is annotated with this token, for `approve`. */
  approval?: { token: string; subject: string };
}

export interface StatusInput<Parent, Shared> {
  parent: Parent;
  /** Undefined while `prepare` gives none. */
  shared: Shared | undefined;
  /** The standard fields, and those that the derivation returned. */
  status: StandardStatus;
  /** False while a derivation has no result, so that the counts are too low. */
  complete: boolean;
  /** All of them, worst first. */
  problems: readonly Problem[];
  /** Of the outputs that have a `health`. */
  workloads: WorkloadTotals;
}

/** The key of a Secret that holds a cluster's kubeconfig, with inline credentials. */
export interface KubeconfigSecret {
  /** Where the Secret is. Default: the operator's own cluster. */
  cluster?: string;
  namespace: string;
  name: string;
  key: string;
  /** Nothing in that cluster is deleted, also once `connect` no longer knows it. Default: false. */
  keep?: boolean;
  /** @internal With `clusters`: what the cluster is known by. Default: the uid of its kube-system Namespace. */
  identity?: string;
}

export interface Controller<
  Parent extends KubeObject = KubeObject,
  Item = unknown,
  Shared = unknown,
  State = unknown,
  Status = Readonly<Record<string, unknown>>,
> {
  /** Stored in the ownership mark of every output, so it must never change. */
  name: string;
  for: Kind<Parent>;
  /** Only objects with these labels are parents, or even read. One that loses them counts as deleted. Default: all. */
  selector?: LabelSelector;
  /** The other kinds that derivations read, in memos and indexes too. With `writes` and `deletes`, they give the RBAC rules. */
  reads?: readonly Kind[];
  /** Whether derivations also read kinds that they find through `discovery`. Default: false. */
  readsAnyKind?: boolean;
  writes?: readonly Kind[];
  /** More rights, across the cluster. Kubernetes lets the operator put into a Role, or bind, only rights that it holds. */
  rules?: readonly PolicyRule[];
  /** Its outputs are others' workloads, so one that has failed leaves the parent Ready. Default: false. */
  delivers?: boolean;
  /** Kinds that appear in `remove`. */
  deletes?: readonly Kind[];
  /** Declares that derivations give `reports`, on any kind, and the labels that those may set. */
  reports?: { labels: readonly string[] };
  /**
   * The kinds in `writes` whose deletion closes a door, and those that guard one. That does not wait for a suspension
   * to end, and is held only when a platform withdraws from many tenants at once, or if nothing shows how the parent went.
   */
  doors?: readonly Kind[];
  /** @internal The reason of the Event that an object of `each` gets when one of its doors is deleted. */
  removalReason?: string;
  /**
   * In a member cluster, a parent's objects are pruned in this order: one stays until those with a lower number that are
   * also due have gone. One that lingers is reported. Default: all go at once.
   * @internal
   */
  removalOrder?: (type: { group: string; kind: string }) => number;
  /** The shape of the saved state, if there is any. State that does not fit is reported and left alone. */
  state?: ZodType<State>;
  /**
   * Whether the state has `attachments`, for which the operator writes Secrets in its namespace. Default: false.
   * @internal
   */
  hasAttachments?: boolean;
  /**
   * Goes on deriving and writing while the state is damaged or cannot be saved. `stateLost` then says whether an absent
   * `state` is unknown rather than new. Default: false, which changes nothing meanwhile.
   */
  goesOnWithoutState?: boolean;
  /** The types of condition that `status` sets only at times. Those of other types are other writers', and stay. */
  conditions?: readonly string[];
  /** Counts that status shows even when they are 0. */
  counts?: readonly string[];
  /** All of our status, where the standard one is not enough. A built-in kind gets none unless it is asked for. */
  status?(input: StatusInput<Parent, Shared>): object;
  /**
   * The least time between two writes of a status in which no condition's status or reason changes. Default: 0.
   * @internal
   */
  statusIntervalMs?: number;
  /** Metrics, each the earliest of the `times` of that name: in seconds since the epoch, or as an age. */
  gauges?: Readonly<Record<string, { help: string; as: "timestamp" | "age" }>>;
  /** How to reach a cluster that an output or a read names. Given nothing, the engine uses the last answer. */
  connect?(cluster: string, read: Reader): KubeconfigSecret | undefined;
  /**
   * All that `connect` knows. With it, a cluster is reached under one name only, is not cleaned up while it may have
   * another, and is refused if it is the operator's own. Declare `Namespace` in `reads`. Default: each name is a cluster.
   * @internal
   */
  clusters?(read: Reader): readonly string[];

  /**
   * Splits each parent's work into items, so that one item's change costs one derivation: every object of a kind, or
   * items by key. Keys are stored in ownership marks. Default: `derive` runs once per parent.
   */
  each?:
    | (Kind & { readonly objectType?: Item })
    | ((input: { parent: Parent; shared: Shared; read: Reader }) => ReadonlyMap<string, Item>);
  /**
   * The items get the parent without its annotations, so that a change of those derives none of them. Default: false.
   * @internal
   */
  itemsIgnoreAnnotations?: boolean;
  /**
   * With `each`, runs once per parent, and has the state and status. The items get its `shared`. If it gives none
   * there are no items, and `keep: true` then keeps their objects too.
   */
  prepare?(input: {
    parent: Parent;
    state: State | undefined;
    stateLost?: boolean;
    read: Reader;
  }): ParentResult<State, Status> & { shared?: Shared };
  derive(input: {
    parent: Parent;
    item: Item;
    shared: Shared;
    state?: State;
    stateLost?: boolean;
    read: Reader;
  }): ParentResult<State, Status>;
}

type KeysOf<Union> = Union extends unknown ? keyof Union : never;

/** The fields that a derivation gives, and that the parent's status lacks. The server would drop them. */
type Undeclared<Parent, Given> =
  Parent extends Resource<unknown>
    ? string extends KeysOf<Given>
      ? never
      : "observedGeneration" | "problemCount" extends keyof NonNullable<Parent["status"]>
        ? Exclude<KeysOf<Given>, keyof NonNullable<Parent["status"]>>
        : never
    : never;

/** Has the compiler name them. */
type Refusing<Fields> = [Fields] extends [never] ? unknown : { "the status schema lacks": Fields };

/** A controller is a pure function from what is in the cluster to what should be in it. */
export function defineController<
  Parent extends KubeObject,
  Item = undefined,
  Shared = undefined,
  State = never,
  Status = Readonly<Record<string, unknown>>,
>(
  controller: Controller<Parent, Item, Shared, State, Status> & Refusing<Undeclared<Parent, NoInfer<Status>>>,
): Controller {
  if (!/^[a-z][-a-z0-9]*$/.test(controller.name))
    throw new Error(`Name the controller "${controller.name}" in lower case`);
  if (controller.prepare && !controller.each)
    throw new Error(`${controller.name} has no each, so merge prepare into derive`);
  const { selector } = controller;
  // Its status is this controller's own work, and writing that must not derive the parent again.
  const kind = controller.for.schema ? defineKind({ ...controller.for, ignoreStatus: true }) : controller.for;
  const parents = selector ? defineKind({ ...kind, selector, cache: "all" }) : kind;
  return { ...controller, for: parents } as unknown as Controller;
}

/** Whether the engine keeps a ConfigMap beside each parent, in namespaces other than its own. */
export const hasNamespacedDependents = (controller: Controller): boolean =>
  controller.for.namespaced && (!!controller.writes?.length || !!controller.state);

/** Every kind that a controller declares it will read. */
export function kindsRead(controller: Controller): Kind[] {
  const each = typeof controller.each === "object" ? [controller.each] : [];
  return [controller.for, ...each, ...(controller.reads ?? []), ...(controller.deletes ?? [])];
}

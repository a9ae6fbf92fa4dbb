import type { ZodObject, ZodType } from "zod";
import {
  plainType,
  qualifiedPlural,
  type AnyObject,
  type ApiResource,
  type KubeObject,
  type ObjectName,
} from "../../kube/objects.js";
import type { LabelSelector } from "../../kube/selectors.js";

export interface PrinterColumn {
  name: string;
  type: "string" | "integer" | "boolean" | "date";
  jsonPath: string;
  /** Above 0, shown only with `-o wide`. */
  priority?: number;
}

export interface ResourceSchema {
  description: string;
  spec: ZodType;
  status: ZodObject;
  columns: readonly PrinterColumn[];
}

/** Names one object. */
export interface Ref extends ObjectName {
  apiVersion: string;
  kind: string;
  cluster?: string;
  uid?: string;
  /** It names the fields that we set there, through `fieldsOf`, and not the object. */
  isBorrowed?: boolean;
}

/** What a write takes away, for the brake. */
export interface Loss {
  /** How many things go, `of` how many that the object stands for. */
  count: number;
  of: number;
  names: readonly string[];
  /** @internal The same things, for the controller's `causeOf`. */
  refs?: readonly Ref[];
  /** Whether stored data goes with them. That is always held, until someone approves. */
  hasVolumes?: boolean;
}

export interface KindOptions extends ApiResource {
  /**
   * How much of a written object is ours. With `whole`, what others add to its content is removed.
   * Default: `fields`, which leaves their fields alone. `borrowed` is what `fieldsOf` sets.
   */
  readonly ownership?: "whole" | "fields" | "borrowed";
  /** @internal Labels and annotations that change a `whole` object's meaning, and are removed unless we set them. */
  readonly significantMetadata?: readonly string[];
  /**
   * Whether to warn when the server stores a `whole` object's content differently, as after a webhook. Default: false.
   * @internal
   */
  readonly warnIfMutated?: boolean;
  /**
   * Dotted paths, through lists too, that some versions of a `whole` kind fill in. They count only where we set them.
   * @internal
   */
  readonly defaulted?: readonly string[];
  /** Default: `all`, one watch on every object. With `named`, only the objects that are asked for are held. */
  readonly cache?: "all" | "named";
  /** Objects without these labels are not watched, and look absent. Default: all are. */
  readonly selector?: LabelSelector;
  /** Dotted paths to keep beside the metadata. A change elsewhere derives nothing. Default: everything. */
  readonly fields?: readonly string[];
  /**
   * Like `fields`, but computes the sections to keep, and alone sees `managedFields` and what kubectl last applied.
   * Pass the same function each time: it identifies the cache.
   * @internal
   */
  readonly project?: (object: AnyObject) => object;
  /** Whether a change of status alone derives nothing. Default: false. */
  readonly ignoreStatus?: boolean;
  /**
   * For a kind in `writes`: while its CRD is missing, only its own objects wait. Default: false, which stops the
   * controller. For `each`: there are no items meanwhile. A read of a missing kind stops only those who make it.
   */
  readonly optional?: boolean;
  /** @internal For a kind in `writes` that the generated RBAC only lets be read: how a user grants the rest. */
  readonly howToPermit?: string;
  /**
   * For a kind in `writes` whose objects the parent works without. They count neither for Ready nor for the brake, and
   * their problems are warnings. Default: false.
   * @internal
   */
  readonly incidental?: boolean;
  /**
   * For a kind in `writes` whose objects only tell of other things. Previews leave them out. Default: false.
   * @internal
   */
  readonly report?: boolean;
  /**
   * For a kind in `writes` whose outputs all have `retain`, so that no right to delete it is needed. Default: false.
   * @internal
   */
  readonly retained?: boolean;
  /**
   * For a kind in `writes` that has another controller make things: what is lost when `before` becomes `after`, or is
   * deleted. Default: a deletion loses the one object.
   */
  readonly loss?: (before: never, after: never) => Loss | undefined;
  /**
   * For a kind in `writes` whose objects each have another controller make one object: that one. Health and removal order
   * are then about it. Default: the object itself.
   * @internal
   */
  readonly standsFor?: (object: never) => Ref;
  readonly shortNames?: readonly string[];
  /** @internal Other versions with the same schema, which the sandbox's stand-in CRD serves too. */
  readonly otherVersions?: readonly string[];
  /** Default: the operator's own. `@name` is one given at start-up; other names go to the controller's `connect`. */
  readonly cluster?: string;
}

/** A type of object in one cluster, and how much of it to hold. */
export interface Kind<T extends KubeObject = KubeObject> extends KindOptions {
  readonly cluster: string;
  /** @internal Equal for kinds whose objects are the same objects. */
  readonly type: string;
  /** @internal Equal for kinds that can share a cache. */
  readonly view: string;
  /** @internal */
  readonly schema?: ResourceSchema;
  /** Never set. It carries the type of the objects. */
  readonly objectType?: T;
}

const projections = new WeakMap<object, number>();
let projectionCount = 0;

function projectionId(project: object | undefined): number {
  if (!project) return 0;
  if (!projections.has(project)) projections.set(project, ++projectionCount);
  return projections.get(project) ?? 0;
}

/** Borrowed fields have an address of their own, since their object may be an output too. Marks store it. */
export const typeKey = (cluster: string, group: string, kind: string, isBorrowed = false): string =>
  `${isBorrowed ? "@fields" : cluster}|${group}|${kind}`;

/** Describes a kind that Kubernetes or another project defines. Spread an existing kind to vary it. */
export function defineKind<T extends KubeObject = AnyObject>(options: KindOptions): Kind<T> {
  const cluster = options.cluster ?? "";
  const type = typeKey(cluster, options.group, options.kind, options.ownership === "borrowed");
  const view = [
    type,
    options.version,
    options.fields,
    projectionId(options.project),
    options.ignoreStatus,
    JSON.stringify(options.selector),
  ].join("|");
  return { ...options, cluster, type, view };
}

type Some<T> = T extends readonly (infer Item)[]
  ? Some<Item>[]
  : T extends object
    ? { [Key in keyof T]?: Some<T[Key]> }
    : T;

/**
 * A kind for `writes` and `output` that stands for some fields of someone else's object. The object is never created or
 * deleted, and the fields get their former values back when they are no longer wanted. Lists whose items have names are
 * merged by name, and any other list is one field.
 */
export function fieldsOf<T extends KubeObject>(kind: Kind<T>): Kind<Some<Omit<T, keyof KubeObject>> & KubeObject> {
  if (kind.cluster !== "") throw new Error(`fieldsOf works in the operator's own cluster, not in ${kind.cluster}`);
  return defineKind({ ...plainType(kind), optional: kind.optional, ownership: "borrowed" });
}

/** Whether a cluster is reached through a controller's `connect`. */
export const isRemote = (cluster: string): boolean => cluster !== "" && !cluster.startsWith("@");

export const describeType = (kind: Kind): string =>
  qualifiedPlural(kind) + (isRemote(kind.cluster) ? ` on cluster ${kind.cluster}` : "");

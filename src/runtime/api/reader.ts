import type { Discovery, KubeObject, Labels, ObjectName } from "../../kube/objects.js";
import type { LabelSelector } from "../../kube/selectors.js";
import type { Kind } from "./kind.js";
import type { ParentId } from "./mark.js";
import type { Output } from "./output.js";
import type { MissingInput } from "./placeholder.js";
import type { Problem } from "./problem.js";
import type { ItemProgress, ClusterProgress } from "./workloads.js";

/** A value derived from reads, computed once for all who ask with the same arguments. Those are JSON values. */
export interface Memo<Arguments extends readonly unknown[], T> {
  /** Identifies the memo, across controllers. */
  readonly name: string;
  /** Whether the arguments must stay out of `explain`. Default: false. */
  readonly confidential?: boolean;
  compute(read: Reader, ...args: Arguments): T;
}

/** Values filed under keys, kept up to date one object at a time. */
export interface Index<T extends KubeObject, Value> {
  /** With `over`, identifies the index, across controllers. */
  readonly name: string;
  readonly over: Kind<T>;
  /** Equal values under a key count once, so a lookup costs the same however many objects agree. Default: false. */
  readonly distinct?: boolean;
  /** Must not throw on bad input: while any object's entries are unknown, so is the whole index. */
  entries(object: T, read: Reader): Iterable<readonly [key: string, value: Value]>;
}

export const defineMemo = <Arguments extends readonly unknown[], T>(memo: Memo<Arguments, T>): Memo<Arguments, T> =>
  memo;

export const defineIndex = <T extends KubeObject, Value>(index: Index<T, Value>): Index<T, Value> => index;

export interface UrlRequest {
  url: string;
  /** Sent to the URL's own origin only. */
  headers?: Readonly<Record<string, string>>;
  /** PEM certificates to trust, in place of the system's. */
  ca?: string;
  intervalMs: number;
  /**
   * For a server in the cluster, such as a pod. It is reached without a proxy or a redirect. The result is `skipped` until
   * its first answer, and in every preview. With `serverName` there is only a TLS handshake, after any `preamble`, and the
   * body says whether that was `completed` or `refused`.
   * @internal
   */
  probe?: { serverName?: string; preamble?: string };
}

/** Times are in milliseconds since the epoch. `skipped` is what commands give that contact no URL. A probe has its `previous` answer too. */
export type UrlResult =
  | { outcome: "fetched"; body: string; at: number; previous?: { body: string; at: number } }
  | { outcome: "failed"; error: string; at: number; lastFetchedAt?: number }
  | { outcome: "skipped" };

export type Attempt<T> = { value: T; problem?: undefined } | { value?: undefined; problem: Problem };

export interface Generated<Key extends string> {
  /** The derivation must return it, and whatever holds one of the values must list it in `needs`. */
  secret: Output;
  values: Record<Key, string>;
}

/** The parent that an object of ours is marked with. */
export interface OwnerName extends ObjectName {
  controller: string;
  /** The key of the item that it was derived for. */
  item?: string;
  /** In a ConfigMap or Secret: the keys that are ours. */
  keys?: readonly string[];
}

/** An object as it was when its parent was deleted. */
export interface Reserved<T> {
  object: T;
  owner: OwnerName;
  /** When the reservation ends, in milliseconds since the epoch. */
  until: number;
}

/**
 * A derivation's only window on the world. It runs again when anything that it read changes, a miss included.
 * A read that cannot be answered yet ends the run, and what the derivation made before is kept.
 */
export interface Reader {
  get<T extends KubeObject>(kind: Kind<T>, name: ObjectName): T | undefined;
  /** Sorted by namespace and name. A `named` kind needs both a namespace and a selector. */
  list<T extends KubeObject>(kind: Kind<T>, query?: { namespace?: string; selector?: LabelSelector }): readonly T[];
  /**
   * Whether any object matches. Unlike with `list`, one more that does derives nothing. Not for a `named` kind.
   * @internal
   */
  any(kind: Kind, selector?: LabelSelector): boolean;
  /**
   * Stops the derivation unless the kind can be read. No change of its objects derives anything. Not for a `named` kind.
   * @internal
   */
  require(kind: Kind): void;
  memo<Arguments extends readonly unknown[], T>(memo: Memo<Arguments, T>, ...args: Arguments): T;
  /** The values under a key, in the order of their objects' namespaces and names. */
  lookup<T extends KubeObject, Value>(index: Index<T, Value>, key: string): readonly Value[];
  /**
   * Runs reads that may be impossible (no permission, no CRD, a failing server), and returns the problem instead of
   * stopping. Always look at the problem: without it, a failed read cannot be told from an absent object.
   */
  attempt<T>(reads: () => T): Attempt<T>;

  /** @internal A namespace's labels, or undefined if it does not exist. */
  namespaceLabels(name: string): Labels | undefined;
  /** @internal Whether any of the selectors matches the namespace. No selectors match all. */
  selectsNamespace(selectors: readonly LabelSelector[] | undefined, name: string): boolean;

  /** The object that now stands where an output goes, status included. The kind must be among `writes`. */
  output<T extends KubeObject>(kind: Kind<T>, name: ObjectName): T | undefined;
  /** The existing objects of this kind that were written for this parent and item. Not for memos or indexes. */
  outputs<T extends KubeObject>(kind: Kind<T>): readonly T[];
  /**
   * Values that are made once, and kept under these keys of a Secret. `Secret` must be among `writes`. Previews show
   * placeholders for those that are yet to be made. Default for `make`: 40 random hexadecimal digits.
   */
  generated<Key extends string>(secret: ObjectName, keys: readonly Key[], make?: (key: Key) => string): Generated<Key>;
  /** @internal Whose an object is, or undefined if it is foreign to this instance. */
  ownerOf(kind: Kind, object: KubeObject): OwnerName | undefined;

  /** @internal How an item's output that has a `health` stands. Undefined while the item has none. */
  itemProgress<T extends KubeObject>(parent: ParentId, item: string): ItemProgress<T> | undefined;
  /** @internal The same in sum, for all that a parent has in one member cluster. */
  clusterProgress(parent: ParentId, cluster: string): ClusterProgress;
  /**
   * The state of another controller's parent, once it is stored. Undefined if there is none, or it is damaged.
   * @internal
   */
  stateOf(parent: ParentId): unknown;
  /**
   * What another controller's parent gives its own items. Undefined if it gives nothing, or is not served here.
   * @internal
   */
  sharedOf(parent: ParentId): unknown;
  /**
   * One of the `attachments` of a parent's state, once it is stored. Undefined if there is none, or it is damaged.
   * @internal
   */
  attachmentOf(parent: ParentId, key: string): unknown;

  /** @internal The outputs of parents that were deleted less than `--orphan-grace` ago, and so may yet be restored. */
  reserved<T extends KubeObject>(kind: Kind<T>): readonly Reserved<T>[];
  /** @internal Whether the brake is on, so that `leaving` is worth giving. */
  readonly holdsDeletions: boolean;

  /**
   * Whether this controller is on. The parents of one that is off will get nothing, so they contend for nothing.
   * @internal
   */
  isRunning(controller: string): boolean;

  /** The time, for stamping into saved state. Its passing derives nothing: use `passed` for deadlines. */
  now(): number;
  /** Whether this time has come. If not, the derivation runs again when it does. */
  passed(epochMs: number): boolean;
  /** The latest result of polling a URL. */
  url(request: UrlRequest): UrlResult;
  /** @internal A module that is loaded only when it is first needed. Pass the same function each time. */
  imported<T>(load: () => Promise<T>): T;
  /** The types of object that the operator's own cluster serves. */
  discovery(): Discovery;

  /** True when the inputs are files, so that no other controller will ever add to them. */
  readonly fromFiles: boolean;
  /** @internal True in `render` and `diff`, which show where a change ends, past every stage. */
  readonly skipsWaits: boolean;
  /** @internal False in the operator. It must change nothing but `standings`. */
  readonly isPreview: boolean;
  /**
   * Call for an input that is missing. Where missing inputs are assumed valid, this records
   * one warning and returns the text to use in place of the value. In the operator it returns undefined.
   * @internal
   */
  assume(input: MissingInput): string | undefined;
}

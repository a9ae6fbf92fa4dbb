import { backoffMs } from "./backoff.js";
import type { Client, Query, WatchEvent } from "./client.js";
import { definitionUid, notInstalled } from "./definition.js";
import { ApiError, ConnectionError, hasCode } from "./errors.js";
import type { AnyObject, ApiResource } from "./objects.js";
import { systemClock, type Clock } from "./time.js";

export interface Subscription extends Query {
  /** Changes only: the list just finds where to start. */
  firstItemOnly?: boolean;
  /** Report no object as gone until a live read shows that its CRD is not going too. */
  confirmDeletions?: boolean;
  /** With `selector`: only objects that have this annotation too are held. The server cannot select by that. */
  annotation?: string;
}

export interface Sink {
  /** Shrinks an object to what is worth holding. */
  keep(object: AnyObject): AnyObject;
  /** A list begins, or has given another page. */
  listing(isFirstPage: boolean): void;
  /** `definition` is the uid of the CRD, if deletions are confirmed. */
  listed(objects: AnyObject[], resourceVersion: string, definition?: string): void;
  /** A promise while it can take no more changes. */
  backlog?(): Promise<void> | undefined;
  changed(object: AnyObject, deleted: boolean): void;
  /** The watch is open and has covered everything up to this version. */
  watching(resourceVersion: string): void;
  /** Another attempt always follows, and a list before the watch counts as open again. */
  failed(error: unknown, failuresInARow: number): void;
}

export interface WatchTimings {
  /** The longest that one watch is asked to last. Short, so that silence shows soon and no proxy cuts it as idle. */
  termSeconds: number;
  /** The longest time between two lists: a net under whatever makes a watch miss a change. */
  relistMs: number;
}

export const WATCH_TIMINGS: WatchTimings = { termSeconds: 28, relistMs: 30 * 60_000 };

interface Position {
  from: string;
  /** The uid of the kind's CRD. */
  definition: string | undefined;
}

/**
 * While a watch is broken, etcd may be restored from a snapshot. The server then accepts the old position, which is
 * from the future or from another history, and says nothing. So only a list can vouch for the cache after any break.
 * A short `replay` comes first, since only events show how an object was deleted.
 */
type State = { step: "list" } | { step: "watch"; at: Position; listAt: number } | { step: "replay"; at: Position };

const MISSING_KIND_POLL_MS = 3000;
const REPLAY_SECONDS = 1;
/** A watch that lasted this long before it broke was a success. */
const STEADY_MS = 5000;

/** An object with a finalizer is deleted by a mere update. */
const isDeletion = ({ type, object }: WatchEvent): boolean => type === "DELETED" || !!object.metadata.deletionTimestamp;

const canReplayAfter = (error: unknown): boolean =>
  error instanceof ConnectionError ||
  (error instanceof ApiError && ![404, 410].includes(error.code) && !error.causes.includes("ResourceVersionTooLarge"));

const spread = (longest: number): number => longest * (0.75 + Math.random() / 4);

/** Keeps a sink in step with the server until the signal aborts. It never gives up and never throws. */
export async function listWatch(
  client: Client,
  resource: ApiResource,
  subscription: Subscription,
  sink: Sink,
  signal: AbortSignal,
  { termSeconds, relistMs }: WatchTimings = WATCH_TIMINGS,
  clock: Clock = systemClock,
): Promise<void> {
  const readDefinition = async (): Promise<string | undefined> =>
    subscription.confirmDeletions ? definitionUid(client, resource, signal) : undefined;
  let state = { step: "list" } as State;
  let failures = 0;
  let failuresSinceList = 0;
  let openedAt: number | undefined;
  let wasCustom = false;

  async function list(): Promise<State> {
    const definition = await readDefinition();
    if (wasCustom && !definition) throw notInstalled(resource);
    sink.listing(true);
    const query = { ...subscription, onPage: () => sink.listing(false) };
    const { items, resourceVersion } = await client.list(resource, query, (item) => sink.keep(item), signal);
    if ((await readDefinition()) !== definition) throw notInstalled(resource);
    wasCustom = definition !== undefined;
    failuresSinceList = 0;
    if (!signal.aborted) sink.listed(items, resourceVersion, definition);
    return { step: "watch", at: { from: resourceVersion, definition }, listAt: clock.now() + spread(relistMs) };
  }

  async function follow(at: Position, seconds: number, onBatch?: () => void): Promise<void> {
    for await (const events of client.watch(resource, subscription, at.from, signal, seconds)) {
      await sink.backlog?.();
      const confirm = at.definition !== undefined && events.some(isDeletion);
      if (confirm && (await readDefinition()) !== at.definition) throw notInstalled(resource);
      if (signal.aborted) return;
      for (const { type, object } of events) {
        if (type !== "BOOKMARK") sink.changed(sink.keep(object), type === "DELETED");
        at.from = object.metadata.resourceVersion ?? at.from;
      }
      onBatch?.();
    }
  }

  async function watch(at: Position): Promise<void> {
    const seconds = Math.ceil(spread(termSeconds));
    const askedAt = clock.now();
    await follow(at, seconds, () => {
      openedAt ??= clock.now();
      sink.watching(at.from);
    });
    // Sooner means a server that is stopping. Much later means that this process was paused.
    const lateMs = clock.now() - askedAt - seconds * 1000;
    if (lateMs < -500 || lateMs > STEADY_MS) throw new ConnectionError("the watch was cut off");
    failures = 0;
  }

  async function advance(current: State): Promise<State> {
    if (current.step === "list") return list();
    if (current.step === "watch") {
      await watch(current.at);
      return clock.now() < current.listAt ? current : { step: "list" };
    }
    // A reinstalled CRD is a new collection, in which the old position means nothing.
    if ((await readDefinition()) !== current.at.definition) throw notInstalled(resource);
    await follow(current.at, REPLAY_SECONDS);
    return { step: "list" };
  }

  while (!signal.aborted) {
    openedAt = undefined;
    try {
      state = await advance(state);
    } catch (error) {
      if (signal.aborted) return;
      failures = clock.now() - (openedAt ?? Infinity) > STEADY_MS ? 1 : failures + 1;
      state = state.step !== "list" && canReplayAfter(error) ? { step: "replay", at: state.at } : { step: "list" };
      sink.failed(error, ++failuresSinceList);
      const asked = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
      const capMs = hasCode(error, 404) ? MISSING_KIND_POLL_MS : 10_000;
      await clock.sleep(Math.max(asked, backoffMs(failures, 100, capMs)), signal);
    }
  }
}

import { backoffMs, pause } from "./backoff.js";
import type { Client, Query, WatchEvent } from "./client.js";
import { definitionUid, notInstalled } from "./definition.js";
import { ApiError, hasCode } from "./errors.js";
import type { AnyObject, ApiResource } from "./objects.js";

export interface Subscription extends Query {
  /** Changes only: the list just finds where to start. */
  firstItemOnly?: boolean;
  /** Report no object as gone until a live read shows that its CRD is not going too. */
  confirmDeletions?: boolean;
}

export interface Sink {
  /** Shrinks an object to what is worth holding. */
  keep(object: AnyObject): AnyObject;
  listing(): void;
  listed(objects: AnyObject[], resourceVersion: string): void;
  changed(object: AnyObject, deleted: boolean): void;
  /** The watch is open and has covered everything up to this version. */
  watching(resourceVersion: string): void;
  /** Another attempt always follows. */
  failed(error: unknown, failuresInARow: number): void;
}

type State = { step: "list" } | { step: "watch"; from: string; definition: string | undefined };

const MISSING_KIND_POLL_MS = 3000;

/** An object with a finalizer is deleted by a mere update. */
const isDeletion = ({ type, object }: WatchEvent): boolean => type === "DELETED" || !!object.metadata.deletionTimestamp;

const needsRelist = (error: unknown): boolean =>
  hasCode(error, 404, 410) || (error instanceof ApiError && error.causes.includes("ResourceVersionTooLarge"));

/** Keeps a sink in step with the server until the signal aborts. It never gives up and never throws. */
export async function listWatch(
  client: Client,
  resource: ApiResource,
  subscription: Subscription,
  sink: Sink,
  signal: AbortSignal,
): Promise<void> {
  const readDefinition = async (): Promise<string | undefined> =>
    subscription.confirmDeletions ? definitionUid(client, resource, signal) : undefined;
  let state: State = { step: "list" };
  let failures = 0;
  let wasCustom = false;

  async function list(): Promise<State> {
    const definition = await readDefinition();
    if (wasCustom && !definition) throw notInstalled(resource);
    sink.listing();
    const { items, resourceVersion } = await client.list(resource, subscription, (item) => sink.keep(item), signal);
    if ((await readDefinition()) !== definition) throw notInstalled(resource);
    wasCustom = definition !== undefined;
    if (!signal.aborted) sink.listed(items, resourceVersion);
    return { step: "watch", from: resourceVersion, definition };
  }

  async function watch(position: State & { step: "watch" }): Promise<void> {
    const openedAt = performance.now();
    // A reinstalled CRD is a new collection, in which the old position means nothing.
    if (failures > 0 && (await readDefinition()) !== position.definition) throw notInstalled(resource);
    for await (const events of client.watch(resource, subscription, position.from, signal)) {
      const confirm = position.definition !== undefined && events.some(isDeletion);
      if (confirm && (await readDefinition()) !== position.definition) throw notInstalled(resource);
      if (signal.aborted) return;
      for (const { type, object } of events) {
        position.from = object.metadata.resourceVersion ?? position.from;
        if (type !== "BOOKMARK") sink.changed(sink.keep(object), type === "DELETED");
      }
      if (events.length > 0 || performance.now() - openedAt > 10_000) failures = 0;
      sink.watching(position.from);
    }
    // A server that ends every watch at once must not be asked in a tight loop.
    failures = performance.now() - openedAt < 1000 ? failures + 1 : 1;
    await pause(backoffMs(failures, 50, 5000), signal);
  }

  while (!signal.aborted) {
    try {
      if (state.step === "list") state = await list();
      else await watch(state);
    } catch (error) {
      if (signal.aborted) return;
      failures++;
      if (needsRelist(error)) state = { step: "list" };
      sink.failed(error, failures);
      const asked = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
      const capMs = hasCode(error, 404) ? MISSING_KIND_POLL_MS : 10_000;
      await pause(Math.max(asked, backoffMs(failures, 100, capMs)), signal);
    }
  }
}

import type { Subscription } from "../../kube/list-watch.js";
import { isNewerVersion, nameKey, type AnyObject, type ObjectName } from "../../kube/objects.js";
import { matchesSelector } from "../../kube/selectors.js";
import type { Kind } from "../api/kind.js";
import { equal } from "../values.js";
import { Follower, type ClusterLink, type FollowerHost } from "./follower.js";
import { Store, type Change } from "./store.js";

/** What we know of an object that the watch has yet to tell: its version, or that this uid is gone. */
interface Lead {
  version?: string;
  goneUid?: string;
}

/** Every object that matches a subscription, our own writes included. It never steps back to an older version. */
export class Feed extends Follower {
  /** The uid of the CRD at the last list. Undefined for a built-in kind, and in a preview. */
  definition?: string;
  readonly store: Store;
  private readonly leads = new Map<string, Lead>();
  private position?: string;

  constructor(kind: Kind, scope: Subscription, link: ClusterLink, host: FollowerHost, onStop: () => void) {
    super(kind, scope, link, host, onStop);
    this.store = new Store(kind);
  }

  /** Whether an object that is not here does not exist. */
  get complete(): boolean {
    return !this.subscription.selector;
  }

  /** Keeps the watch open, and tells of each change of an object or of `unknown`, until the returned function is called. */
  subscribe(onChange: (change: Change) => void, onState?: () => void): () => void {
    const unpin = this.pin();
    this.store.listeners.add(onChange);
    if (onState) this.stateListeners.add(onState);
    return () => {
      this.store.listeners.delete(onChange);
      if (onState) this.stateListeners.delete(onState);
      unpin();
    };
  }

  /** Whether the watch would show this object. */
  covers(object: AnyObject): boolean {
    const { metadata } = object;
    const { namespace = metadata.namespace, selector = {} } = this.subscription;
    return namespace === metadata.namespace && matchesSelector(selector, metadata.labels) && !this.ignores(object);
  }

  held(): { name: ObjectName; object: AnyObject }[] {
    return [...this.store.objects.values()].map((object) => ({ name: object.metadata, object }));
  }

  /** A list mostly repeats what is held. Versions alone cannot tell, since a restored etcd gives them out again. */
  keep(object: AnyObject): AnyObject {
    const kept = this.receive(object);
    const held = this.position === undefined && this.store.objects.get(nameKey(object.metadata));
    return held && equal(held, kept) ? held : kept;
  }

  /** A list is at least as new as all that was learnt before it began, even if etcd was restored meanwhile. */
  override listing(isFirstPage: boolean): void {
    if (isFirstPage) {
      this.leads.clear();
      this.position = undefined;
    }
    super.listing(isFirstPage);
  }

  override listed(objects: AnyObject[], resourceVersion: string, definition?: string): void {
    this.definition = definition;
    const wanted = objects.filter((object) => !this.ignores(object));
    const listed = new Map(wanted.map((object) => [nameKey(object.metadata), object]));
    for (const [key, { version, goneUid }] of this.leads) {
      const stillAhead = goneUid ? listed.get(key)?.metadata.uid === goneUid : isNewerVersion(version, resourceVersion);
      if (!stillAhead) this.leads.delete(key);
    }
    for (const key of this.store.objects.keys()) {
      if (!listed.has(key) && !this.leads.has(key)) this.store.set(key, undefined, false);
    }
    for (const [key, object] of listed) {
      if (!this.leads.has(key) && object !== this.store.objects.get(key)) this.store.set(key, object, false);
    }
    this.position = resourceVersion;
    super.listed(objects, resourceVersion);
  }

  override watching(resourceVersion: string): void {
    this.position = resourceVersion;
    super.watching(resourceVersion);
  }

  changed(object: AnyObject, isDeleted: boolean): void {
    const deleted = isDeleted || this.ignores(object);
    const key = nameKey(object.metadata);
    const { uid, resourceVersion } = object.metadata;
    const lead = this.leads.get(key);
    this.position = resourceVersion;
    if (lead?.goneUid !== undefined && lead.goneUid === uid && !deleted) return;
    if (lead?.version !== undefined && isNewerVersion(lead.version, resourceVersion)) return;
    this.leads.delete(key);
    const isEcho = lead?.version === resourceVersion && this.store.objects.has(key) !== deleted;
    if (!isEcho) this.store.set(key, deleted ? undefined : object);
  }

  learn(name: ObjectName, object: AnyObject | undefined, formerUid?: string): void {
    const key = nameKey(name);
    const held = this.store.objects.get(key);
    if (!object) {
      if (!held || held.metadata.uid !== formerUid) return;
      // With a version in the lead, the watch may still bring older incarnations too.
      this.leads.set(key, { version: this.leads.get(key)?.version, goneUid: formerUid });
      this.store.set(key, undefined);
      return;
    }
    const version = object.metadata.resourceVersion;
    const belongs = this.covers(object);
    if (this.hasPassed(object) || !isNewerVersion(version, held?.metadata.resourceVersion)) return;
    if (!belongs && !held) return;
    this.leads.set(key, { version });
    this.store.set(key, belongs ? this.keep(object) : undefined);
  }

  private ignores({ metadata }: AnyObject): boolean {
    const { annotation } = this.subscription;
    return annotation !== undefined && metadata.annotations?.[annotation] === undefined;
  }

  /** Whether the watch is already past this version, and so knows better. */
  private hasPassed(object: AnyObject): boolean {
    return this.position !== undefined && !isNewerVersion(object.metadata.resourceVersion, this.position);
  }
}

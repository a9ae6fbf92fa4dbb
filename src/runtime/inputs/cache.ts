import type { Subscription } from "../../kube/list-watch.js";
import { isRecord, type AnyObject, type ObjectName } from "../../kube/objects.js";
import { isRemote, type Kind } from "../api/kind.js";
import type { ClusterApi } from "../clusters/index.js";
import { Source, type Tracker } from "../graph.js";
import { redactorOf, redactProblem, type Redactor } from "../redaction/index.js";
import { ensure } from "../values.js";
import { Feed } from "./feed.js";
import type { ClusterLink, Follower, FollowerHost } from "./follower.js";
import { NamedFeed } from "./named-feed.js";

/** All watches. Each starts when it is first needed and stops when it no longer is. */
export class Cache {
  readonly redactor: Redactor;
  private readonly links = new Map<string, ClusterLink>();
  private readonly byType = new Map<string, Map<string, Follower>>();
  private readonly doubted = new Set<Follower>();
  private readonly doubtsChanged = new Source();
  private readonly host: FollowerHost;
  /** Gathered only when a message would lose something that looks like a name, which is rare. */
  private names?: Set<unknown>;

  /** `fixed` gives the clusters known at start-up: the operator's own, and those named with `@`. */
  constructor(
    private readonly fixed: (cluster: string) => ClusterApi,
    host: Omit<FollowerHost, "setDoubted" | "redactor" | "received">,
  ) {
    const setDoubted = (follower: Follower, isDoubted: boolean): void => {
      if (isDoubted === this.doubted.has(follower)) return;
      if (isDoubted) this.doubted.add(follower);
      else this.doubted.delete(follower);
      this.doubtsChanged.changed();
    };
    this.redactor = redactorOf(host.observer);
    this.redactor.isName = (text) => (this.names ??= this.gatherNames()).has(text);
    this.host = { ...host, setDoubted, redactor: this.redactor, received: () => (this.names = undefined) };
  }

  /** The watches that may have missed changes. */
  doubts(reader: Tracker): ReadonlySet<Follower> {
    reader.track(this.doubtsChanged);
    return this.doubted;
  }

  link(cluster: string): ClusterLink {
    return ensure(this.links, cluster, () => ({
      api: isRemote(cluster) ? undefined : this.fixed(cluster),
      followers: new Set(),
    }));
  }

  isRead(cluster: string): boolean {
    return (this.links.get(cluster)?.followers.size ?? 0) > 0;
  }

  /** Gives a member cluster a new connection, or the reason why it has none. */
  reconnect(cluster: string, { api, problem }: Pick<ClusterLink, "api" | "problem">): void {
    const link = this.link(cluster);
    const former = link.api;
    Object.assign(link, { api, problem: problem && redactProblem(problem, this.redactor) });
    for (const follower of link.followers) follower.start();
    former?.close();
    if (!api && link.followers.size === 0) this.links.delete(cluster);
  }

  feed(kind: Kind, scope: Subscription = { selector: kind.selector, confirmDeletions: true }): Feed {
    const id = scope.selector ? kind.view + JSON.stringify(scope) : kind.view;
    return this.follower(kind, id, (link, onStop) => new Feed(kind, scope, link, this.host, onStop));
  }

  named(kind: Kind): NamedFeed {
    return this.follower(kind, `${kind.view}named`, (link, onStop) => new NamedFeed(kind, link, this.host, onStop));
  }

  /** Tells every watch of the kind what a write or a live read showed. */
  learn(kind: Kind, name: ObjectName, object: AnyObject | undefined, formerUid?: string): void {
    for (const follower of this.byType.get(kind.type)?.values() ?? []) {
      if (follower.kind.version === kind.version) follower.learn(name, object, formerUid);
    }
  }

  followers(): Follower[] {
    return [...this.byType.values()].flatMap((followers) => [...followers.values()]);
  }

  stop(): void {
    for (const follower of this.followers()) follower.stop();
    for (const [cluster, { api }] of this.links) if (isRemote(cluster)) api?.close();
  }

  /** The names, namespaces and hosts of what is held. */
  private gatherNames(): Set<unknown> {
    const names = new Set<unknown>();
    for (const { name, object } of this.followers().flatMap((follower) => follower.held())) {
      const { host, hosts, hostnames } = isRecord(object?.spec) ? object.spec : ({} as Record<string, unknown>);
      for (const text of [name.name, name.namespace, host, hosts, hostnames].flat()) names.add(text);
    }
    return names;
  }

  private follower<F extends Follower>(
    kind: Kind,
    id: string,
    create: (link: ClusterLink, onStop: () => void) => F,
  ): F {
    const followers = ensure(this.byType, kind.type, () => new Map<string, Follower>());
    const existing = followers.get(id);
    if (existing) return existing as F;
    const follower = create(this.link(kind.cluster), () => followers.delete(id));
    followers.set(id, follower);
    follower.start();
    return follower;
  }
}

import { ApiError, hasCode, messageOf } from "../../kube/errors.js";
import type { Sink, Subscription } from "../../kube/list-watch.js";
import type { AnyObject, ObjectName } from "../../kube/objects.js";
import { describeType, isRemote, type Kind } from "../api/kind.js";
import type { Problem } from "../api/problem.js";
import type { ClusterApi } from "../cluster-api.js";
import { LOADING, Source, Unknown, type Computation } from "../graph.js";
import { equal } from "../values.js";

/** A cluster as its followers see it. With neither field set, it is still being looked up. */
export interface ClusterLink {
  api?: ClusterApi;
  problem?: Problem;
  readonly followers: Set<Follower>;
}

export interface FollowerHost {
  fieldManager: string;
  /** Called when a kind becomes unreadable, and with no problem when it is readable again. */
  report(kind: Kind, problem?: Problem): void;
  /** Holds the followers whose content is in use although they may have missed changes. */
  lagging: Set<Follower>;
  caughtUp(): void;
}

export const CRD_MISSING = "CRDMissing";
const TOLERATED_FAILURES = 3;
/** The server does not say when a reopened watch has delivered what was missed. */
const CATCH_UP_MS = 1000;

export function readProblem(kind: Kind, error: unknown): Problem {
  const cause = { severity: "Error", message: `Cannot read ${describeType(kind)}: ${messageOf(error)}` } as const;
  if (hasCode(error, 404)) {
    const message = `Waiting for ${describeType(kind)} (${kind.version}), which the cluster does not serve`;
    return { ...cause, reason: CRD_MISSING, message, remedy: "Install its CRD. Work starts when it appears." };
  }
  if (hasCode(error, 403)) return { ...cause, reason: "Forbidden", remedy: "Grant that verb on that resource." };
  if (error instanceof ApiError || !isRemote(kind.cluster)) {
    return { ...cause, reason: "ReadFailed", remedy: "Check the API server and the credentials. The read is retried." };
  }
  return {
    severity: "Error",
    reason: "ClusterUnreachable",
    message: `Cluster ${kind.cluster} does not answer: ${messageOf(error)}`,
    remedy: "Check the cluster and its kubeconfig. Nothing there is changed meanwhile.",
  };
}

/** One watch on one kind: its life, and whether what it has seen can be trusted. */
export abstract class Follower implements Sink {
  /** Undefined while the content is usable. */
  unknown: Unknown | undefined = LOADING;
  /** Since when the watch has not been open. */
  brokenSince: number | undefined = Date.now();
  readonly stateListeners = new Set<() => void>();
  readonly availability = new Source(undefined, () => this.stopIfUnused());
  private pins = 0;
  private running?: AbortController;
  private hasListed = false;
  private catchingUp?: NodeJS.Timeout;

  constructor(
    readonly kind: Kind,
    private readonly subscription: Subscription,
    protected readonly link: ClusterLink,
    protected readonly host: FollowerHost,
    private readonly onStop: () => void,
  ) {}

  abstract keep(object: AnyObject): AnyObject;
  abstract changed(object: AnyObject, deleted: boolean): void;
  /** Takes in what a write or a live read showed, which the watch may not have reached yet. */
  abstract learn(name: ObjectName, object: AnyObject | undefined, formerUid?: string): void;

  get absent(): boolean {
    return this.unknown?.problem?.reason === CRD_MISSING;
  }

  /** Starts, or starts again on a cluster's new connection. */
  start(): void {
    this.link.followers.add(this);
    this.running?.abort();
    this.running = new AbortController();
    this.hasListed = false;
    this.become(this.link.problem ? new Unknown(this.link.problem) : LOADING);
    this.link.api?.follow(this.kind, this.subscription, this, this.running.signal);
  }

  stop(): void {
    if (!this.link.followers.delete(this)) return;
    this.running?.abort();
    this.setLagging(false);
    this.onStop();
  }

  /** Keeps the watch open until the returned function is called. */
  pin(): () => void {
    this.pins++;
    return () => {
      this.pins--;
      this.stopIfUnused();
    };
  }

  /** Throws unless the content is usable. */
  require(reader: Computation): void {
    reader.track(this.availability);
    if (this.unknown) throw this.unknown;
  }

  listing(): void {
    this.setLagging(!this.unknown);
  }

  listed(_objects: AnyObject[], _resourceVersion: string): void {
    this.hasListed = true;
    this.setLagging(false);
    this.become(undefined);
  }

  watching(_resourceVersion: string): void {
    this.brokenSince = undefined;
    if (this.unknown) this.setLagging(true);
    if (this.host.lagging.has(this)) this.catchingUp ??= setTimeout(() => this.setLagging(false), CATCH_UP_MS).unref();
    this.become(undefined);
  }

  failed(error: unknown, failuresInARow: number): void {
    this.brokenSince ??= Date.now();
    const refused = hasCode(error, 403, 404);
    // While our own server is down nothing can be written or reported, and the cache is as good as any.
    const outage = this.hasListed && !isRemote(this.kind.cluster) && !(error instanceof ApiError);
    if (refused || (failuresInARow > TOLERATED_FAILURES && !outage)) {
      const problem = readProblem(this.kind, error);
      // The wording of a lasting failure varies, and status should not follow it.
      if (problem.reason !== this.unknown?.problem?.reason) this.become(new Unknown(problem));
    }
    this.setLagging(!this.unknown);
  }

  private setLagging(lagging: boolean): void {
    clearTimeout(this.catchingUp);
    this.catchingUp = undefined;
    if (lagging) this.host.lagging.add(this);
    else if (this.host.lagging.delete(this)) this.host.caughtUp();
  }

  private stopIfUnused(): void {
    if (this.pins === 0 && this.availability.dependents.size === 0) this.stop();
  }

  private become(unknown: Unknown | undefined): void {
    if (unknown === this.unknown) return;
    if (!equal(unknown?.problem, this.unknown?.problem)) this.host.report(this.kind, unknown?.problem);
    this.unknown = unknown;
    this.availability.changed();
    for (const listener of this.stateListeners) listener();
  }
}

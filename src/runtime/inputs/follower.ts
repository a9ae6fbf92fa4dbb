import { Silence } from "../../kube/errors.js";
import type { Sink, Subscription } from "../../kube/list-watch.js";
import { isNewerVersion, type AnyObject, type ObjectName } from "../../kube/objects.js";
import type { Cancel, Clock } from "../../kube/time.js";
import { Secret } from "../api/core-kinds.js";
import { describeType, type Kind } from "../api/kind.js";
import type { Problem } from "../api/problem.js";
import type { ClusterApi } from "../clusters/index.js";
import { LOADING, Source, Unknown, type Tracker } from "../graph.js";
import type { Redactor } from "../redaction/index.js";
import { equal } from "../values.js";
import {
  CRD_MISSING,
  isLasting,
  isOwnOutage,
  isPastTolerance,
  isRequestFailure,
  PATIENCE_MS,
  readProblem,
} from "./read-failure.js";
import type { ReadObserver } from "./read-observer.js";
import { shareParts } from "./shared-values.js";
import { shrink } from "./shrink.js";

/** A cluster as its followers see it. With neither field set, it is still being looked up. */
export interface ClusterLink {
  api?: ClusterApi;
  problem?: Problem;
  readonly followers: Set<Follower>;
}

export interface FollowerHost {
  fieldManager: string;
  observer: ReadObserver;
  redactor: Redactor;
  /** Called for each version of an object that is taken in. */
  received(): void;
  clock: Clock;
  /** A promise while the engine is too far behind to take more changes. */
  backlog(): Promise<void> | undefined;
  /** A watch is doubted while its content is in use although it may have missed changes. */
  setDoubted(follower: Follower, isDoubted: boolean): void;
}

/** The values that a projection of a Secret has kept. One that keeps only a digest must not cost the Secret's size. */
function valuesKept({ data }: AnyObject, { metadata, ...projection }: AnyObject): string[] {
  const kept = JSON.stringify(projection);
  const isKept = (value: string): boolean =>
    kept.includes(value) || kept.includes(JSON.stringify(Buffer.from(value, "base64").toString()).slice(1, -1));
  return Object.values((data ?? {}) as Record<string, string>).filter(isKept);
}

/** One watch on one kind: its life, and whether what it has seen can be trusted. */
export abstract class Follower implements Sink {
  /** Undefined while the content is usable. */
  unknown: Unknown | undefined = LOADING;
  /** Since when the watch has not been open. */
  brokenSince: number | undefined;
  protected readonly stateListeners = new Set<() => void>();
  readonly availability = new Source(undefined, () => this.stopIfUnused());
  /** Whether nothing has failed since the last list. */
  protected isUnbroken = false;
  private pins = 0;
  private running?: AbortController;
  private hasListed = false;
  private cancelWatchdog?: Cancel;
  private lastError?: unknown;
  /** The latest version that a list or the watch has shown. */
  private reached?: string;

  constructor(
    readonly kind: Kind,
    readonly subscription: Subscription,
    protected readonly link: ClusterLink,
    protected readonly host: FollowerHost,
    private readonly onStop: () => void,
  ) {
    this.brokenSince = host.clock.now();
  }

  /** The objects that it answers for, with none where it knows that there is none. */
  abstract held(): { name: ObjectName; object?: AnyObject }[];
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
    this.reached = undefined;
    this.expectProgress(this.link.api !== undefined);
    this.link.api?.follow(this.kind, this.subscription, this, this.running.signal);
  }

  stop(): void {
    if (!this.link.followers.delete(this)) return;
    this.running?.abort();
    this.expectProgress(false);
    this.host.setDoubted(this, false);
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
  require(reader: Tracker): void {
    reader.track(this.availability);
    if (this.unknown) throw this.unknown;
  }

  listing(_isFirstPage: boolean): void {
    this.expectProgress(true);
    this.host.setDoubted(this, !this.unknown);
  }

  listed(_objects: AnyObject[], resourceVersion: string): void {
    if (isNewerVersion(this.reached, resourceVersion)) this.host.observer.wentBack?.(describeType(this.kind));
    this.reached = resourceVersion;
    this.hasListed = this.isUnbroken = true;
    this.expectProgress(true);
    this.host.setDoubted(this, false);
    this.become(undefined);
  }

  watching(resourceVersion: string): void {
    this.reached = resourceVersion;
    this.brokenSince = this.lastError = undefined;
    this.expectProgress(false);
    this.become(undefined);
  }

  failed(cause: unknown, failuresInARow: number): void {
    const { observer, redactor } = this.host;
    const error = redactor.error(cause);
    const isNews = this.lastError === undefined;
    this.brokenSince ??= this.host.clock.now();
    this.lastError = error;
    this.isUnbroken = false;
    if (isNews && !isRequestFailure(error)) observer.threw?.("engine", error);
    const neverWorked = !this.hasListed && isPastTolerance(failuresInARow);
    if (neverWorked || isLasting(error, failuresInARow, this.kind.cluster, this.link.api)) this.giveUp(error);
    else if (isNews && this.hasListed) observer.interrupted?.(describeType(this.kind), error);
    if (!this.cancelWatchdog) this.expectProgress(true);
    this.host.setDoubted(this, !this.unknown);
  }

  backlog(): Promise<void> | undefined {
    return this.host.backlog();
  }

  /** What is held of an object. Every object that a controller can see passes here, so no Secret goes unnoticed. */
  protected receive(object: AnyObject): AnyObject {
    const { redactor, fieldManager } = this.host;
    this.host.received();
    try {
      const kept = shrink(this.kind, object, fieldManager);
      // What a projection or a schema has made may be more than JSON.
      if (this.link.api?.watches && !this.kind.project && !this.kind.schema) shareParts(kept);
      if (!this.kind.project || object.kind !== Secret.kind) redactor.learn(kept);
      else redactor.learnValues(kept, valuesKept(object, kept), true);
      return kept;
    } catch (error) {
      redactor.learn(object);
      throw redactor.error(error);
    }
  }

  /** A server that accepts requests and says nothing takes minutes to fail often enough. */
  private expectProgress(isExpected: boolean): void {
    this.cancelWatchdog?.();
    const overdue = (): void => {
      if (isOwnOutage(this.kind.cluster, this.link.api)) return this.expectProgress(true);
      this.giveUp(this.lastError ?? new Silence(`no reply within ${PATIENCE_MS / 1000} s`));
      this.host.setDoubted(this, false);
    };
    this.cancelWatchdog =
      isExpected && this.link.api?.watches ? this.host.clock.after(PATIENCE_MS, overdue) : undefined;
  }

  private giveUp(error: unknown): void {
    const problem = readProblem(this.kind, error);
    // The wording of a lasting failure varies, and status should not follow it.
    if (problem.reason !== this.unknown?.problem?.reason) this.become(new Unknown(problem));
  }

  private stopIfUnused(): void {
    if (this.pins === 0 && !this.availability.isRead) this.stop();
  }

  private become(unknown: Unknown | undefined): void {
    if (unknown === this.unknown) return;
    const problem = unknown?.problem;
    const isNews = !equal(problem, this.unknown?.problem);
    this.unknown = unknown;
    if (isNews)
      this.host.observer.readable?.(
        describeType(this.kind),
        problem && this.absent ? { ...problem, severity: "Warning" } : problem,
      );
    this.availability.changed();
    for (const listener of this.stateListeners) listener();
  }
}

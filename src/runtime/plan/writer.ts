import { backoffMs } from "../../kube/backoff.js";
import { ApiError, ConnectionError, hasCode } from "../../kube/errors.js";
import type { AnyObject } from "../../kube/objects.js";
import type { Exclusion } from "../api/output.js";
import type { ClusterApi } from "../cluster-api.js";
import type { Observer } from "../observer.js";
import { ensure } from "../values.js";
import { fingerprint, matches } from "./content.js";
import type { Step } from "./verdict.js";
import { Lanes } from "./lanes.js";
import { Locks } from "./locks.js";
import type { Mark } from "./mark.js";
import { attemptOf, noteRepair } from "./pacing.js";
import type { Planner } from "./planner.js";
import type { Target } from "./target.js";
import { writeProblem } from "./write-problem.js";

export interface WriterHost {
  planner: Planner;
  observer: Observer;
  apiOf(cluster: string): ClusterApi | undefined;
  mayWrite(): boolean;
  /** Whether a live read shows that the mark's parent is gone. */
  parentIsGone(mark: Mark): Promise<boolean>;
  track(work: Promise<unknown>): void;
}

/** When one change yields more steps than this, they are a backlog. */
const LIVE_BATCH = 32;
/** Losing a race is no failure, until it has happened this often in a row. */
const FREE_RACES = 5;
const FIRST_RETRY_MS = 200;
const LAST_RETRY_MS = 30_000;

const controllerOf = (target: Target): string => {
  for (const { owner } of target.claims) return owner.controller;
  return target.removal?.owner.controller ?? target.mark?.controller ?? "engine";
};

/** Takes the planner's steps, a few at a time per cluster, and tells it what came of them. */
export class Writer {
  /** The steps under way, and when each began. */
  readonly active = new Map<Target, { controller: string; since: number }>();
  /** Once set, no further step starts. */
  halted = false;
  private readonly queues = new Map<string, Lanes>();
  readonly queued = new Map<Target, { controller: string; since: number }>();
  private readonly locks = new Locks<Target>((target) => this.host.planner.retry(target));

  constructor(private readonly host: WriterHost) {}

  /** Call only when the graph and the planner have settled, so that no step rests on a stale wish. */
  dispatch(): void {
    const { planner, observer } = this.host;
    const lane = planner.ready.size > LIVE_BATCH ? "backlog" : "live";
    for (const target of planner.ready) {
      const queue = ensure(this.queues, target.kind.cluster, () => new Lanes());
      if (!queue.add(target, target.failure?.problem ? "backlog" : lane)) continue;
      const controller = controllerOf(target);
      this.queued.set(target, { controller, since: performance.now() });
      observer.queued?.(controller, target.failure !== undefined);
    }
    planner.ready.clear();
    if (this.halted) return;

    for (const [cluster, queue] of this.queues) {
      for (let target; planner.settled && (target = queue.take());) {
        const { controller = "engine", since = 0 } = this.queued.get(target) ?? {};
        this.queued.delete(target);
        observer.dequeued?.(controller, (performance.now() - since) / 1000);
        const step = planner.nextStep(target);
        // A standby still reads, or it would pile up doubts about all that the leader deletes.
        if (step && (step.purpose === "read" || this.host.mayWrite())) this.start(target, step, queue, controller);
        else if (!target.busy) this.locks.leave(target);
      }
      if (queue.depth === 0 && queue.active === 0) this.queues.delete(cluster);
    }
  }

  private start(target: Target, step: Step, queue: Lanes, controller: string): void {
    const { planner, observer } = this.host;
    const claim = "claim" in step ? step.claim : undefined;
    const exclusions = (claim?.output.exclusive || []).map((one) => (typeof one === "string" ? { key: one } : one));
    const applies = ({ toCreate }: Exclusion): boolean => !toCreate || !target.mark;
    if (!this.locks.acquire(target, exclusions.filter(applies))) return;

    const since = performance.now();
    target.busy = true;
    const author = claim
      ? { controller: claim.owner.controller, parent: claim.owner.parent, item: claim.item }
      : target.mark;
    if (author && step.purpose !== "read") planner.echoes.begin(target, author);
    queue.active++;
    this.active.set(target, { controller, since });
    if (claim) planner.targets.linkNeeds(target, claim.needs);
    const finish = (): void => {
      target.busy = false;
      queue.active--;
      this.active.delete(target);
      observer.worked?.(controller, (performance.now() - since) / 1000, target.failure?.problem);
      planner.targets.linkNeeds(target);
      planner.review(target);
      this.locks.leave(target);
    };
    this.host.track(this.take(target, step, controller).finally(finish));
  }

  private async take(target: Target, step: Step, controller: string): Promise<void> {
    const { targets } = this.host.planner;
    const judged = target.live;
    try {
      if (step.purpose === "read") {
        await this.read(target);
        if (target.failure?.attempt === "read") target.failure = undefined;
        return;
      }
      if (step.purpose === "sweep" && target.mark && !(await this.host.parentIsGone(target.mark))) {
        throw new ConnectionError("its parent exists, or its kind does not, though the watch has yet to say so");
      }
      if (step.purpose === "repair" && !target.failure) noteRepair(target);
      const result = await this.api(target).write(target.kind, step.write);
      targets.learn(target, result, judged?.metadata.uid);
      if (result) this.noteNormalisation(target, step, result);
      target.failure = undefined;
      target.writtenAt = Date.now();
      if (step.purpose === "withdraw") target.fulfilled = undefined;
      this.host.observer.wrote?.(controller, target, step, result);
    } catch (error) {
      // Whatever the error, the write may have happened, or the object may not be what the cache says.
      target.doubted = true;
      if (step.purpose !== "read") await this.read(target).catch(() => undefined);
      this.noteFailure(target, step, error, judged, controller);
    }
  }

  private api(target: Target): ClusterApi {
    const api = this.host.apiOf(target.kind.cluster);
    if (!api) throw new ConnectionError(`there is no connection to the cluster ${target.kind.cluster}`);
    return api;
  }

  private async read(target: Target): Promise<void> {
    const formerUid = target.live?.metadata.uid;
    this.host.planner.targets.learn(target, await this.api(target).get(target.kind, target.name), formerUid);
  }

  /** Defaults and mutating webhooks make the stored object differ from ours. That is not drift. */
  private noteNormalisation(target: Target, step: Step, result: AnyObject): void {
    const claim =
      ("claim" in step ? step.claim : undefined) ?? (step.purpose === "annotate" ? target.fulfilled : undefined);
    if (!claim || claim.output.createOnly) return;
    const desired = claim.desired(this.host.planner.identity);
    target.normalised = matches(target.kind, result, desired)
      ? undefined
      : { fingerprint: fingerprint(target.kind, result, desired), recorded: step.purpose === "annotate" };
  }

  private noteFailure(
    target: Target,
    step: Step,
    error: unknown,
    judged: AnyObject | undefined,
    controller: string,
  ): void {
    const count = (target.failure?.count ?? 0) + 1;
    const moved = target.live?.metadata.resourceVersion !== judged?.metadata.resourceVersion;
    const lostRace = !target.doubted && (hasCode(error, 409) || (moved && !hasCode(error, 401, 403, 429)));
    if ((lostRace && count <= FREE_RACES) || (step.purpose !== "read" && !this.host.mayWrite())) {
      target.failure = { ...target.failure, attempt: undefined, count, retryAt: 0 };
      return;
    }
    const problem = writeProblem(target, step, error);
    const asked = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
    const retryAt = Date.now() + Math.max(asked, backoffMs(count, FIRST_RETRY_MS, LAST_RETRY_MS));
    if (problem.message !== target.failure?.problem?.message) this.host.observer.failed?.(controller, problem);
    // A failed read after a failed write must not hide that the write failed.
    const attempt = step.purpose === "read" ? (target.failure?.attempt ?? "read") : attemptOf(step);
    target.failure = { problem, attempt, count, retryAt };
  }
}

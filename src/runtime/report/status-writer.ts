import { backoffMs } from "../../kube/backoff.js";
import type { Client } from "../../kube/client.js";
import { hasCode } from "../../kube/errors.js";
import { isRecord, type AnyObject } from "../../kube/objects.js";
import { problemText, refTo, type Problem } from "../api/problem.js";
import type { Parent } from "../derive/parent.js";
import { INSTANCE } from "../plan/mark.js";
import { patchInPlace } from "../patches.js";
import { equal } from "../values.js";
import type { EventRecorder, Notice } from "./events.js";
import { hasStandardStatus, problemKey, problemsOf, statusOf, withTransitionTimes } from "./report.js";
import { conditionsIn, withOthersFields } from "./status-merge.js";
import { StatusPacing } from "./status-pacing.js";

export interface StatusHost {
  client: Client;
  events: EventRecorder;
  mayWrite(): boolean;
  guard(): void;
  /** Brings derivations and plans up to date. */
  settle(): void;
  failed(parent: Parent, error: unknown): void;
  noticed(parent: Parent, problem: Problem): void;
}

interface Progress {
  writing: boolean;
  busySince?: number;
  failures: number;
  /** Our last status, and what the cache holds while that stands. The server drops what the CRD lacks. */
  settled?: { status: object; cached: unknown };
  /** The types of condition that are ours. */
  conditions: Set<string>;
  pacing: StatusPacing;
  /** Ends a delay. It is apart from the other timers, which count as work to do. */
  delay?: NodeJS.Timeout;
  announced: Set<string>;
}

const SETTLE_MS = 50;
/** Work that takes less than this never shows, so one repaired object costs no status write. */
const BUSY_MS = 2000;
const CONCURRENT_WRITES = 8;
const RACES_BEFORE_WARNING = 3;
/** Events about the parent itself, per status write. Its status lists more. */
const MAX_EVENTS = 5;

function progressAtStart(parent: Parent): Progress {
  const standard = hasStandardStatus(parent) ? ["Ready", "Reconciling", "Stalled"] : [];
  const conditions = new Set([...standard, ...(parent.runner.controller.conditions ?? [])]);
  return { writing: false, failures: 0, announced: new Set(), conditions, pacing: new StatusPacing() };
}

/** The one place that writes status, and the Events that go with it. */
export class StatusWriter {
  private readonly progress = new WeakMap<Parent, Progress>();
  private readonly timers = new Map<Parent, NodeJS.Timeout>();
  private readonly due = new Set<Parent>();
  private writing = 0;

  constructor(private readonly host: StatusHost) {}

  schedule(parent: Parent, delayMs = SETTLE_MS): void {
    if (!this.progress.has(parent)) this.progress.set(parent, progressAtStart(parent));
    if (this.timers.has(parent)) return;
    const fire = (): void => {
      this.timers.delete(parent);
      if (parent.exists) this.due.add(parent);
      else this.due.delete(parent);
      this.pump();
    };
    this.timers.set(parent, setTimeout(fire, delayMs).unref());
  }

  get idle(): boolean {
    return this.timers.size + this.due.size + this.writing === 0;
  }

  /** Also call when this process becomes the leader. */
  pump(): void {
    if (!this.host.mayWrite()) return;
    this.host.settle();
    for (const parent of this.due) {
      if (this.writing >= CONCURRENT_WRITES) return;
      this.due.delete(parent);
      const progress = this.progress.get(parent);
      if (!progress || !parent.exists) continue;
      // A watch that has failed is told of, since the status that stands may have become untrue.
      const { unknown } = parent.runner.feed;
      if (unknown && !unknown.problem?.failedRead) continue;
      if (progress.writing) this.schedule(parent);
      else if (this.isWorthTelling(parent, progress)) void this.write(parent, progress);
    }
  }

  private isWorthTelling(parent: Parent, progress: Progress): boolean {
    const { loading, pending } = parent.tally;
    if (loading + pending === 0) {
      progress.busySince = undefined;
      return true;
    }
    // Half-loaded counts are not facts. Loading always ends, at worst in a problem, and that calls again.
    if (loading > 0 && parent.tally.problems.size === 0) return false;
    const now = Date.now();
    progress.busySince ??= now;
    const patienceMs = loading > 0 ? 10 * BUSY_MS : BUSY_MS;
    if (now - progress.busySince < patienceMs) {
      this.schedule(parent, 200);
      return false;
    }
    progress.busySince = now;
    return true;
  }

  private async write(parent: Parent, progress: Progress): Promise<void> {
    progress.writing = true;
    this.writing++;
    try {
      const problems = problemsOf(parent);
      const status = statusOf(parent, problems) ?? (progress.settled && {});
      const wrote = status !== undefined && (await this.store(parent, progress, status));
      progress.failures = 0;
      this.announce(parent, progress, problems, wrote || !hasStandardStatus(parent));
    } catch (error) {
      // A conflict usually means only that the cache was a moment behind.
      const isNews = progress.failures++ === (hasCode(error, 409) ? RACES_BEFORE_WARNING : 0);
      if (isNews && !hasCode(error, 404)) this.host.failed(parent, error);
      clearTimeout(this.timers.get(parent));
      this.timers.delete(parent);
      this.schedule(parent, backoffMs(progress.failures, 200, 10_000));
    }
    progress.writing = false;
    this.writing--;
    if (this.due.size > 0) this.pump();
  }

  /** Returns whether it wrote. */
  private async store(parent: Parent, progress: Progress, status: object): Promise<boolean> {
    const { controller, inputs } = parent.runner;
    const { client } = this.host;
    const cached = parent.object as AnyObject;
    const { settled, pacing, conditions } = progress;
    const stamped = (stored: unknown): object => withTransitionTimes(status, stored, Date.now());
    for (const { type } of conditionsIn(status)) conditions.add(type);
    if (equal(stamped(cached.status), cached.status) || equal(settled, { status, cached: cached.status })) {
      progress.settled = { status, cached: cached.status };
      pacing.rested();
      return false;
    }
    // A label changes no generation, but ends a contest between instances.
    const gist = { ...status, [INSTANCE]: cached.metadata.labels?.[INSTANCE] };
    if (this.isDelayed(parent, progress, gist)) return false;

    // Only the server knows who wrote the fields that we do not set.
    const isPartial = controller.for.fields ?? controller.for.project;
    const hasOtherFields = isRecord(cached.status) && Object.keys(cached.status).some((field) => !(field in status));
    const mustRead = isPartial || hasOtherFields || progress.failures > 0;
    const live = mustRead ? await client.get(controller.for, cached.metadata) : cached;
    if (!live || live.metadata.uid !== cached.metadata.uid) return false;
    const author = { fieldManager: client.userAgent, conditions, ownsTheRest: hasStandardStatus(parent) };
    const wanted = withOthersFields(live, stamped(live.status), author);
    const isDue = !equal(wanted, live.status ?? {});
    const options = { subresource: "status", guard: () => this.host.guard() } as const;
    const result = isDue
      ? await patchInPlace(client, controller.for, live, { ...live, status: wanted }, options)
      : live;
    if (isDue) pacing.wrote(gist, Date.now());
    progress.settled = { status, cached: parent.runner.feed.keep(result).status };
    inputs.world.cache.learn(controller.for, cached.metadata, result);
    return isDue;
  }

  private isDelayed(parent: Parent, progress: Progress, gist: object): boolean {
    const delay = progress.pacing.delayFor(gist, Date.now());
    if (delay && !progress.delay) this.host.failed(parent, delay.cause);
    clearTimeout(progress.delay);
    progress.delay = delay && setTimeout(() => this.schedule(parent), delay.until - Date.now()).unref();
    return delay !== undefined;
  }

  /** A problem that the stored status already shows was announced before a restart. */
  private announce(parent: Parent, progress: Progress, problems: readonly Problem[], statusChanged: boolean): void {
    const current = new Set<string>();
    const isNew = (key: string): boolean => current.add(key) && !progress.announced.has(key);
    const record = (notice: Notice): void => this.host.events.record(notice);
    let ownEvents = 0;
    for (const problem of problems) {
      if (!isNew(problemKey(problem))) continue;
      const tenant = problem.tenant ? problem.object : undefined;
      if (!tenant && (!statusChanged || ++ownEvents > MAX_EVENTS)) continue;
      this.host.noticed(parent, problem);
      const object = tenant ?? refTo(parent.object);
      record({ object, type: "Warning", reason: problem.reason, message: problemText(problem) });
    }
    for (const announcements of parent.tally.announcements) {
      for (const announcement of announcements) {
        if (isNew(JSON.stringify(announcement))) record({ ...announcement, type: "Normal" });
      }
    }
    progress.announced = current;
  }
}

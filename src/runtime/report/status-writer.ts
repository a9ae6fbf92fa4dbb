import { backoffMs } from "../../kube/backoff.js";
import type { Client } from "../../kube/client.js";
import { hasCode } from "../../kube/errors.js";
import type { AnyObject } from "../../kube/objects.js";
import { problemText, refTo, type Problem } from "../api/problem.js";
import type { Parent } from "../derive/parent.js";
import { equal } from "../values.js";
import type { EventRecorder, Notice } from "./events.js";
import { problemKey, problemsOf, statusOf } from "./report.js";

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
  /** What the server made of our last status, which differs if its CRD lacks a field. */
  written?: { sent: object; stored: unknown };
  announced: Set<string>;
}

const SETTLE_MS = 50;
/** Work that takes less than this never shows, so one repaired object costs no status write. */
const BUSY_MS = 2000;
const CONCURRENT_WRITES = 8;
/** Events about the parent itself, per status write. Its status lists more. */
const MAX_EVENTS = 5;

/** The one place that writes status, and the Events that go with it. */
export class StatusWriter {
  private readonly progress = new WeakMap<Parent, Progress>();
  private readonly timers = new Map<Parent, NodeJS.Timeout>();
  private readonly due = new Set<Parent>();
  private writing = 0;

  constructor(private readonly host: StatusHost) {}

  schedule(parent: Parent, delayMs = SETTLE_MS): void {
    if (!this.progress.has(parent)) this.progress.set(parent, { writing: false, failures: 0, announced: new Set() });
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
      if (!progress || !parent.exists || parent.runner.feed.unknown) continue;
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
    const { controller, inputs } = parent.runner;
    const object = parent.object as AnyObject;
    progress.writing = true;
    this.writing++;
    let wrote = false;
    try {
      const problems = problemsOf(parent);
      const status = statusOf(parent, problems, Date.now());
      const { sent, stored } = progress.written ?? {};
      wrote = !equal(status, object.status) && !(equal(status, sent) && equal(object.status, stored));
      if (wrote) {
        const operations = [
          { op: "test", path: "/metadata/uid", value: object.metadata.uid },
          { op: "add", path: "/status", value: status },
        ];
        const options = { subresource: "status", guard: () => this.host.guard() };
        const result = await this.host.client.patch(controller.for, object.metadata, operations, options);
        progress.written = equal(status, result.status) ? undefined : { sent: status, stored: result.status };
        inputs.world.cache.learn(controller.for, object.metadata, result);
      }
      progress.failures = 0;
      this.announce(parent, progress, problems, wrote);
    } catch (error) {
      if (progress.failures++ === 0 && !hasCode(error, 404)) this.host.failed(parent, error);
      clearTimeout(this.timers.get(parent));
      this.timers.delete(parent);
      this.schedule(parent, backoffMs(progress.failures, 200, 10_000));
    }
    progress.writing = false;
    this.writing--;
    if (wrote) this.pump();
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

import { isRecord, type AnyObject } from "../../kube/objects.js";
import type { Cancel, Clock } from "../../kube/time.js";
import type { Kind } from "../api/kind.js";
import { INSTANCE, parentKey, type ParentId } from "../api/mark.js";
import { refTo, type Problem } from "../api/problem.js";
import { conditionsIn } from "../api/status.js";
import type { Write } from "../clusters/index.js";
import type { Trigger } from "../graph.js";
import { holdProblem } from "../hold-problem.js";
import type { Observer } from "../observer.js";
import { failureAfter } from "../pacing.js";
import type { Gate, Step, StepResult } from "../plan/index.js";
import { problemsOf } from "../problems.js";
import { hasStandardStatus, statusOf, withTransitionTimes } from "../report.js";
import { equal } from "../values.js";
import type { ParentView, View } from "../view.js";
import type { StatusEvents } from "./status-events.js";
import { withOthersFields } from "./status-merge.js";
import { historyAfterWrite, slowdownOf, statusStart, type StatusHistory } from "./status-pacing.js";

export interface StatusHost {
  fieldManager: string;
  clock: Clock;
  events: StatusEvents;
  observer: Observer;
  gate: Pick<Gate, "isOpen" | "propose" | "stepAt" | "isRunning">;
  view: Pick<View, "isCurrent" | "parent" | "hold">;
  /** Asks for a turn, in which what has been proposed is sent. */
  wake(): void;
  /** Tells the cache of a write, and returns the object as the cache holds it. */
  learn(kind: Kind, object: AnyObject): AnyObject;
}

interface Progress {
  uid?: string;
  busySince?: number;
  history: StatusHistory;
  slowdown?: Problem;
  /** Our last status, and what the cache holds while that stands. The server drops what the CRD lacks. */
  stored?: { status: object; cached: unknown };
  /** The types of condition that are ours. */
  conditions: Set<string>;
  announced: Set<string>;
}

interface DueStatus {
  parent: ParentView;
  problems: Problem[];
  status: object;
  /** The status with the instance label, which changes no generation, but ends a contest between instances. */
  gist: object;
}

const BATCH_MS = 50;
/** Work that takes less than this never shows, so one repaired object costs no status write. */
const BUSY_MS = 2000;

const addressOfStatus = (id: ParentId): string => `status of ${parentKey(id)}`;

function progressAtStart(parent: ParentView): Progress {
  const standard = hasStandardStatus(parent) ? ["Ready", "Healthy", "Reconciling", "Stalled"] : [];
  const conditions = new Set([...standard, ...(parent.controller.conditions ?? [])]);
  return { uid: parent.object.metadata.uid, history: {}, announced: new Set(), conditions };
}

/** Proposes a step for each parent whose stored status is out of date. It is sent as any other. */
export class ParentStatuses {
  private readonly progress = new Map<string, Progress>();
  private readonly timers = new Map<string, Cancel>();
  private readonly due = new Map<string, ParentId>();

  constructor(private readonly host: StatusHost) {}

  schedule(id: ParentId, delayMs = BATCH_MS): void {
    const address = addressOfStatus(id);
    if (this.timers.has(address)) return;
    const fire = (): void => {
      this.timers.delete(address);
      const { gate, view } = this.host;
      // A standby keeps only the parents that it will have to look at when it leads.
      const isOfInterest = gate.isOpen() || this.progress.has(address) || (view.parent(id) ?? view.hold(id));
      if (isOfInterest) this.due.set(address, id);
      else this.due.delete(address);
      this.host.wake();
    };
    this.timers.set(address, this.host.clock.after(delayMs, fire));
  }

  /** A status that is slowed on purpose is no work to wait for. */
  get idle(): boolean {
    const { gate } = this.host;
    const isAtRest = ([address, { slowdown }]: [string, Progress]): boolean =>
      slowdown ? !gate.isRunning(address) : !gate.stepAt(address);
    return this.timers.size + this.due.size === 0 && [...this.progress].every(isAtRest);
  }

  /** Call at the end of each turn. In the middle of one, the totals are not facts. */
  review(): void {
    const { gate, view } = this.host;
    if (this.due.size === 0 || !gate.isOpen() || !view.isCurrent()) return;
    const trigger = { steps: 0 };
    for (const [address, id] of this.due) {
      this.due.delete(address);
      if (gate.isRunning(address)) this.schedule(id);
      else this.reviewOne(address, id, trigger);
    }
  }

  private reviewOne(address: string, id: ParentId, trigger: Trigger): void {
    const { view, events } = this.host;
    const parent = view.parent(id);
    const former = this.progress.get(address);
    if (this.host.gate.stepAt(address)) this.propose(address, undefined);
    if (!parent) {
      this.progress.delete(address);
      // A parent that is gone has no status, so its hold is only an Event.
      const hold = view.hold(id);
      if (hold) events.warn(hold.ref, hold.ref, holdProblem(hold));
    }
    if (!parent?.isReportable) return;
    const progress = former && former.uid === parent.object.metadata.uid ? former : progressAtStart(parent);
    this.progress.set(address, progress);
    const step = this.isWorthTelling(parent, progress) ? this.stepFor(parent, progress, trigger) : undefined;
    if (step) this.propose(address, step);
    else progress.history = { ...progress.history, echo: undefined };
  }

  private propose(address: string, step: Step | undefined): void {
    this.host.gate.propose(address, step);
    this.host.wake();
  }

  private isWorthTelling(parent: ParentView, progress: Progress): boolean {
    const { loading, pending, problems } = parent.totals;
    if (loading + pending === 0) {
      progress.busySince = undefined;
      return true;
    }
    // Half-loaded counts are not facts. Loading always ends, at worst in a problem, and that calls again.
    if (loading > 0 && problems === 0) return false;
    const now = this.host.clock.now();
    progress.busySince ??= now;
    const patienceMs = loading > 0 ? 10 * BUSY_MS : BUSY_MS;
    if (now - progress.busySince >= patienceMs) return true;
    this.schedule(parent.id, 200);
    return false;
  }

  private stepFor(parent: ParentView, progress: Progress, trigger: Trigger): Step | undefined {
    const due = this.dueStatus(parent, progress);
    if (!due) return undefined;
    const { controller, id } = parent;
    const cached = parent.object as AnyObject;
    return {
      address: addressOfStatus(id),
      kind: controller.for,
      name: cached.metadata,
      author: id,
      purpose: "status",
      write: this.writeFor(parent, progress, due.status),
      notBefore: statusStart(progress.history, due.gist, controller.statusIntervalMs ?? 0),
      failure: progress.history.failure,
      judged: cached,
      trigger,
      proposer: { finished: (_, result) => this.finished(due, progress, result) },
    };
  }

  /** Undefined if nothing is to be written. Events do not wait for a status that is stored already, or is slowed. */
  private dueStatus(parent: ParentView, progress: Progress): DueStatus | undefined {
    const { observer } = this.host;
    const cached = parent.object as AnyObject;
    const problems = problemsOf(parent);
    const status =
      statusOf(parent, problems, (name, error) => observer.threw?.(name, error)) ?? (progress.stored && {});
    if (!status || this.isStored(status, cached, progress)) {
      progress.history = { ...progress.history, failure: undefined };
      this.announce({ parent, problems }, progress, false);
      return undefined;
    }

    const gist = { ...status, [INSTANCE]: cached.metadata.labels?.[INSTANCE] };
    const slowdown = slowdownOf(progress.history, gist, refTo(cached));
    if (slowdown && !progress.slowdown) observer.failed?.(parent.controller.name, slowdown);
    if (slowdown) this.announce({ parent, problems }, progress, false);
    progress.slowdown = slowdown;
    return { parent, problems, status, gist };
  }

  private finished(due: DueStatus, progress: Progress, result: StepResult): void {
    const { controller, id, object: before } = due.parent;
    const object = result.is === "unsent" ? undefined : result.found?.object;
    // Only the watch may say that a parent has gone, since it also checks that the CRD has not.
    const learnt = object && this.host.learn(controller.for, object);
    if (result.is !== "done") return this.tryAgain(id, progress, result);
    const hasChanged = object?.metadata.resourceVersion !== before.metadata.resourceVersion;
    if (hasChanged) {
      const intervalMs = controller.statusIntervalMs ?? 0;
      const now = this.host.clock.now();
      progress.history = historyAfterWrite(progress.history, due.gist, intervalMs, refTo(before), now);
    }
    progress.stored = { status: due.status, cached: learnt?.status };
    this.announce(due, progress, hasChanged);
  }

  private announce(told: Pick<DueStatus, "parent" | "problems">, progress: Progress, hasChanged: boolean): void {
    const isStored = !hasChanged && hasStandardStatus(told.parent);
    progress.announced = this.host.events.announce(told.parent, told.problems, progress.announced, isStored);
    // While work goes on, the next status is due a while after this one.
    progress.busySince &&= this.host.clock.now();
  }

  private isStored(status: object, cached: AnyObject, progress: Progress): boolean {
    for (const { type } of conditionsIn(status)) progress.conditions.add(type);
    const stamped = withTransitionTimes(status, cached.status, this.host.clock.now());
    const stored = { status, cached: cached.status };
    if (!equal(stamped, cached.status) && !equal(progress.stored, stored)) return false;
    progress.stored = stored;
    return true;
  }

  private writeFor(parent: ParentView, { conditions }: Progress, status: object): Write {
    const { fieldManager, clock } = this.host;
    const { fields, project } = parent.controller.for;
    const live = parent.object as AnyObject;
    const author = { fieldManager, conditions, ownsTheRest: hasStandardStatus(parent) };
    // Only the server knows who wrote the fields that we do not set.
    const hasOtherFields = isRecord(live.status) && Object.keys(live.status).some((field) => !(field in status));
    const statusFor = (stored: AnyObject): Record<string, unknown> =>
      withOthersFields(stored, withTransitionTimes(status, stored.status, clock.now()), author);
    return { verb: "status", live, mustRead: hasOtherFields || !!(fields ?? project), statusFor };
  }

  private tryAgain(id: ParentId, progress: Progress, result: Exclude<StepResult, { is: "done" }>): void {
    const { history } = progress;
    if (result.is !== "unsent")
      progress.history = { ...history, failure: failureAfter(history.failure, result, this.host.clock.now()) };
    const isGone = result.is !== "unsent" && result.found !== undefined && !result.found.object;
    if (!isGone) this.schedule(id);
  }
}

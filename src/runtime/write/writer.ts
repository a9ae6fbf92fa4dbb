import { at, type Cancel, type Clock } from "../../kube/time.js";
import type { Exclusion } from "../api/output.js";
import type { Graph } from "../graph.js";
import type { Batch, Gate, Step, StepResult } from "../plan/index.js";
import { ensure } from "../values.js";
import { Lanes, type Lane } from "./lanes.js";
import { Locks } from "./locks.js";
import { send, type SendHost } from "./send.js";

export interface WriterHost extends SendHost {
  gate: Pick<Gate, "isOpen" | "started" | "finished">;
  clock: Clock;
  graph: Pick<Graph, "because">;
  /** Asks for `dispatch` to be called soon. */
  wake(): void;
  track(work: Promise<unknown>): void;
}

/** `since` is on the steady clock. */
export type Job = { step: Step } & (
  | { is: "delayed"; cancel: Cancel }
  | { is: "queued"; since: number }
  /** It waits for an exclusive key. */
  | { is: "locked" }
  | { is: "active"; since: number }
);

/** The steps of a trigger that has led to more than this many are a backlog. */
const MOST_LIVE_STEPS = 32;

export const controllerOf = ({ author }: Step): string => author?.controller ?? "engine";

/** Retries go behind all else. What takes back access that is no longer safe goes ahead, whatever came with it. */
function laneOf({ failure, purpose, claim, trigger }: Step): Lane {
  if (failure?.problem) return "backlog";
  if (purpose === "withdraw" || claim?.output.revokes) return "live";
  return trigger.steps > MOST_LIVE_STEPS ? "backlog" : "live";
}

function exclusionsOf({ claim, purpose, judged }: Step): Exclusion[] {
  const isOurs = judged !== undefined && purpose !== "adopt";
  return (claim?.output.exclusive || [])
    .map((one) => (typeof one === "string" ? { key: one } : one))
    .filter(({ toCreate }: Exclusion) => !toCreate || !isOurs);
}

/** Takes the steps that have passed the gate, a few at a time per cluster, and says what came of each. */
export class Writer {
  private readonly byAddress = new Map<string, Job>();
  private readonly queues = new Map<string, Lanes>();
  private readonly underWay = new Set<Promise<void>>();
  private readonly locks = new Locks<string>((address) => this.requeue(address));
  private isHalted = false;

  constructor(private readonly host: WriterHost) {}

  get jobs(): ReadonlyMap<string, Job> {
    return this.byAddress;
  }

  /** A later step for an address replaces the earlier one, and undefined takes it back. */
  offer(batch: Batch): void {
    for (const step of batch.values()) if (step) step.trigger.steps++;
    const { clock } = this.host;
    for (const [address, step] of batch) {
      const former = this.byAddress.get(address);
      if (former?.is === "delayed") former.cancel();
      if (step && step.notBefore <= clock.now()) {
        this.enqueue(step);
        continue;
      }
      if (former) this.queues.get(former.step.kind.cluster)?.remove(address);
      if (!step) this.byAddress.delete(address);
      else
        this.byAddress.set(address, {
          is: "delayed",
          step,
          cancel: at(clock, step.notBefore, () => this.requeue(address)),
        });
      this.locks.leave(address);
    }
  }

  /** Call only when nothing is stale, so that no step rests on a stale wish. */
  dispatch(): void {
    for (const [cluster, queue] of this.isHalted ? [] : this.queues) {
      for (let address; (address = queue.take());) {
        const job = this.byAddress.get(address);
        if (job?.is === "queued") this.start(job, queue);
      }
      if (queue.isEmpty) this.queues.delete(cluster);
    }
  }

  /** Starts no further step, and resolves when those under way have ended. */
  async halt(): Promise<void> {
    this.isHalted = true;
    await Promise.all(this.underWay);
  }

  private requeue(address: string): void {
    const job = this.byAddress.get(address);
    if (job?.is !== "delayed" && job?.is !== "locked") return;
    this.enqueue(job.step);
    this.host.wake();
  }

  private enqueue(step: Step): void {
    const { address, kind, failure } = step;
    const former = this.byAddress.get(address);
    const since = former?.is === "queued" ? former.since : this.host.clock.steady();
    this.byAddress.set(address, { is: "queued", step, since });
    ensure(this.queues, kind.cluster, () => new Lanes()).add(address, laneOf(step));
    if (former?.is !== "queued") this.host.observer.queued?.(controllerOf(step), failure !== undefined);
  }

  private start({ step, since: queuedAt }: Job & { is: "queued" }, queue: Lanes): void {
    const { host } = this;
    const { address } = step;
    const since = host.clock.steady();
    host.observer.dequeued?.(controllerOf(step), (since - queuedAt) / 1000);
    if (step.write && !host.gate.isOpen()) return this.finish(step, { is: "unsent" });
    if (!this.locks.acquire(address, exclusionsOf(step)))
      return void this.byAddress.set(address, { is: "locked", step });

    this.byAddress.set(address, { is: "active", step, since });
    queue.active++;
    host.gate.started(step);
    const work = send(step, host).then((result) => {
      queue.active--;
      this.underWay.delete(work);
      this.finish(step, result);
      this.report(step, result, (host.clock.steady() - since) / 1000);
    });
    this.underWay.add(work);
    host.track(work);
  }

  private finish(step: Step, result: StepResult): void {
    this.byAddress.delete(step.address);
    this.host.graph.because(step.trigger, () => this.host.gate.finished(step, result));
    this.locks.leave(step.address);
  }

  private report(step: Step, result: StepResult, seconds: number): void {
    const { observer } = this.host;
    const controller = controllerOf(step);
    const problem = result.is === "failed" ? result.problem : undefined;
    observer.worked?.(controller, seconds, problem);
    if (problem && problem.message !== step.failure?.problem?.message) observer.failed?.(controller, problem);
    // A parent's own status tells of the work, and is not part of it.
    if (result.is === "done" && step.write && step.purpose !== "status")
      observer.wrote?.(controller, step, result.found.object);
  }
}

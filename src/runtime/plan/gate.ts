import { setOrDelete } from "../values.js";
import { Brake, type BrakeHost } from "./brake/brake.js";
import type { PendingLoss, Step, StepResult } from "./facts.js";

export type Batch = ReadonlyMap<string, Step | undefined>;

/**
 * Every write passes here, be it of an object, a report or a parent's status: first the brake, which sees all that a turn
 * proposes, and then the right to write. An address has one step at a time, and is decided again once that has finished.
 */
export class Gate {
  readonly brake: Brake;
  /** False while this process may not write: on a standby, for instance. */
  readonly isOpen: () => boolean;
  private readonly steps = new Map<string, Step>();
  private readonly running = new Set<string>();
  private passed = new Map<string, Step | undefined>();
  /** Writes that wait for the gate to open. */
  private readonly waiting = new Map<string, Step>();

  constructor(host: Omit<BrakeHost, "pass">) {
    this.isOpen = () => host.mayWrite();
    this.brake = new Brake({ ...host, pass: (address, step) => this.passed.set(address, step) });
  }

  /** For the last moment before a request is sent. */
  readonly guard = (): void => {
    if (!this.isOpen()) throw new Error("this replica is not the leader");
  };

  has(step: Step): boolean {
    return this.waiting.get(step.address) === step || this.brake.has(step);
  }

  /** The step that is proposed there, or under way. */
  stepAt(address: string): Step | undefined {
    return this.steps.get(address);
  }

  isRunning(address: string): boolean {
    return this.running.has(address);
  }

  /** Call after each decision, and never while a step is running there. It replaces the former step. */
  propose(address: string, step: Step | undefined, loss?: PendingLoss): void {
    const isNews = step !== undefined || this.steps.has(address);
    setOrDelete(this.steps, address, step);
    if (!this.brake.propose(address, step, loss) && isNews) this.passed.set(address, step);
  }

  started(step: Step): void {
    this.running.add(step.address);
    this.brake.started(step);
    step.proposer.started?.(step);
  }

  finished(step: Step, result: StepResult): void {
    this.running.delete(step.address);
    this.steps.delete(step.address);
    step.proposer.finished(step, result);
  }

  /** The changes to what may go, since the last call. Undefined takes a step back. */
  take(): Batch {
    const { passed, waiting } = this;
    const isOpen = this.isOpen();
    this.passed = new Map();
    for (const [address, step] of passed) {
      waiting.delete(address);
      // A standby still reads, or it would pile up doubts about all that the leader deletes.
      if (isOpen || !step?.write) continue;
      waiting.set(address, step);
      passed.set(address, undefined);
    }
    if (!isOpen) return passed;
    for (const [address, step] of waiting) passed.set(address, step);
    waiting.clear();
    return passed;
  }
}

import { timestamp } from "../../kube/objects.js";
import { Source, type Computation } from "../graph.js";
import { ensure } from "../values.js";

/** Timers run on a clock that stops while the machine sleeps, so long waits are checked against the wall clock. */
const LONGEST_WAIT_MS = 60_000;

/** Time as an input. A fixed clock never advances. */
export class Clock {
  private readonly deadlines = new Map<number, Source>();

  constructor(private readonly fixedAt?: number) {}

  now(): number {
    return this.fixedAt ?? Date.now();
  }

  passed(time: number, reader: Computation): boolean {
    if (this.now() >= time) return true;
    if (Number.isFinite(time)) reader.track(ensure(this.deadlines, time, () => this.deadline(time)));
    return false;
  }

  private deadline(time: number): Source {
    let timer: NodeJS.Timeout | undefined;
    const release = (): void => {
      clearTimeout(timer);
      this.deadlines.delete(time);
    };
    const source = new Source(() => [{ label: `the clock, until ${timestamp(time)}` }], release);
    const wait = (): void => {
      const check = (): void => (this.now() >= time ? source.changed() : wait());
      timer = setTimeout(check, Math.min(time - this.now(), LONGEST_WAIT_MS)).unref();
    };
    if (this.fixedAt === undefined) wait();
    return source;
  }
}

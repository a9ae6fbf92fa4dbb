import { timestamp } from "../../kube/objects.js";
import { at, type Clock } from "../../kube/time.js";
import { Source, UNTRACKED, type Tracker } from "../graph.js";
import { ensure } from "../values.js";

/** Time as an input. */
export class Deadlines {
  private readonly awaited = new Map<number, Source>();

  /** Times up to `aheadMs` from now count as passed. */
  constructor(
    readonly clock: Clock,
    private readonly aheadMs = 0,
  ) {}

  /** The earliest time that anything waits for. Infinity if there is none. */
  get next(): number {
    return [...this.awaited.keys()].reduce((first, time) => Math.min(first, time), Infinity);
  }

  passed(time: number, reader: Tracker): boolean {
    if (this.clock.now() + this.aheadMs >= time) {
      // Its timer may be yet to fire, and all readers must agree.
      this.awaited.get(time)?.changed();
      return true;
    }
    if (Number.isFinite(time) && reader !== UNTRACKED) reader.track(ensure(this.awaited, time, () => this.await(time)));
    return false;
  }

  private await(time: number): Source {
    const cancel = at(this.clock, time, () => source.changed());
    const release = (): void => {
      cancel();
      this.awaited.delete(time);
    };
    const source = new Source(() => [{ label: `the clock, until ${timestamp(time)}` }], release);
    return source;
  }
}

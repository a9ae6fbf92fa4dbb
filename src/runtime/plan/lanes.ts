import type { Target } from "./target.js";

/** First in, first out, without the cost of shifting a long array. */
class Fifo {
  private front: Target[] = [];
  private back: Target[] = [];

  push(target: Target): void {
    this.back.push(target);
  }

  shift(): Target | undefined {
    if (this.front.length === 0) [this.front, this.back] = [this.back.reverse(), this.front];
    return this.front.pop();
  }
}

const BACKLOG_WORKERS = 64;
/** A backlog goes out in waves: requests that travel together cost both ends less than those that trickle. */
const NEXT_WAVE_AT = BACKLOG_WORKERS / 2;
/** A few more than the backlog may take, so that a live change never waits for a slow write. */
export const WORKERS = BACKLOG_WORKERS + 4;

/** The queue of one cluster. A target is in it at most once, and live changes go first. */
export class Lanes {
  active = 0;
  depth = 0;
  private inWave = false;
  private readonly lanes = { live: new Fifo(), backlog: new Fifo() };

  /** Returns whether the target was not queued before. */
  add(target: Target, lane: "live" | "backlog"): boolean {
    const isNew = target.lane === undefined;
    if (target.lane === "live" || target.lane === lane) return false;
    if (isNew) this.depth++;
    target.lane = lane;
    this.lanes[lane].push(target);
    return isNew;
  }

  take(): Target | undefined {
    if (this.active >= WORKERS) return undefined;
    this.inWave = this.active <= NEXT_WAVE_AT || (this.inWave && this.active < BACKLOG_WORKERS);
    return this.takeFrom("live") ?? (this.inWave ? this.takeFrom("backlog") : undefined);
  }

  private takeFrom(lane: "live" | "backlog"): Target | undefined {
    for (let target; (target = this.lanes[lane].shift());) {
      // A promoted target leaves its old place behind.
      if (target.lane !== lane) continue;
      target.lane = undefined;
      this.depth--;
      return target;
    }
    return undefined;
  }
}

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

const BACKLOG_WORKERS = 16;
/** A few more than the backlog may take, so that a live change never waits for a slow write. */
export const WORKERS = 20;

/** The queue of one cluster. A target is in it at most once, and live changes go first. */
export class Lanes {
  active = 0;
  depth = 0;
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
    return this.takeFrom("live", WORKERS) ?? this.takeFrom("backlog", BACKLOG_WORKERS);
  }

  private takeFrom(lane: "live" | "backlog", workers: number): Target | undefined {
    if (this.active >= workers) return undefined;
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

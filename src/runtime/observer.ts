import type { AnyObject } from "../kube/objects.js";
import type { Problem } from "./api/problem.js";
import type { Step } from "./plan/verdict.js";
import type { Target } from "./plan/target.js";

/** What the engine tells logs, metrics and `diff`. */
export interface Observer {
  /** `code` is the status, or `<error>`. */
  requested?(method: string, code: string, host: string): void;
  derived?(controller: string): void;
  threw?(controller: string, error: unknown): void;
  /** A kind, an object or discovery became unreadable or, without a problem, readable again. */
  readable?(subject: string, problem: Problem | undefined): void;
  /** A watch broke, and is being opened again. */
  interrupted?(subject: string, error: unknown): void;
  /** A list had an older version than was seen before. */
  wentBack?(subject: string): void;
  queued?(controller: string, isRetry: boolean): void;
  dequeued?(controller: string, waitedSeconds: number): void;
  worked?(controller: string, seconds: number, problem: Problem | undefined): void;
  wrote?(controller: string, target: Target, step: Step, result: AnyObject | undefined): void;
  /** A step failed in a new way. */
  failed?(controller: string, problem: Problem): void;
}

export function combineObservers(...observers: Observer[]): Observer {
  const combined: Record<string, (...args: unknown[]) => void> = {};
  for (const observer of observers) {
    for (const [event, handler] of Object.entries(observer) as [string, (...args: unknown[]) => void][]) {
      const earlier = combined[event];
      combined[event] = (...args) => {
        earlier?.(...args);
        handler(...args);
      };
    }
  }
  return combined;
}

// What is known of outputs that have a `health`. They are called workloads.
import type { Health } from "./health.js";
import type { Problem, Ref } from "./problem.js";

export type Ailment = Exclude<Health, { is: "healthy" }>;

/** Worst first. */
export const AILMENTS = ["failed", "unknown", "progressing"] as const;

export const AILING_REASONS = { failed: "Failed", unknown: "NoReport", progressing: "Progressing" };

export type AilingWorkload = Ailment & { object: Ref };

export interface WorkloadTotals {
  total: number;
  /** Those that have the content that is wanted. */
  inStep: number;
  /** Those of which the engine knows nothing yet. They count as `progressing` too. */
  loading: number;
  failed: number;
  unknown: number;
  progressing: number;
  /** Those of the `unknown` whose cluster does not answer. */
  silent: number;
  worst?: AilingWorkload;
}

/** Whether a member cluster works, by all that is written there. One that does not answer does not. */
export function isClusterHealthy({
  failed,
  progressing,
  loading,
  silent,
  unknown,
}: WorkloadTotals): boolean | undefined {
  if (failed + silent > 0 || progressing > loading) return false;
  return unknown + loading > 0 ? undefined : true;
}

/** How one parent's objects stand in one member cluster. */
export interface ClusterProgress extends WorkloadTotals {
  /** Objects that are yet to be pruned. */
  leftovers: number;
  /** The kinds that are written there, and are not listed now. Any may hide leftovers. */
  unlisted: { group: string; kind: string; problem?: Problem }[];
  /** The brake holds something that it is to lose, or has yet to judge that. */
  isHeld: boolean;
  /** A watch may have missed changes, so all of this may be out of date. */
  isDoubted: boolean;
}

export interface ItemProgress<T> {
  /** With its status. Undefined if it is absent, cannot be read, or is someone else's. */
  object?: T;
  health: Health;
  isInStep: boolean;
  isLoading: boolean;
}

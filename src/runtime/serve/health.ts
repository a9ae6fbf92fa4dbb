import { describeType } from "../api/kind.js";
import type { Engine } from "../engine.js";

/** Every request times out long before this, so a step that takes so long has hung. */
const STUCK_SECONDS = 300;
/** Watches are reopened within seconds as a matter of routine. */
const DEAD_WATCH_SECONDS = 10;

/** Faults that a restart would mend. An API server outage is not one of them. */
export function livenessFaults(engine: Engine, now = performance.now()): string[] {
  return [...engine.writer.active]
    .filter(([, { since }]) => now - since > STUCK_SECONDS * 1000)
    .map(([{ address }]) => `the queue is stuck: the step for ${address} has run for over ${STUCK_SECONDS} s`);
}

/** Why this replica cannot see the cluster. A CRD that is not installed, or another cluster's outage, is no reason. */
export function readinessFaults(engine: Engine, now = Date.now()): string[] {
  const faults = engine.world.cache.followers().flatMap(({ kind, absent, unknown, brokenSince = now }) => {
    // A kind that was only discovered is its parent's to report.
    if (absent || !engine.runners.some((runner) => runner.declaredKinds.has(kind.type))) return [];
    if (unknown?.problem) return [unknown.problem.message];
    if (unknown) return [`${describeType(kind)} are not loaded yet`];
    return now - brokenSince > DEAD_WATCH_SECONDS * 1000 ? [`the watch on ${describeType(kind)} is down`] : [];
  });
  return [...new Set(faults)];
}

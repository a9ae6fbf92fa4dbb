// All that `status` knows, as plain data.
import { compareText } from "../kube/objects.js";
import { describeRef, refTo, type Ref } from "../runtime/api/problem.js";
import { isClusterHealthy } from "../runtime/api/workloads.js";
import { holdProblem } from "../runtime/hold-problem.js";
import type { Simulation } from "../runtime/simulate/index.js";
import { bump } from "../runtime/values.js";
import type { ParentView } from "../runtime/view.js";
import { causesOf, type Cause } from "./causes.js";
import type { ClusterPreview } from "./cluster-preview.js";
import { findingOf, outOfStep, parentHealth, unknownHealth } from "./parent-health.js";
import type { Finding, OperatorState, ParentHealth } from "./parent-health.js";
import { problemsIn, type Preview } from "./preview.js";
import type { Unserved } from "./unserved.js";

export interface ClusterHealth {
  name: string;
  status: "True" | "False" | "Unknown";
  objects: { total: number; healthy: number; outOfStep: number };
  /** The worst that is wrong there. */
  message?: string;
}

export interface HealthReport {
  /** Whether every parent is Ready, and no parent or cluster is known to be unhealthy. */
  healthy: boolean;
  totals: Record<"parents" | "notReady" | "unhealthy" | "unknown" | "unhealthyClusters", number>;
  /** Each once, and the most urgent first. */
  causes: Cause[];
  /** Those that are not known to be healthy. */
  unhealthyWorkloads: number;
  operator?: { namespace: string; leader?: string };
  /** Controllers whose parents' CRD is not installed. */
  notInstalled: string[];
  parents: ParentHealth[];
  /** The member clusters that anything is delivered to. */
  clusters: ClusterHealth[];
  /** How many parents are labelled for each other instance. They are not judged here. */
  otherInstances?: Record<string, number>;
  /** What concerns no single parent. */
  problems: Finding[];
  /** What could not be checked, and what a namespace may use. */
  notes?: string[];
}

export function summed(
  facts: Omit<HealthReport, "healthy" | "totals" | "causes" | "unhealthyWorkloads">,
): HealthReport {
  const { parents, clusters, problems } = facts;
  const totals = {
    parents: parents.length,
    notReady: parents.filter(({ ready }) => !ready).length,
    unhealthy: parents.filter(({ health }) => health.status === "False").length,
    unknown: parents.filter(({ health }) => health.status === "Unknown").length,
    unhealthyClusters: clusters.filter(({ status }) => status === "False").length,
  };
  return {
    healthy: problems.length + totals.notReady + totals.unhealthy + totals.unhealthyClusters === 0,
    totals,
    causes: causesOf(parents, problems),
    unhealthyWorkloads: parents.reduce((sum, { workloads }) => sum + (workloads?.unhealthy.length ?? 0), 0),
    ...facts,
  };
}

function unservedHealth({ object, controller, group }: Unserved): ParentHealth {
  const ref = refTo(object);
  const message = `Nobody serves it, so its stored status is stale: no installation runs ${group}. Add that to --controllers, or delete it.`;
  const problems: Finding[] = [{ severity: "Error", reason: "NotServed", object: describeRef(ref), message }];
  const health = unknownHealth("Nobody serves it");
  return {
    ...ref,
    controller,
    ready: false,
    health,
    objects: { desired: 0, outOfStep: 0 },
    counts: {},
    notes: [],
    problems,
  };
}

function clustersIn({ view, changes }: Simulation): ClusterHealth[] {
  const due = new Map<string | undefined, number>();
  for (const { ref } of changes) bump(due, ref.cluster, 1);
  const clusters = [...view.clusters()].map(([name, workloads]): ClusterHealth => {
    const { total, failed, unknown, progressing, worst } = workloads;
    const objects = { total, healthy: total - failed - unknown - progressing, outOfStep: due.get(name) ?? 0 };
    const message = worst && `${describeRef({ ...worst.object, cluster: undefined })}: ${worst.message}`;
    const isHealthy = isClusterHealthy(workloads);
    if (isHealthy === false) return { name, status: "False", objects, message };
    // The preview has judged what is out of step as if it were written already.
    return { name, status: isHealthy && objects.outOfStep === 0 ? "True" : "Unknown", objects, message };
  });
  return clusters.sort((a, b) => compareText(a.name, b.name));
}

/** Judges the cluster afresh, so that the answer is true whether or not the operator is running. */
export function healthReport(
  { simulation, installation, failedReads }: ClusterPreview,
  unserved: readonly Unserved[],
  namespace?: string,
): HealthReport {
  const whileInstalled = installation?.leader ? "leading" : "stopped";
  const state: OperatorState = installation ? whileInstalled : "unseen";
  const changes = new Map<ParentView | undefined, number>();
  for (const { parent } of simulation.changes) bump(changes, parent, 1);
  const isShown = (ref: Ref): boolean => !namespace || (ref.namespace ?? namespace) === namespace;
  const parents = [
    ...simulation.parents.map((parent) => parentHealth(parent, changes.get(parent) ?? 0, state)),
    ...unserved.map(unservedHealth),
  ].filter(isShown);

  const problems: Finding[] = [];
  if (installation && !installation.leader) {
    const message = "No replica holds the Lease, so nothing is being repaired. Check that the operator is running.";
    problems.push({ severity: "Error", reason: "NoLeader", object: `Lease in ${installation.namespace}`, message });
  }
  for (const problem of failedReads) problems.push(findingOf({ ...problem, severity: "Error" }, ""));
  for (const hold of simulation.view.holds().filter(({ isParentGone, ref }) => isParentGone && isShown(ref)))
    problems.push(findingOf(holdProblem(hold), `${describeRef(hold.ref)} (deleted)`));
  for (const { parent, problem } of simulation.view.stuckDeletions().filter(({ parent }) => isShown(parent)))
    problems.push(findingOf(problem, `${describeRef(parent)} (deleted)`));
  if (changes.has(undefined)) problems.push(outOfStep("Objects of deleted resources", state));
  const running = simulation.view.controllers();
  const notInstalled = running.flatMap(({ lacksCrd, controller }) => (lacksCrd ? controller.name : []));
  if (notInstalled.length === running.length) {
    const message = 'None of the CRDs is installed. Apply the output of "crds", or check the context.';
    problems.push({ severity: "Error", reason: "CRDMissing", object: "", message });
  }
  const others = new Map<string, number>();
  for (const { heirs } of running) for (const instance of heirs) bump(others, instance, 1);
  return summed({
    otherInstances: others.size > 0 ? Object.fromEntries(others) : undefined,
    operator: installation && { namespace: installation.namespace, leader: installation.leader },
    notInstalled,
    parents,
    clusters: clustersIn(simulation),
    problems,
    notes: simulation.hidesSecrets
      ? ["Not checked: Secrets, which you may not read. For those, this is what the operator last reported."]
      : undefined,
  });
}

/** Files show what would be refused, in the words of `render`, and nothing of what runs. */
export function filesReport(preview: Preview): HealthReport {
  const findings = problemsIn(preview).map(({ location, ...problem }) => {
    const message = location ? `${location}: ${problem.message}` : problem.message;
    return findingOf({ ...problem, message }, problem.object ? describeRef(problem.object) : "");
  });
  const errors = findings.filter(({ severity }) => severity === "Error");
  const parents = preview.simulation.parents.map((parent) => ({
    ...parentHealth(parent, 0, "unseen"),
    workloads: undefined,
  }));
  return { ...summed({ notInstalled: [], parents, clusters: [], problems: errors }), causes: causesOf([], findings) };
}

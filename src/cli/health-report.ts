import { isRecord, type AnyObject } from "../kube/objects.js";
import { describeRef, problemText, refTo, type Ref } from "../runtime/api/problem.js";
import type { StandardStatus } from "../runtime/api/status.js";
import type { AilingWorkload } from "../runtime/api/workloads.js";
import { holdProblem } from "../runtime/hold-problem.js";
import { blocksReadiness, problemsOf } from "../runtime/problems.js";
import { hasStandardStatus, statusOf } from "../runtime/report.js";
import { bump, ensure } from "../runtime/values.js";
import type { ParentView } from "../runtime/view.js";
import type { ClusterPreview } from "./cluster-preview.js";
import { count } from "./terminal.js";
import type { Unserved } from "./unserved.js";

type Finding = StandardStatus["problems"][number];

export interface ParentHealth extends Ref {
  controller: string;
  ready: boolean;
  objects: { desired: number; outOfStep: number };
  counts: Record<string, number>;
  notes: string[];
  problems: Finding[];
  /** Only for a parent that delivers some. */
  workloads?: { total: number; unhealthy: { object: string; state: AilingWorkload["is"]; message: string }[] };
}

export interface HealthReport {
  /** Whether the operator has done its work. It says nothing of the delivered workloads. */
  healthy: boolean;
  unhealthyWorkloads: number;
  operator?: { namespace: string; leader?: string };
  /** Controllers whose parents' CRD is not installed. */
  notInstalled: string[];
  parents: ParentHealth[];
  /** How many parents are labelled for each other instance. They are not judged here. */
  otherInstances?: Record<string, number>;
  /** What concerns no single parent. */
  problems: Finding[];
  /** What could not be checked, and what a namespace may use. */
  notes?: string[];
}

const outOfStep = (total: number, object: string): Finding => ({
  severity: "Error",
  reason: "OutOfStep",
  object,
  message: `${count(total, "object")} should be written or deleted. See "diff", and check that the operator is running.`,
});

/** What the operator reported and a preview cannot see: refused writes, fights, and URLs that fail. */
function storedFindings(parent: ParentView): { findings: Finding[]; ready: boolean } {
  const { object } = parent;
  const status = hasStandardStatus(parent) && (object as AnyObject).status;
  const stored = (
    isRecord(status) && status.observedGeneration === object.metadata.generation ? status : {}
  ) as Partial<StandardStatus>;
  const ready = stored.conditions?.find(({ type }) => type === "Ready");
  const failing = ready?.status === "False" && ready.reason !== "Progressing";
  const fromCondition: Finding[] = failing ? [{ severity: "Error", ...ready, object: describeRef(refTo(object)) }] : [];
  return {
    findings:
      stored.problems ??
      fromCondition.map(({ severity, reason, object, message }) => ({ severity, reason, object, message })),
    ready: !failing,
  };
}

function healthOf(parent: ParentView, changes: number): ParentHealth {
  const ref = refTo(parent.object);
  const derived = problemsOf(parent);
  const problems: Finding[] = derived.map((problem) => ({
    severity: problem.severity,
    reason: problem.reason,
    object: describeRef(problem.object ?? ref),
    message: problemText(problem),
  }));
  const stored = storedFindings(parent);
  const seen = new Set(problems.map(({ reason }) => reason));
  problems.push(...stored.findings.filter(({ reason }) => !seen.has(reason)));
  const waits = parent.waits;
  for (const message of waits)
    problems.push({ severity: "Warning", reason: "Progressing", object: describeRef(ref), message });
  if (changes > 0) problems.push(outOfStep(changes, describeRef(ref)));
  const { counts = Object.fromEntries(parent.counts) } = (statusOf(parent, derived) ?? {}) as Partial<StandardStatus>;
  const { total } = parent.workloads();
  const unhealthy = parent
    .ailing()
    .map(({ object, is, message }) => ({ object: describeRef(object), state: is, message }));
  return {
    ...ref,
    controller: parent.id.controller,
    ready: changes + waits.length === 0 && stored.ready && !derived.some(blocksReadiness),
    objects: { desired: parent.totals.desired, outOfStep: changes },
    counts,
    notes: [...new Set(parent.derivations().flatMap(({ result }) => result?.notes ?? []))],
    problems,
    workloads: total > 0 ? { total, unhealthy } : undefined,
  };
}

function unservedHealth({ object, controller, group }: Unserved): ParentHealth {
  const ref = refTo(object);
  const message = `Nobody serves it, so its stored status is stale: no installation runs ${group}. Add that to --controllers, or delete it.`;
  const problems: Finding[] = [{ severity: "Error", reason: "NotServed", object: describeRef(ref), message }];
  return { ...ref, controller, ready: false, objects: { desired: 0, outOfStep: 0 }, counts: {}, notes: [], problems };
}

/** Judges the cluster afresh, so that the answer is true whether or not the operator is running. */
export function healthReport(
  { simulation, installation, blindSpots }: ClusterPreview,
  unserved: readonly Unserved[],
  namespace?: string,
): HealthReport {
  const changes = new Map<ParentView | undefined, unknown[]>();
  for (const change of simulation.changes) ensure(changes, change.parent, () => []).push(change);
  const isShown = (ref: Ref): boolean => !namespace || (ref.namespace ?? namespace) === namespace;
  const parents = [
    ...simulation.parents.map((parent) => healthOf(parent, changes.get(parent)?.length ?? 0)),
    ...unserved.map(unservedHealth),
  ].filter(isShown);

  const problems = blindSpots.map((p): Finding => ({
    severity: "Error",
    reason: p.reason,
    object: "",
    message: problemText(p),
  }));
  for (const hold of simulation.view.holds().filter(({ isParentGone, ref }) => isParentGone && isShown(ref))) {
    const problem = holdProblem(hold);
    problems.push({
      severity: "Error",
      reason: problem.reason,
      object: `${describeRef(hold.ref)} (deleted)`,
      message: problemText(problem),
    });
  }
  const orphans = changes.get(undefined)?.length;
  if (orphans) problems.push(outOfStep(orphans, "Outputs of deleted parents"));
  if (installation && !installation.leader) {
    const message = "No replica holds the Lease, so nothing is being repaired. Look at the operator's pods.";
    problems.push({ severity: "Error", reason: "NoLeader", object: `Lease in ${installation.namespace}`, message });
  }
  const running = simulation.view.controllers();
  const notInstalled = running.flatMap(({ lacksCrd, controller }) => (lacksCrd ? controller.name : []));
  if (notInstalled.length === running.length) {
    const message = 'None of the CRDs is installed. Apply the output of "crds", or check the context.';
    problems.push({ severity: "Error", reason: "CRDMissing", object: "", message });
  }
  const operator = installation && { namespace: installation.namespace, leader: installation.leader };
  const others = new Map<string, number>();
  for (const { heirs } of running) for (const instance of heirs) bump(others, instance, 1);
  return {
    otherInstances: others.size > 0 ? Object.fromEntries(others) : undefined,
    healthy: problems.length === 0 && parents.every(({ ready }) => ready),
    unhealthyWorkloads: parents.reduce((sum, { workloads }) => sum + (workloads?.unhealthy.length ?? 0), 0),
    operator,
    notInstalled,
    parents,
    problems,
    notes: simulation.hidesSecrets
      ? ["Not checked: Secrets, which you may not read. For those, this is what the operator last reported."]
      : undefined,
  };
}

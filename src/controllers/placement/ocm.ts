import {
  conditionsIn,
  defineKind,
  defineMemo,
  describeRef,
  ensure,
  equal,
  generatedName,
  output,
  refTo,
} from "../../runtime/index.js";
import type { AnyObject, Health, ObjectName, Output, Problem, Reader, Ref, Result } from "../../runtime/index.js";
import { DELIVERED_TO, ManagedCluster, ManifestWork, type WorkCondition } from "./api.js";
import type { Delivery, Transport } from "./delivery.js";
import { copyInWork, currentCondition, withFeedback } from "./feedback.js";
import { checkedFields, judgeOfWork, SILENT } from "./health/index.js";
import { contentOfWork, lossOfWork } from "./losses.js";
import { identificationOf } from "./ocm-identity.js";
import { repeatsKeys } from "./repeated-keys.js";
import type { ClusterItem } from "./cluster-items.js";
import { holdsOtherObjects, type Subject } from "./subjects.js";

/** Open Cluster Management's webhook refuses more than 512,000 bytes of manifests. The rest is for the wrapping. */
const MAX_MANIFEST_BYTES = 500_000;

/** The conditions of a work that come back to the policy. Each is also the name of a count. */
export const AGENT_CONDITIONS = ["Applied", "Available"] as const;
export const WORKS = "works";

const WrittenWork = defineKind<ManifestWork>({ ...ManifestWork, loss: lossOfWork, standsFor: contentOfWork });

const ORPHAN = { propagationPolicy: "Orphan" };
/** On a work: its agent has let go of the object, so the work can be deleted. */
const RELEASED = "meshwright.dev/released";

/** It names no policy and no API version, so that policies share a work, and it never moves. */
function workName(instance: string, cluster: string, { type, namespace = "", name }: Subject): ObjectName {
  const identity = [instance, type.group, type.plural, namespace, name];
  return { namespace: cluster, name: generatedName([type.kind, namespace, name], ...identity) };
}

const carriers = new WeakMap<Subject, Map<string, Ref>>();

/** Cached, since every object in a namespace refers to that Namespace's work, and they can share one reference. */
function carrierOf(instance: string, cluster: string, subject: Subject): Ref {
  const byCluster = ensure(carriers, subject, () => new Map<string, Ref>());
  return ensure(byCluster, `${instance} ${cluster}`, () => refTo(ManifestWork, workName(instance, cluster, subject)));
}

/** The work that carries a cluster item, be it this policy's or one that another policy holds. */
export function workOf(instance: string, clusterItem: ClusterItem, read: Reader): ManifestWork | undefined {
  if (read.fromFiles) return undefined;
  return (
    read.outputs(ManifestWork)[0] ?? read.output(ManifestWork, workName(instance, clusterItem.cluster, clusterItem))
  );
}

/** Works that came from the policy's former instance keep their names: to replace one would delete its object. */
function workNames(instance: string, clusterItem: ClusterItem, read: Reader): ObjectName[] {
  const live = read.outputs(ManifestWork).map(({ metadata: { namespace, name } }) => ({ namespace, name }));
  return live.length > 0 ? live : [workName(instance, clusterItem.cluster, clusterItem)];
}

// The CRD's defaults are spelt out, so that what is stored equals what was sent.
function updateStrategyOf({ manifest, createOnly }: Delivery): { type: string; serverSideApply?: object } {
  if (createOnly) return { type: "CreateOnly" };
  if (repeatsKeys(manifest)) return { type: "Update" };
  return { type: "ServerSideApply", serverSideApply: { fieldManager: "work-agent", force: true } };
}

function specOf(delivery: Delivery, checked: string[]): ManifestWork["spec"] {
  const { clusterItem, isKept } = delivery;
  const { manifest, feedbackRules } = withFeedback(delivery.manifest, delivery.wantsStatus, checked);
  const { type, namespace, name } = clusterItem;
  const config = {
    resourceIdentifier: { group: type.group, resource: type.plural, ...(namespace && { namespace }), name },
    updateStrategy: updateStrategyOf(delivery),
    ...(feedbackRules && { feedbackRules }),
  };
  return {
    workload: { manifests: [manifest] },
    manifestConfigs: [config],
    ...((isKept || holdsOtherObjects(type)) && { deleteOption: ORPHAN }),
  };
}

const specs = new WeakMap<AnyObject, Map<string, ManifestWork["spec"]>>();

/** Most clusters get the very same manifest, so their works hold one spec between them. */
function sharedSpecOf(delivery: Delivery, read: Reader): ManifestWork["spec"] {
  const { manifest, isKept, createOnly, wantsStatus } = delivery;
  const byTerms = ensure(specs, manifest, () => new Map<string, ManifestWork["spec"]>());
  const checked = checkedFields(delivery, read);
  return ensure(byTerms, [isKept, createOnly, wantsStatus, ...checked].join(), () => specOf(delivery, checked));
}

/**
 * The next step in giving up a work without its object. An agent deletes that along with the work, unless it has first
 * applied the work with Orphan. So the work is retained until then, is next marked as free to go, and then goes.
 */
function releasing(work: ManifestWork): Output[] {
  const { namespace, name, annotations } = work.metadata;
  const { workload, manifestConfigs, deleteOption } = work.spec;
  const isLetGo = equal(deleteOption, ORPHAN) && currentCondition(work, "Applied")?.status === "True";
  if (isLetGo && annotations?.[RELEASED]) return [];
  const metadata = {
    namespace,
    name,
    annotations: { [DELIVERED_TO]: namespace ?? "", ...(isLetGo && { [RELEASED]: "true" }) },
  };
  const configs = manifestConfigs.map(({ resourceIdentifier }) => ({
    resourceIdentifier,
    updateStrategy: { type: "CreateOnly" },
  }));
  const spec = { workload, manifestConfigs: configs, deleteOption: ORPHAN };
  return [output(WrittenWork, { metadata, spec }, { shared: true, urgent: true, retain: !isLetGo })];
}

function release({ cluster }: ClusterItem, read: Reader): Result {
  const objects = read.outputs(ManifestWork).flatMap(releasing);
  return { objects, pending: objects.length > 0 ? `Waiting for the agent of cluster ${cluster}` : undefined };
}

function agentProblem(object: Ref, work: ManifestWork, { type, reason, message }: WorkCondition): Problem {
  const detail = work.status?.resourceStatus?.manifests?.[0]?.conditions?.find((one) => one.type === type)?.message;
  // The agent passes on its API server's words, which may quote a value.
  const cause = object.kind === "Secret" ? reason : detail || message || reason;
  const { namespace, name } = work.metadata;
  return {
    severity: "Error",
    reason: `Not${type}`,
    object,
    message: `${describeRef(object)} is not ${type.toLowerCase()}: ${cause?.slice(0, 600) ?? "no cause is given"}`,
    remedy: `Correct the object or the cluster. The status of ManifestWork ${namespace}/${name} has the details.`,
  };
}

/** What the cluster's agent says of the present generation of a work. */
function agentReport(object: Ref, work: ManifestWork | undefined): Result {
  const counts: Record<string, number> = { [WORKS]: 1 };
  const problems: Problem[] = [];
  for (const type of AGENT_CONDITIONS) {
    const condition = work && currentCondition(work, type);
    if (!condition) continue;
    if (condition.status === "True") counts[type] = 1;
    else if (condition.status === "False") problems.push(agentProblem(object, work, condition));
  }
  const isDone = AGENT_CONDITIONS.every((type) => counts[type]);
  return { counts, problems, pending: isDone ? undefined : `Waiting for the agent of cluster ${object.cluster}` };
}

const tooLarge = (object: Ref, bytes: number): Problem => ({
  severity: "Error",
  reason: "TooLarge",
  terminal: true,
  object,
  message: `${describeRef(object)} has ${bytes} bytes, and a ManifestWork holds ${MAX_MANIFEST_BYTES}`,
  remedy: "Make it smaller, or use --delivery direct. The last version that was delivered stays.",
});

const ClusterConditions = defineKind<AnyObject>({ ...ManagedCluster, fields: ["status.conditions"] });

/** A work keeps its last status when its agent stops. Only the ManagedCluster shows that. */
const isSilent = defineMemo({
  name: "silence of cluster",
  compute: (read, name: string): boolean =>
    conditionsIn(read.get(ClusterConditions, { name })?.status).some(
      ({ type, status }) => type === "ManagedClusterConditionAvailable" && status !== "True",
    ),
});

const sizes = new WeakMap<AnyObject, number>();

const silence = (): Health => SILENT;

function worksFor(instance: string, delivery: Delivery, read: Reader): Result {
  const { clusterItem, manifest, isKept } = delivery;
  const { cluster } = clusterItem;
  const names = workNames(instance, clusterItem, read);
  const bytes = ensure(sizes, manifest, () => Buffer.byteLength(JSON.stringify(manifest)));
  if (bytes > MAX_MANIFEST_BYTES) {
    const problems = [tooLarge(refTo(manifest), bytes)];
    return {
      keep: names.map((name) => refTo(ManifestWork, name)),
      problems,
      reason: "it is too large for a ManifestWork",
    };
  }
  const after = clusterItem.prerequisites.map((earlier) => carrierOf(instance, cluster, earlier));
  const objects = names.map((name) => {
    const health = read.memo(isSilent, cluster) ? silence : judgeOfWork(delivery, name, read);
    const metadata = { ...name, annotations: { [DELIVERED_TO]: cluster } };
    return output(
      WrittenWork,
      { metadata, spec: sharedSpecOf(delivery, read) },
      { shared: true, after, retain: isKept, health },
    );
  });
  if (read.fromFiles) return { objects };
  return { objects, ...agentReport({ ...refTo(manifest), cluster }, workOf(instance, clusterItem, read)) };
}

/** Writes one ManifestWork per cluster and object, for Open Cluster Management's agents. */
export const ocm = (instance: string): Transport => ({
  writes: [WrittenWork],

  reads: [ClusterConditions],
  canRecreate: false,

  copyIn({ object, isInStep, health }) {
    const copy = object && !equal(health, SILENT) ? copyInWork(object as unknown as ManifestWork) : undefined;
    return copy && { ...copy, isCurrent: copy.isCurrent && isInStep };
  },

  placesOf: (clusterItem, read) => workNames(instance, clusterItem, read).map((name) => refTo(ManifestWork, name)),

  carrierOf: (cluster, subject) => carrierOf(instance, cluster, subject),

  writtenFor: (_, read) => read.outputs(ManifestWork),

  release,

  send(delivery, read) {
    const { refusal, warning } = read.memo(identificationOf, delivery.clusterItem.cluster);
    if (refusal) return { ...release(delivery.clusterItem, read), problems: [refusal], reason: refusal.message };
    if (!warning) return worksFor(instance, delivery, read);
    // Open Cluster Management deletes a removed cluster's works by itself, so they must say Orphan beforehand.
    const result = worksFor(instance, { ...delivery, isKept: true }, read);
    return { ...result, problems: [...(result.problems ?? []), warning] };
  },
});

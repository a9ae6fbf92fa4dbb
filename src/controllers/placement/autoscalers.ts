// A workload's count of replicas is the cluster's business if its manifest has none, or if an autoscaler targets it.
import { defineIndex, defineMemo, describeRef, groupOf, isRecord, refTo } from "../../runtime/index.js";
import type { AnyObject, Problem, Reader } from "../../runtime/index.js";
import { BindingPolicy } from "./api.js";
import type { OrderedSubject } from "./subjects.js";
import type { Delivery } from "./delivery.js";
import { preparedFor } from "./manifests.js";
import { REPLICAS, replicasIn } from "./replicas.js";
import { contentOf } from "./rollout/revisions.js";
import { HUB, sourceOf } from "./rollout/sources.js";
import { destinationsOf, selectionOf } from "./selection.js";
import { asWritten, withoutPath } from "./unwritten.js";

/** Both name their workload in `spec.scaleTargetRef`. */
const AUTOSCALERS = [
  { group: "autoscaling", plural: "horizontalpodautoscalers" },
  { group: "keda.sh", plural: "scaledobjects" },
];

/** The built-in kinds that have replicas, by group and kind. */
const WORKLOADS = new Set(["apps/Deployment", "apps/StatefulSet", "apps/ReplicaSet", "/ReplicationController"]);

/** Without a plural, the whole group is meant. */
const mayBeAutoscaler = ({ group, plural }: { group?: string; plural?: string }): boolean =>
  AUTOSCALERS.some((one) => one.group === group && one.plural === (plural ?? one.plural));

const autoscalersIn = defineMemo({
  name: "autoscalers in",
  compute: (read, policy: string, revision: string): OrderedSubject[] =>
    [...read.memo(contentOf, policy, revision).values()].filter(({ type }) => mayBeAutoscaler(type)),
});

/** An autoscaler with the group of its target, if it names one, or why the target is not known. */
interface Autoscaler {
  group?: string;
  fault?: string;
}

/** Under the cluster, then the namespace, then the target's kind and name, as far as those are known. */
function* autoscalersOn(cluster: string, policy: string, read: Reader): Iterable<[string, Autoscaler]> {
  const { revision, variant } = read.memo(sourceOf, policy, cluster);
  const gap = revision === HUB && read.memo(selectionOf, policy).gaps.find(mayBeAutoscaler);
  if (gap) yield [cluster, { fault: gap.problem.message }];
  for (const ordered of read.memo(autoscalersIn, policy, revision)) {
    const place = `${cluster}/${ordered.namespace}`;
    const { value: prepared, problem } = preparedFor({ ...ordered, cluster, variant }, policy, read);
    if (problem) yield [place, { fault: problem.message }];
    const spec = prepared?.manifest?.spec;
    if (!isRecord(spec) || !isRecord(spec.scaleTargetRef)) continue;
    const { apiVersion, kind = "Deployment", name } = spec.scaleTargetRef as Record<string, string | undefined>;
    yield [`${place}/${kind}/${name}`, { group: apiVersion && groupOf(apiVersion) }];
  }
}

/** Of all policies, since one may deliver a workload and another its autoscaler. */
const autoscalers = defineIndex({
  name: "autoscalers for",
  over: BindingPolicy,
  *entries({ metadata: { name } }, read) {
    for (const cluster of read.memo(destinationsOf, name)) yield* autoscalersOn(cluster, name, read);
  },
});

const autoscalerUnknown = (manifest: AnyObject, fault: string): Problem => ({
  severity: "Warning",
  reason: "AutoscalerUnknown",
  object: refTo(manifest),
  message: `${describeRef(refTo(manifest))} may have an autoscaler, so its replicas stay as they are: ${fault}`,
  remedy: "Correct that. Its other fields are delivered meanwhile.",
});

interface Scaling {
  /** Without replicas, if they are an autoscaler's. */
  body: AnyObject;
  /** A copy keeps the count that it has. */
  keepsCount: boolean;
  problems: Problem[];
}

export function scalingOf({ manifest: body, clusterItem }: Delivery, read: Reader): Scaling {
  const { cluster, namespace, name, type } = clusterItem;
  const isUncounted = WORKLOADS.has(`${type.group}/${type.kind}`) && replicasIn(asWritten(body)) === undefined;
  if (isUncounted || replicasIn(body) === undefined) return { body, keepsCount: isUncounted, problems: [] };

  const place = `${cluster}/${namespace}`;
  const left = { body: withoutPath(body, REPLICAS), keepsCount: true };
  const targeting = read.lookup(autoscalers, `${place}/${type.kind}/${name}`);
  if (targeting.some(({ group = type.group }) => group === type.group)) return { ...left, problems: [] };
  const [unknown] = [...read.lookup(autoscalers, cluster), ...read.lookup(autoscalers, place)];
  if (unknown?.fault !== undefined) return { ...left, problems: [autoscalerUnknown(body, unknown.fault)] };
  return { body, keepsCount: false, problems: [] };
}

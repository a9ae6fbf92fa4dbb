// Status through Open Cluster Management, whose agent returns the single values that a ManifestWork asks for.
import {
  digest,
  groupOf,
  healthOf,
  isRecord,
  mayBeCustom,
  own,
  type AnyObject,
  type Health,
} from "../../runtime/index.js";
import type { ManifestWork, WorkCondition } from "./api.js";
import type { Copy } from "./delivery.js";

/**
 * A fingerprint of the manifest, which comes back with the values. The agent reads them apart from applying a work, so
 * they may be those of the former content although the work's conditions are current.
 */
const CONTENT = "meshwright.dev/content";
const WHOLE_STATUS = "status";

const COUNTS = ["replicas", "readyReplicas", "availableReplicas"];

/** What `healthOf` reads, and what `kubectl rollout status` does. */
const WANTED: Record<string, { status?: string[]; conditions?: string[]; spec?: string[] }> = {
  "apps/Deployment": {
    status: [...COUNTS, "updatedReplicas", "unavailableReplicas"],
    conditions: ["Available", "Progressing", "ReplicaFailure"],
    spec: ["replicas"],
  },
  "apps/StatefulSet": {
    status: [...COUNTS, "currentReplicas", "updatedReplicas", "currentRevision", "updateRevision"],
    spec: ["replicas"],
  },
  "apps/ReplicaSet": {
    status: [...COUNTS, "fullyLabeledReplicas"],
    conditions: ["ReplicaFailure"],
    spec: ["replicas"],
  },
  "apps/DaemonSet": {
    status: [
      "desiredNumberScheduled",
      "currentNumberScheduled",
      "updatedNumberScheduled",
      "numberReady",
      "numberAvailable",
      "numberMisscheduled",
    ],
  },
  "batch/Job": { status: ["startTime"], conditions: ["Complete", "Failed"] },
  "/Pod": { status: ["phase"], conditions: ["Ready"] },
  "/PersistentVolumeClaim": { status: ["phase"] },
  "apiextensions.k8s.io/CustomResourceDefinition": { conditions: ["Established", "NamesAccepted"] },
};
const OF_CUSTOM_KINDS = { conditions: ["Ready", "Reconciling", "Stalled"] };

function wantedOf({ apiVersion, kind }: AnyObject): (typeof WANTED)[string] | undefined {
  const group = groupOf(apiVersion);
  return own(WANTED, `${group}/${kind}`) ?? (mayBeCustom({ group }) ? OF_CUSTOM_KINDS : undefined);
}

/** Each value is named after where it goes back: `spec.replicas`, `status.phase`, or `Ready.reason` for a condition. */
function pathsFor(
  manifest: AnyObject,
  wantsStatus: boolean,
  checked: readonly string[],
): { name: string; path: string }[] {
  const wanted = wantedOf(manifest);
  const { status = [], conditions = [], spec = [] } = wanted ?? {};
  const ofCondition = ["status", "reason", "message", ...(wanted === OF_CUSTOM_KINDS ? ["observedGeneration"] : [])];
  const fields = [
    ...spec.map((field) => `spec.${field}`),
    ...["observedGeneration", ...status].map((field) => `status.${field}`),
    ...checked,
  ];
  return [
    { name: "content", path: `.metadata.annotations.${CONTENT.replace(".", "\\.")}` },
    ...["metadata.generation", "metadata.deletionTimestamp", ...fields].map((name) => ({ name, path: `.${name}` })),
    ...conditions.flatMap((type) =>
      ofCondition.map((field) => ({
        name: `${type}.${field}`,
        path: `.status.conditions[?(@.type=="${type}")].${field}`,
      })),
    ),
    ...(wantsStatus ? [{ name: WHOLE_STATUS, path: ".status" }] : []),
  ];
}

/** An object that has no health and whose status nobody wants is left as it is. */
export function withFeedback(
  manifest: AnyObject,
  wantsStatus: boolean,
  checked: readonly string[] = [],
): { manifest: AnyObject; feedbackRules?: object[] } {
  const hasStatus = wantedOf(manifest) ?? (wantsStatus && "spec" in manifest);
  if (!hasStatus) return { manifest };
  const annotations = { ...manifest.metadata.annotations, [CONTENT]: digest(manifest) };
  return {
    manifest: { ...manifest, metadata: { ...manifest.metadata, annotations } },
    feedbackRules: [{ type: "JSONPaths", jsonPaths: pathsFor(manifest, wantsStatus, checked) }],
  };
}

export const currentCondition = (
  { metadata: { generation }, status }: ManifestWork,
  type: string,
): WorkCondition | undefined =>
  status?.conditions?.find((one) => one.type === type && (one.observedGeneration ?? generation) === generation);

function parsedStatus(text: unknown): Record<string, unknown> | undefined {
  try {
    const status: unknown = JSON.parse(String(text));
    return isRecord(status) ? status : undefined;
  } catch {
    return undefined;
  }
}

/** The delivered object, as far as the work's feedback shows it. Undefined until the agent has reported it. */
export function copyInWork(work: ManifestWork): Copy | undefined {
  const [[manifest], [config]] = [work.spec.workload.manifests, work.spec.manifestConfigs];
  const [report] = work.status?.resourceStatus?.manifests ?? [];
  const values = new Map(
    report?.statusFeedback?.values?.map(({ name, fieldValue: v }) => [
      name,
      v?.integer ?? v?.string ?? v?.boolean ?? v?.jsonRaw,
    ]),
  );
  const isApplied = ["Applied", "Available"].every((type) => currentCondition(work, type)?.status === "True");
  if (!manifest || (config?.feedbackRules ? values.size === 0 : !isApplied)) return undefined;

  const section = (prefix: string): Record<string, unknown> =>
    Object.fromEntries(
      [...values].flatMap(([name, value]) =>
        name.startsWith(`${prefix}.`) ? [[name.slice(prefix.length + 1), value]] : [],
      ),
    );
  const conditions = (wantedOf(manifest)?.conditions ?? []).flatMap((type) =>
    values.has(`${type}.status`) ? { type, ...section(type) } : [],
  );
  const whole = parsedStatus(values.get(WHOLE_STATUS));
  const status =
    config?.feedbackRules && (whole ?? { ...section("status"), ...(conditions.length > 0 && { conditions }) });
  const spec = { ...(isRecord(manifest.spec) && manifest.spec), ...section("spec") };
  const refusal = report?.conditions?.find((one) => one.type === "StatusFeedbackSynced" && one.status === "False");
  const isNeverUpdated = config?.updateStrategy?.type === "CreateOnly";
  return {
    object: { ...manifest, metadata: { ...manifest.metadata, ...section("metadata") }, spec, status },
    isCurrent: isApplied && (isNeverUpdated || values.get("content") === manifest.metadata.annotations?.[CONTENT]),
    lacks: refusal && !whole ? (refusal.message ?? "").slice(0, 300) : undefined,
  };
}

export function healthOfWork(work: ManifestWork): Health {
  const refusal = currentCondition(work, "Applied");
  if (refusal?.status === "False") return { is: "failed", message: "its cluster's agent cannot apply it" };
  const copy = copyInWork(work);
  return copy?.isCurrent
    ? healthOf(copy.object)
    : { is: "progressing", message: "its cluster's agent has not reported the current content" };
}

// What is true of an object only on the hub, and so neither travels nor counts as a change.
import { groupOf, isRecord, own, unmarkedMetadata, type AnyObject, type Labels } from "../../runtime/index.js";
import { DELIVERED_TO } from "./api.js";

type Fields = Record<string, unknown>;

/** The parts of a copy, each free to be changed at its top level. */
interface Draft {
  labels: Labels;
  annotations: Labels;
  sections: Fields;
  spec: Fields;
}

function drop(fields: Fields, ...keys: string[]): void {
  for (const key of keys) delete fields[key];
}

/** Whether someone wrote this field of the spec: what the server allocates belongs to no field manager. */
function wasChosen({ metadata }: AnyObject, ...path: string[]): boolean {
  if (!metadata.managedFields?.length) return true;
  const step = (fields: unknown, key: string): unknown => (isRecord(fields) ? own(fields, key) : undefined);
  return metadata.managedFields.some(({ fieldsV1 }) => ["f:spec", ...path].reduce<unknown>(step, fieldsV1));
}

const SERVICE_DEFAULTS = {
  sessionAffinity: "None",
  externalTrafficPolicy: "Cluster",
  internalTrafficPolicy: "Cluster",
};

function stripService({ spec, annotations }: Draft, object: AnyObject): void {
  // An export without managedFields cannot tell what was chosen, but its allocated address shows a server's hand.
  const isExport = !object.metadata.managedFields?.length && spec.clusterIPs !== undefined;
  if (spec.clusterIP !== "None") drop(spec, "clusterIP", "clusterIPs");
  for (const [field, value] of Object.entries(SERVICE_DEFAULTS)) if (spec[field] === value) drop(spec, field);
  for (const field of ["ipFamilies", "ipFamilyPolicy"])
    if (isExport || !wasChosen(object, `f:${field}`)) drop(spec, field);
  if (annotations["control.kubestellar.io/preserve"] === "nodeport") return;
  if (!wasChosen(object, "f:healthCheckNodePort")) drop(spec, "healthCheckNodePort");
  if (!Array.isArray(spec.ports)) return;
  spec.ports = spec.ports.filter(isRecord).map((port) => {
    const { nodePort, ...rest } = port;
    const key = `k:${JSON.stringify({ port: port.port, protocol: port.protocol ?? "TCP" })}`;
    return wasChosen(object, "f:ports", key, "f:nodePort") ? port : rest;
  });
}

const JOB_UID_LABELS = ["controller-uid", "batch.kubernetes.io/controller-uid"];

function stripJob({ spec, labels, annotations }: Draft): void {
  drop(annotations, "batch.kubernetes.io/job-tracking");
  // The server makes no selector for such a Job, and refuses it without one.
  if (spec.manualSelector === true) return;
  drop(spec, "selector");
  drop(labels, ...JOB_UID_LABELS);
  const { template } = spec;
  if (!isRecord(template) || !isRecord(template.metadata) || !isRecord(template.metadata.labels)) return;
  const podLabels = { ...template.metadata.labels };
  drop(podLabels, ...JOB_UID_LABELS);
  spec.template = { ...template, metadata: { ...template.metadata, labels: podLabels } };
}

function stripClaim({ spec, annotations }: Draft): void {
  if (annotations["pv.kubernetes.io/bound-by-controller"]) drop(spec, "volumeName");
  drop(annotations, "pv.kubernetes.io/bound-by-controller", "pv.kubernetes.io/bind-completed");
  drop(annotations, "volume.kubernetes.io/selected-node");
  drop(annotations, "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner");
}

/** By group and kind. Each cluster's own controllers set these fields, and would fight us over them. */
const STRIPPERS: Record<string, (draft: Draft, object: AnyObject) => void> = {
  "/Service": stripService,
  "/PersistentVolumeClaim": stripClaim,
  "/Namespace": ({ sections }) => drop(sections, "spec"),
  "batch/Job": stripJob,
  "apps/Deployment": ({ annotations }) => drop(annotations, "deployment.kubernetes.io/revision"),
  "apps/DaemonSet": ({ annotations }) => drop(annotations, "deprecated.daemonset.template.generation"),
  "rbac.authorization.k8s.io/ClusterRole": ({ sections }) => {
    if (sections.aggregationRule) drop(sections, "rules");
  },
};

/** An object's deliverable content. It shares what it leaves unchanged with the original. */
export function withoutHubFields(object: AnyObject): AnyObject {
  const { apiVersion, kind, metadata, status, ...sections } = object;
  const spec = isRecord(sections.spec) ? (sections.spec = { ...sections.spec }) : {};
  const { labels, annotations } = unmarkedMetadata(object);
  drop(annotations, "kubectl.kubernetes.io/last-applied-configuration");
  own(STRIPPERS, `${groupOf(apiVersion)}/${kind}`)?.({ labels, annotations, sections, spec }, object);
  return {
    apiVersion,
    kind,
    metadata: {
      name: metadata.name,
      ...(metadata.namespace && { namespace: metadata.namespace }),
      ...(Object.keys(labels).length > 0 && { labels }),
      ...(Object.keys(annotations).length > 0 && { annotations }),
    },
    ...sections,
  };
}

/** Why an object stays on the hub though it is selected, if it does. */
export function reasonToWithhold({ apiVersion, kind, metadata, type }: AnyObject): string | undefined {
  if (metadata.annotations?.[DELIVERED_TO] !== undefined) return "written by delivery";
  if (metadata.ownerReferences?.some(({ controller }) => controller)) return "owned by a controller";
  if (apiVersion !== "v1") return undefined;
  if (kind === "ConfigMap" && metadata.name === "kube-root-ca.crt") return "the hub's root certificate";
  if (kind === "Secret" && type === "kubernetes.io/service-account-token") return "a service-account token";
  return undefined;
}

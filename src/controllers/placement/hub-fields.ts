// What is true of an object only on the hub, and so neither travels nor counts as a change.
import {
  groupOf,
  isRecord,
  own,
  REPORTED_BY,
  unmarkedMetadata,
  type AnyObject,
  type Labels,
} from "../../runtime/index.js";
import { MULTI_STATUS, SINGLETON_STATUS } from "./api.js";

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

const owns = (fields: unknown, path: readonly string[]): boolean =>
  path.reduce((parent, key) => (isRecord(parent) ? own(parent, key) : undefined), fields) !== undefined;

/** Whether someone wrote this field: what the server allocates belongs to no field manager. */
const wasChosen = ({ metadata: { managedFields } }: AnyObject, ...path: string[]): boolean =>
  !managedFields?.length || managedFields.some(({ fieldsV1 }) => owns(fieldsV1, path));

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
    if (isExport || !wasChosen(object, "f:spec", `f:${field}`)) drop(spec, field);
  if (annotations["control.kubestellar.io/preserve"] === "nodeport") return;
  if (!wasChosen(object, "f:spec", "f:healthCheckNodePort")) drop(spec, "healthCheckNodePort");
  if (!Array.isArray(spec.ports)) return;
  spec.ports = spec.ports.filter(isRecord).map((port) => {
    const { nodePort, ...rest } = port;
    const key = `k:${JSON.stringify({ port: port.port, protocol: port.protocol ?? "TCP" })}`;
    return wasChosen(object, "f:spec", "f:ports", key, "f:nodePort") ? port : rest;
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
  drop(annotations, "volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-resizer");
  drop(annotations, "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner");
}

/** A claim's uid is the hub's. A cluster takes the volume for released by a claim that has gone, and may wipe it. */
function stripVolume({ spec, annotations }: Draft): void {
  if (isRecord(spec.claimRef)) drop((spec.claimRef = { ...spec.claimRef }), "uid", "resourceVersion");
  drop(annotations, "pv.kubernetes.io/bound-by-controller", "pv.kubernetes.io/migrated-to");
  // These would have the cluster's provisioner delete storage that the hub's made.
  drop(annotations, "pv.kubernetes.io/provisioned-by");
  for (const part of ["name", "namespace"])
    drop(annotations, `volume.kubernetes.io/provisioner-deletion-secret-${part}`);
}

function stripPod({ spec, labels }: Draft, object: AnyObject): void {
  const { uid, managedFields } = object.metadata;
  const isExport = !managedFields?.length && uid !== undefined;
  // The scheduler's choice, and what admission copied from the hub's classes. A cluster refuses values but its own.
  for (const field of ["nodeName", "priority", "preemptionPolicy", "overhead"]) {
    if (isExport || !wasChosen(object, "f:spec", `f:${field}`)) drop(spec, field);
  }
  for (const label of ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"]) {
    if (isExport || !wasChosen(object, "f:metadata", "f:labels", `f:${label}`)) drop(labels, label);
  }
  drop(spec, "ephemeralContainers");
}

function stripAccount({ sections }: Draft, { metadata }: AnyObject): void {
  const isGenerated = (entry: unknown): boolean =>
    isRecord(entry) && String(entry.name).replace(/-(token|dockercfg)-\w{5}$/, "/") === `${metadata.name}/`;
  for (const field of ["secrets", "imagePullSecrets"]) {
    const entries = sections[field];
    if (!Array.isArray(entries) || !entries.some(isGenerated)) continue;
    sections[field] = entries.filter((entry) => !isGenerated(entry));
    if (entries.every(isGenerated)) drop(sections, field);
  }
}

const CA_INJECTION = /^cert-manager\.io\/inject-|^service\.beta\.openshift\.io\/inject-cabundle$/;

/** Each cluster's injector puts in its own CA. */
function stripInjectedCA({ annotations, sections, spec }: Draft): void {
  if (!Object.keys(annotations).some((key) => CA_INJECTION.test(key))) return;
  const without = (hook: unknown): unknown => {
    if (!isRecord(hook) || !isRecord(hook.clientConfig)) return hook;
    const { caBundle, ...clientConfig } = hook.clientConfig;
    return { ...hook, clientConfig };
  };
  if (Array.isArray(sections.webhooks)) sections.webhooks = sections.webhooks.map(without);
  if (isRecord(spec.conversion)) spec.conversion = { ...spec.conversion, webhook: without(spec.conversion.webhook) };
}

/** OpenShift fills such a ConfigMap with each cluster's own roots. */
function stripInjectedBundle({ labels, annotations, sections }: Draft): void {
  if (!isRecord(sections.data)) return;
  const data = { ...sections.data };
  if (annotations["service.beta.openshift.io/inject-cabundle"] === "true") drop(data, "service-ca.crt");
  if (labels["config.openshift.io/inject-trusted-cabundle"] === "true") drop(data, "ca-bundle.crt");
  const left = Object.keys(data).length;
  if (left === Object.keys(sections.data).length) return;
  if (left > 0) sections.data = data;
  else drop(sections, "data");
}

const CONTROL_PLANE = new Set(["kube-controller-manager", "kube-scheduler", "kubelet"]);

/** Annotations that only the hub's own programs wrote, or that came in with a status, as a network plugin's do. */
function stripReports({ annotations }: Draft, { metadata: { managedFields = [] } }: AnyObject): void {
  const isReport = ({ manager = "", subresource }: (typeof managedFields)[number]): boolean =>
    CONTROL_PLANE.has(manager) || subresource === "status";
  for (const key of Object.keys(annotations)) {
    const writers = managedFields.filter(({ fieldsV1 }) => owns(fieldsV1, ["f:metadata", "f:annotations", `f:${key}`]));
    if (writers.length > 0 && writers.every(isReport)) drop(annotations, key);
  }
}

/** By group and kind. Each cluster's own controllers set these fields, and would fight us over them. */
const STRIPPERS: Record<string, (draft: Draft, object: AnyObject) => void> = {
  "/ConfigMap": stripInjectedBundle,
  "/Service": stripService,
  "/PersistentVolumeClaim": stripClaim,
  "/PersistentVolume": stripVolume,
  "/Pod": stripPod,
  "/ServiceAccount": stripAccount,
  "admissionregistration.k8s.io/MutatingWebhookConfiguration": stripInjectedCA,
  "admissionregistration.k8s.io/ValidatingWebhookConfiguration": stripInjectedCA,
  "apiextensions.k8s.io/CustomResourceDefinition": stripInjectedCA,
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
  drop(labels, SINGLETON_STATUS, MULTI_STATUS, REPORTED_BY);
  const draft = { labels, annotations, sections, spec };
  own(STRIPPERS, `${groupOf(apiVersion)}/${kind}`)?.(draft, object);
  stripReports(draft, object);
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

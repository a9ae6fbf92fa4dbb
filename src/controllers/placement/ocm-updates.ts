// Sends what was written through Open Cluster Management. The hub cannot see a copy, so its work stands in for it.
import { equal, NOT_OBSERVED, parseJson } from "../../runtime/index.js";
import type { AnyObject, Health, Output, Reader, Result } from "../../runtime/index.js";
import { ManifestWork } from "./api.js";
import { scalingOf } from "./autoscalers.js";
import type { Delivery, Transport } from "./delivery.js";
import { currentCondition } from "./feedback.js";
import { workOf } from "./ocm.js";
import { repeatsKeys } from "./repeated-keys.js";
import { REPLICAS, replicasIn, wouldScaleDown } from "./replicas.js";
import { asWritten, unwrittenSharedWith, type Path } from "./unwritten.js";

/** On a work that holds nothing but a count of replicas: the unwritten fields that it had before, and will have again. */
const HANDOVER = "meshwright.dev/handover";

/**
 * An apply without replicas resets them to 1, unless another field manager holds them. So first the agent applies them
 * alone under a second name, as Kubernetes advises for a handover to an autoscaler. Without force, that changes nothing.
 */
function handingOver(output: Output, replicas: unknown, kept: Path[]): Output {
  const { metadata, spec } = output.object as unknown as ManifestWork;
  const manifests = spec.workload.manifests.map(({ apiVersion, kind, metadata: { namespace, name } }) => ({
    apiVersion,
    kind,
    metadata: { namespace, name },
    spec: { replicas },
  }));
  const serverSideApply = { fieldManager: "work-agent-replicas", force: false };
  const updateStrategy = { type: "ServerSideApply", serverSideApply };
  const manifestConfigs = spec.manifestConfigs.map((config) => ({ ...config, updateStrategy }));
  const object: AnyObject = {
    ...output.object,
    metadata: { ...metadata, annotations: { ...metadata.annotations, [HANDOVER]: JSON.stringify(kept) } },
    spec: { ...spec, workload: { manifests }, manifestConfigs },
  };
  const health = (work: never): Health => (isHandedOver(work) ? NOT_OBSERVED : (output.health?.(work) ?? NOT_OBSERVED));
  return { ...output, object, health };
}

/** A conflict means that an autoscaler has the count already, and an invalid object that there is no copy. */
function isHandedOver(work: ManifestWork): boolean {
  const applied = currentCondition(work, "Applied");
  if (!applied || work.metadata.annotations?.[HANDOVER] === undefined) return false;
  const detail = work.status?.resourceStatus?.manifests?.[0]?.conditions?.find(({ type }) => type === "Applied");
  return applied.status === "True" || /Apply failed with \d+ conflict| is invalid: /.test(detail?.message ?? "");
}

function keptBy(work: ManifestWork | undefined, body: AnyObject): Path[] {
  const text = work?.metadata.annotations?.[HANDOVER];
  const recorded = text && parseJson(text);
  if (Array.isArray(recorded)) return recorded as Path[];
  // To go on sending a count would undo each step of an autoscaler.
  return unwrittenSharedWith(body, work?.spec.workload.manifests[0]).filter((path) => !equal(path, REPLICAS));
}

function send(instance: string, transport: Transport, delivery: Delivery, read: Reader): Result {
  const { clusterItem, manifest, createOnly } = delivery;
  const work = workOf(instance, clusterItem, read);
  // The agent replaces a workload with repeated keys whole, so without its replicas it would have only one.
  const scaling = repeatsKeys(manifest) ? undefined : scalingOf(delivery, read);
  const { body = manifest, keepsCount = false, problems = [] } = scaling ?? {};
  const kept = keptBy(work, body);
  const result = transport.send({ ...delivery, manifest: asWritten(body, kept) }, read);
  // The refusal that may end a handover is no fault.
  if (work && isHandedOver(work)) return { ...result, problems };
  result.problems = [...(result.problems ?? []), ...problems];

  const sent = work?.spec.workload.manifests[0];
  const isApplied = work?.spec.manifestConfigs[0]?.updateStrategy?.type === "ServerSideApply";
  if (!keepsCount || !wouldScaleDown(sent) || !isApplied || createOnly || read.skipsWaits) return result;
  // An output without a health only lets go of the object.
  const objects = result.objects?.map((one) => (one.health ? handingOver(one, replicasIn(sent), kept) : one));
  return { ...result, objects };
}

export const sendingWritten = (instance: string, transport: Transport): Transport => ({
  ...transport,
  send: (delivery, read) => send(instance, transport, delivery, read),
});

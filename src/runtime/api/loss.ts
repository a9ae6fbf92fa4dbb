// What a controller can tell the brake about the objects that go.
import { groupOf, isRecord, type AnyObject, type KubeObject } from "../../kube/objects.js";
import type { ParentId } from "./mark.js";
import type { Ref } from "./problem.js";

/** Why an object goes, where a controller knows better than the engine. */
export interface Cause {
  /** The one thing that someone changed, as in `ManagedCluster west`. All that goes for it counts as one change. */
  subject: string;
  /** Default: by the count, unless it is the only subject and the parent has not been edited. Data is always held. */
  hold?: "always" | "never";
}

/** What another parent allows a derivation's objects, such as a GatewayProfile an Exposure's routes. */
export interface Permission {
  from: ParentId;
  /**
   * Set once that is withdrawn: what it is withdrawn from, as in `Namespace blue`. What then goes is judged together
   * with all else that goes for that parent, and is approved there.
   */
  withdrawnFrom?: string;
}

export type CauseOf = (lost: Ref) => Cause | undefined;

const isOfKind = ({ apiVersion, kind }: KubeObject, group: string, name: string): boolean =>
  kind === name && groupOf(apiVersion) === group;

const specOf = ({ spec }: AnyObject): Record<string, unknown> => (isRecord(spec) ? spec : {});

/** Whether stored data goes when `before` is deleted, or is replaced by `after`. */
export function losesData(before: AnyObject, after?: AnyObject): boolean {
  if (isOfKind(before, "", "PersistentVolume") || isOfKind(before, "", "PersistentVolumeClaim")) return !after;
  if (!isOfKind(before, "apps", "StatefulSet")) return false;
  const spec = specOf(after ?? before);
  const { persistentVolumeClaimRetentionPolicy: policy, volumeClaimTemplates: claims } = spec;
  if (!isRecord(policy) || !Array.isArray(claims) || claims.length === 0) return false;
  if (!after) return policy.whenDeleted === "Delete";
  // Without replicas of its own, it is left to an autoscaler.
  return policy.whenScaled === "Delete" && Number(spec.replicas) < Number(specOf(before).replicas);
}

import { asksToBeKept, defineMemo, describeRef, refTo } from "../../runtime/index.js";
import type {
  AnyObject,
  Controller,
  ItemProgress,
  KubeObject,
  OutputOptions,
  Problem,
  Reader,
  Ref,
  Result,
} from "../../runtime/index.js";
import { Binding, ON_IMMUTABLE, type BindingPolicy } from "./api.js";
import { isClusterCredential } from "./inventory.js";
import { termsOf } from "./kept-clusters.js";
import { parcelFor, type Parcel } from "./parcels.js";
import { hasInvalidClusterSelector, isPaused } from "./selection.js";
import { selectsCluster, type JointTerms } from "./sharers.js";
import type { Shipment } from "./shipments.js";

export interface Consignment extends Parcel, JointTerms {
  shipment: Shipment;
  /** The policy asks to take over what others made. */
  mayAdopt: boolean;
  /** It or its cluster asks to be kept, so the object stays when it is no longer wanted. */
  isKept: boolean;
  /** Another policy's DeliveryPlan says when it is written. */
  follows: boolean;
  onImmutable: OutputOptions["onImmutable"];
}

/** An object as it stands on a cluster. */
export interface Copy {
  object: AnyObject;
  isCurrent: boolean;
  /** Why only a part of its status is known, if that is so. */
  lacks?: string;
}

/** One way of getting objects to clusters, and their status back. */
export interface Transport extends Pick<Controller, "reads" | "writes" | "connect" | "clusters"> {
  canRecreate: boolean;
  /** The objects that are written for a shipment. */
  placesOf(shipment: Shipment, read: Reader): Ref[];
  /** Those that exist, and were written for this very policy. */
  writtenFor(shipment: Shipment, read: Reader): readonly KubeObject[];
  send(consignment: Consignment, read: Reader): Result;
  /** Stops updating what was sent before, and has the cluster keep its object for good. That waits for no stage. */
  release(shipment: Shipment, read: Reader): Result;
  /** Undefined if the cluster has none, or is silent. */
  copyIn(progress: ItemProgress<AnyObject>): Copy | undefined;
}

function immutabilityOf(
  manifest: AnyObject,
  { canRecreate }: Transport,
): Pick<Consignment, "onImmutable"> & { problem?: Problem } {
  const value = manifest.metadata.annotations?.[ON_IMMUTABLE];
  if (value === undefined || (canRecreate && (value === "Recreate" || value === "Orphan")))
    return { onImmutable: value };
  const object = refTo(manifest);
  const message = `${ON_IMMUTABLE} on ${describeRef(object)} has no effect`;
  const remedy = canRecreate ? "Set it to Recreate or Orphan." : "Only --delivery direct replaces objects.";
  return {
    onImmutable: undefined,
    problem: { severity: "Warning", reason: "AnnotationIgnored", object, message, remedy },
  };
}

const hasBinding = defineMemo({
  name: "there is a Binding for",
  compute: (read, name: string): boolean => read.get(Binding, { name }) !== undefined,
});

/** Whether a paused policy may have sent this before. Anything else is other policies' business. */
function mayHaveSent(transport: Transport, { metadata }: BindingPolicy, shipment: Shipment, read: Reader): boolean {
  if (read.memo(selectsCluster, metadata.name, shipment.cluster)) return true;
  if (transport.writtenFor(shipment, read).length > 0) return true;
  const wasEdited = (metadata.generation ?? 1) > 1;
  return wasEdited && !read.memo(hasBinding, metadata.name);
}

const waitsForPaused = (decider: string): Problem => ({
  severity: "Warning",
  reason: "InvalidSelector",
  message: `Objects that DeliveryPlan ${decider} decides for stay as they are, since its BindingPolicy is paused`,
  remedy: `Correct spec.clusterSelectors of BindingPolicy ${decider}.`,
});

export function deliver(
  transport: Transport,
  { policy, mayAdopt, shipment }: Pick<Consignment, "mayAdopt" | "shipment"> & { policy: BindingPolicy },
  read: Reader,
): Result {
  if (isClusterCredential(shipment, read)) return { reason: "a cluster's kubeconfig is never delivered" };
  // Kept by name: keeping vaguely would stop the pruning of every shared object.
  const keep = transport.placesOf(shipment, read);
  if (hasInvalidClusterSelector(policy)) {
    const reason = "a cluster selector is invalid";
    return mayHaveSent(transport, policy, shipment, read) ? { keep, reason } : { reason };
  }
  const { isKept, isLeaving } = read.memo(termsOf, shipment.cluster);
  // Open Cluster Management is clearing its works away, and must not find them made again.
  if (isLeaving) return { keep, reason: "its ManagedCluster is being deleted" };
  if (shipment.withheld) return { ...transport.release(shipment, read), reason: `not delivered: ${shipment.withheld}` };
  const { value: parcel, problem } = parcelFor(shipment, read);
  if (problem) return { keep, problems: [problem], reason: "its manifest cannot be made" };
  if (!parcel) return { keep, reason: "it has just been deleted" };

  const { manifest, decider = policy.metadata.name } = parcel;
  const follows = decider !== policy.metadata.name;
  const { onImmutable, problem: ignored } = immutabilityOf(manifest, transport);
  const result = transport.send(
    { ...parcel, mayAdopt, shipment, follows, onImmutable, isKept: isKept || asksToBeKept(manifest) },
    read,
  );
  if (follows) result.notes = [`DeliveryPlan ${decider} decides for objects that this policy shares with it`];
  if (follows && read.memo(isPaused, decider)) result.problems = [...(result.problems ?? []), waitsForPaused(decider)];
  if (ignored) result.problems = [...(result.problems ?? []), ignored];
  return result;
}

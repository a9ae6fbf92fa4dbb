import { asksToBeKept, defineKind, defineMemo, describeRef, losesData, refTo } from "../../runtime/index.js";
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
import { isHook } from "./envelopes/hooks.js";
import { isClusterCredential } from "./inventory.js";
import { termsOfCluster } from "./kept-clusters.js";
import { atGoal, isHeldBack, manifestFor, preparedFor, type PreparedManifest } from "./manifests.js";
import { hasInvalidClusterSelector, isPaused } from "./selection.js";
import { selectsCluster } from "./sharers.js";
import type { ClusterItem } from "./cluster-items.js";
import type { Subject } from "./subjects.js";

export interface Delivery extends PreparedManifest {
  clusterItem: ClusterItem;
  /** The policy asks to take over what others made. */
  mayAdopt: boolean;
  /** It or its cluster asks to be kept, so the object stays when it is no longer wanted. */
  isKept: boolean;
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
  /** The objects that are written for a cluster item: its copy, or its ManifestWorks. */
  placesOf(clusterItem: ClusterItem, read: Reader): Ref[];
  /** What is written in place of an object, if it is not written itself. */
  carrierOf?(cluster: string, subject: Subject): Ref;
  /** The live objects that were written for the cluster item by this very policy. */
  writtenFor(clusterItem: ClusterItem, read: Reader): readonly KubeObject[];
  send(delivery: Delivery, read: Reader): Result;
  /** Stops updating what was sent before, and has the cluster keep its object for good. That waits for no stage. */
  release(clusterItem: ClusterItem, read: Reader): Result;
  /** Undefined if the cluster has none, or is silent. */
  copyIn(progress: ItemProgress<AnyObject>): Copy | undefined;
}

function immutabilityOf(
  manifest: AnyObject,
  { canRecreate }: Transport,
): Pick<Delivery, "onImmutable"> & { problem?: Problem } {
  const value = manifest.metadata.annotations?.[ON_IMMUTABLE];
  // Helm makes a hook anew for each release, so charts change their Jobs freely.
  if (value === undefined && canRecreate && manifest.kind === "Job" && isHook(manifest))
    return { onImmutable: "Recreate" };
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
function mayHaveSent(
  transport: Transport,
  { metadata }: BindingPolicy,
  clusterItem: ClusterItem,
  read: Reader,
): boolean {
  if (read.memo(selectsCluster, metadata.name, clusterItem.cluster)) return true;
  if (transport.writtenFor(clusterItem, read).length > 0) return true;
  const wasEdited = (metadata.generation ?? 1) > 1;
  return wasEdited && !read.memo(hasBinding, metadata.name);
}

const waitsForPaused = (decider: string): Problem => ({
  severity: "Warning",
  reason: "InvalidSelector",
  message: `Objects that DeliveryPlan ${decider} decides for stay as they are, since its BindingPolicy is paused`,
  remedy: `Correct spec.clusterSelectors of BindingPolicy ${decider}.`,
});

/** What a policy says of an object for which another's plan decides. */
function following(
  clusterItem: ClusterItem,
  decider: string,
  read: Reader,
): Pick<Result, "notes" | "pending" | "problems"> {
  const waits = isHeldBack(clusterItem, decider, read);
  return {
    notes: [`DeliveryPlan ${decider} decides for objects that this policy shares with it`],
    pending: waits ? `DeliveryPlan ${decider} holds back objects that this policy shares with it` : undefined,
    problems: read.memo(isPaused, decider) ? [waitsForPaused(decider)] : [],
  };
}

/** Tells the brake what the cluster loses when the rollout reaches it: the object, or a StatefulSet's claims. */
function withUpcoming(result: Result, transport: Transport, delivery: Delivery, read: Reader): Result {
  const { clusterItem, manifest } = delivery;
  const { stored, isLeaving } = clusterItem;
  if (isLeaving) return { ...result, objects: result.objects?.map((one) => ({ ...one, upcoming: "deletion" })) };
  const goal = stored && manifest.kind === "StatefulSet" ? atGoal(clusterItem, stored.plan, read) : undefined;
  // eslint-disable-next-line attempts/take-problem -- The plan has the same fault, and stops the rollout with it.
  const next = goal && manifestFor(goal, stored?.plan, read).value;
  if (!next || !losesData(manifest, next)) return result;
  const later = transport.send({ ...delivery, manifest: next }, read).objects;
  const objects = result.objects?.map((one, position) => ({ ...one, upcoming: later?.[position]?.object }));
  return { ...result, objects };
}

function withOrder(result: Result, transport: Transport, { cluster, follows }: ClusterItem): Result {
  if (!follows) return result;
  const after = follows.map(
    (earlier) => transport.carrierOf?.(cluster, earlier) ?? refTo(defineKind({ ...earlier.type, cluster }), earlier),
  );
  return { ...result, objects: result.objects?.map((one) => ({ ...one, after })) };
}

export function deliver(
  transport: Transport,
  { policy, mayAdopt, clusterItem }: Pick<Delivery, "mayAdopt" | "clusterItem"> & { policy: BindingPolicy },
  read: Reader,
): Result {
  if (isClusterCredential(clusterItem, read)) return { reason: "a cluster's kubeconfig is never delivered" };
  // What is kept is named. To keep whatever the item had would stop the pruning of every shared object.
  const keeping = (reason: string): Result => ({ keep: transport.placesOf(clusterItem, read), reason });
  if (hasInvalidClusterSelector(policy)) {
    const reason = "a cluster selector is invalid";
    return mayHaveSent(transport, policy, clusterItem, read) ? keeping(reason) : { reason };
  }
  const { isKept, isLeaving } = read.memo(termsOfCluster, clusterItem.cluster);
  // Open Cluster Management is clearing its works away, and must not find them made again.
  if (isLeaving) return keeping("its ManagedCluster is being deleted");
  if (clusterItem.withheld)
    return { ...transport.release(clusterItem, read), reason: `not delivered: ${clusterItem.withheld}` };
  const { value: prepared, problem } = preparedFor(clusterItem, policy.metadata.name, read);
  if (problem) return { ...keeping("its manifest cannot be made"), problems: [problem] };
  const { manifest, decider = policy.metadata.name } = prepared;
  const shared = decider === policy.metadata.name ? undefined : following(clusterItem, decider, read);
  if (!manifest) return { ...keeping(shared?.pending ?? "it has just been deleted"), ...shared };

  const { onImmutable, problem: ignored } = immutabilityOf(manifest, transport);
  const terms = { mayAdopt, clusterItem, onImmutable, isKept: isKept || asksToBeKept(manifest) };
  const delivery = { ...prepared, ...terms, manifest };
  const sent = withOrder(transport.send(delivery, read), transport, clusterItem);
  const result = withUpcoming(sent, transport, delivery, read);
  if (ignored) result.problems = [...(result.problems ?? []), ignored];
  if (!shared) return result;
  const problems = [...(result.problems ?? []), ...(shared.problems ?? [])];
  return { ...result, problems, notes: shared.notes, pending: shared.pending ?? result.pending };
}

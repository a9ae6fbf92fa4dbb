// Gives each cluster item its manifest.
import { defineMemo, equal, type AnyObject, type Attempt, type Reader } from "../../runtime/index.js";
import { awaitBodyOf, commonManifestOf } from "./originals.js";
import { isOverridden, overridden } from "./rollout/overrides.js";
import { overridesOn, placedOn, termsOfPlan, type PlacedOverride } from "./rollout/plans.js";
import { bodyOf, contentOf, objectKey, type StoredObject } from "./rollout/revisions.js";
import { goalOf, HUB, isBehind, sourceOf } from "./rollout/sources.js";
import { storedVariant } from "./rollout/variants.js";
import { demandsOn } from "./selection.js";
import { jointTermsOf, type JointTerms } from "./sharers.js";
import type { ClusterItem } from "./cluster-items.js";
import { expandedFor, usesTemplates } from "./templates.js";

/** An object as it goes to one cluster. */
export interface PreparedManifest extends JointTerms {
  manifest: AnyObject;
}

const withOverrides = (
  expanded: Attempt<AnyObject>,
  overrides: PlacedOverride[],
  cluster: string,
): Attempt<AnyObject> =>
  expanded.value && overrides.length > 0 ? overridden(expanded.value, overrides, cluster) : expanded;

function fromHub(clusterItem: ClusterItem, plan: string | undefined, read: Reader): Attempt<AnyObject | undefined> {
  const { cluster, prerequisites, follows = [] } = clusterItem;
  const common = commonManifestOf(clusterItem, read);
  // The engine orders only what is already asked for, so an object must not be asked for before its prerequisites.
  for (const prerequisite of [...prerequisites, ...follows]) awaitBodyOf(prerequisite, read);
  if (common.problem) return common;
  if (!common.value) return { value: undefined };
  const placed = plan ? read.memo(overridesOn, plan, cluster) : [];
  const overrides = placed.filter(({ objects }) => isOverridden(objects, clusterItem));
  const { manifest, templated } = common.value;
  return withOverrides(templated ? expandedFor(manifest, cluster, read) : { value: manifest }, overrides, cluster);
}

function fromRevision(clusterItem: ClusterItem, stored: StoredObject, read: Reader): Attempt<AnyObject | undefined> {
  const { cluster } = clusterItem;
  const { plan } = stored;
  const body = read.memo(bodyOf, plan, stored.body);
  if (!body) return { value: undefined };
  const variant = clusterItem.variant === undefined ? undefined : read.memo(storedVariant, plan, clusterItem.variant);
  const overrides = variant
    ? stored.overrides.filter(({ position }) => variant.overrides.includes(position)).map((one) => ({ ...one, plan }))
    : placedOn(cluster, plan, stored.overrides, read);
  const expanded = usesTemplates(body) ? expandedFor(body, cluster, read, variant?.properties) : { value: body };
  return withOverrides(expanded, overrides, cluster);
}

/** Has no value if the object has just gone. */
export function manifestFor(
  clusterItem: ClusterItem,
  plan: string | undefined,
  read: Reader,
): Attempt<AnyObject | undefined> {
  return clusterItem.stored ? fromRevision(clusterItem, clusterItem.stored, read) : fromHub(clusterItem, plan, read);
}

/** Whether a policy gives every cluster one and the same manifest of an object, whatever their labels and properties. */
export function isSameEverywhere(ordered: Omit<ClusterItem, "cluster">, policy: string, read: Reader): boolean {
  const { type, stored } = ordered;
  if (demandsOn(type, ordered, read).some((demand) => demand.policy !== policy)) return false;
  if (stored) {
    const body = read.memo(bodyOf, stored.plan, stored.body);
    return !!body && !usesTemplates(body) && stored.overrides.length === 0;
  }
  const { value: common, problem } = commonManifestOf(ordered, read);
  const { overrides = [] } = read.memo(termsOfPlan, policy)?.spec ?? {};
  return !problem && !!common && !common.templated && !overrides.some(({ objects }) => isOverridden(objects, ordered));
}

type Given = Pick<ClusterItem, "stored" | "variant" | "envelope" | "fault">;

/** The object as a policy gives it to a cluster now. Undefined while that policy gives it none. */
const givenBy = defineMemo({
  name: "object as decided by",
  compute(read, policy: string, cluster: string, key: string): Given | undefined {
    const { revision, variant, waits } = read.memo(sourceOf, policy, cluster);
    const entry = waits ? undefined : read.memo(contentOf, policy, revision).get(key);
    return entry && { stored: entry.stored, envelope: entry.envelope, fault: entry.fault, variant };
  },
});

/** A cluster item as it will be when the policy's rollout has reached the cluster. */
export function atGoal(clusterItem: ClusterItem, policy: string, read: Reader): ClusterItem | undefined {
  const entry = read.memo(contentOf, policy, read.memo(goalOf, policy)).get(objectKey(clusterItem));
  return entry && { ...entry, cluster: clusterItem.cluster };
}

/** Whether a policy's plan still holds the latest version of an object back from a cluster. */
export function isHeldBack(clusterItem: ClusterItem, policy: string, read: Reader): boolean {
  if (!read.memo(isBehind, policy, clusterItem.cluster)) return false;
  const given = read.memo(givenBy, policy, clusterItem.cluster, objectKey(clusterItem));
  const goal = atGoal(clusterItem, policy, read);
  if (!given || !goal) return true;
  return !equal(manifestFor({ ...goal, ...given }, policy, read), manifestFor(goal, policy, read));
}

/** Whether a cluster is given another version of an object than the hub has, as while it waits, or after an undo. */
export function differsFromHub(clusterItem: ClusterItem, policy: string, read: Reader): boolean {
  const { decider } = jointTermsOf(clusterItem, policy, read);
  if (!decider || read.memo(sourceOf, decider, clusterItem.cluster).revision === HUB) return false;
  const given = read.memo(givenBy, decider, clusterItem.cluster, objectKey(clusterItem));
  return (
    !given || !equal(manifestFor({ ...clusterItem, ...given }, decider, read), fromHub(clusterItem, decider, read))
  );
}

/** Without a manifest, the object has just gone, or the plan of the policy that decides has not let it in yet. */
export function preparedFor(
  clusterItem: ClusterItem,
  policy: string,
  read: Reader,
): Attempt<Partial<PreparedManifest> & JointTerms> {
  const terms = jointTermsOf(clusterItem, policy, read);
  const { decider = policy } = terms;
  const given =
    decider === policy ? clusterItem : read.memo(givenBy, decider, clusterItem.cluster, objectKey(clusterItem));
  if (!given) return { value: terms };
  const { value: manifest, problem } = manifestFor({ ...clusterItem, ...given }, terms.decider, read);
  if (problem) return { problem };
  return { value: { ...terms, manifest, createOnly: terms.createOnly || !!given.stored?.createOnly } };
}

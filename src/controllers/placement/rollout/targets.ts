// Fingerprints of what a policy delivers. A stage lets a cluster have one of them, and nothing else.
import { defineMemo, digest, type AnyObject, type PartStage } from "../../../runtime/index.js";
import { isClusterCredential } from "../inventory.js";
import { commonParcelOf, parcelFor, type Parcel } from "../parcels.js";
import { destinationsOf, selectionOf } from "../selection.js";
import { cargoOf } from "../shipments.js";
import { ROLLOUT_CONTROLLER, type RolloutState } from "./api.js";
import { clustersByStage, termsOfPlan } from "./plans.js";

/** Most manifests are the same object for every cluster. */
const digests = new WeakMap<AnyObject, string>();

/** The uid salts a Secret, whose values could otherwise be guessed from the revision. */
function digestOf({ manifest, uid }: Parcel): string {
  const known = digests.get(manifest) ?? digest([manifest, manifest.kind === "Secret" && uid]);
  digests.set(manifest, known);
  return known;
}

/** All that one cluster should have, or why that cannot be told. */
export type Target = { id: string; size: number; fault?: undefined } | { id?: undefined; fault: string };

const gapOf = defineMemo({
  name: "unlisted type of",
  compute: (read, policy: string): string | undefined => read.memo(selectionOf, policy).gaps[0]?.problem.message,
});

export const targetOf = defineMemo({
  name: "content for",
  compute(read, policy: string, cluster: string): Target {
    const parcels = read
      .memo(cargoOf, policy)
      .filter((cargo) => !isClusterCredential(cargo, read))
      .map((cargo) => read.attempt(() => parcelFor({ ...cargo, cluster }, read)))
      .map(({ value, problem }) => value ?? { problem, value: undefined });
    const fault = read.memo(gapOf, policy) ?? parcels.find(({ problem }) => problem)?.problem?.message;
    if (fault !== undefined) return { fault };
    const parts = parcels.flatMap((parcel) => (parcel.value ? digestOf(parcel.value) : []));
    return { id: digest(parts), size: parts.length };
  },
});

/** What is common to all clusters, so that one that joins or leaves makes no new revision. */
export const revisionOf = defineMemo({
  name: "revision of",
  compute(read, policy: string): string {
    const parcels = read
      .memo(cargoOf, policy)
      // eslint-disable-next-line attempts/take-problem -- `targetOf` has the same fault, and stops the rollout with it.
      .flatMap((cargo) => (isClusterCredential(cargo, read) ? [] : (commonParcelOf(cargo, read).value ?? [])));
    return digest([parcels.map(digestOf), read.memo(termsOfPlan, policy)?.spec.overrides], 10);
  },
});

/** Each cluster's stage, and whether it must wait. Only a state that is stored lets a cluster go ahead. */
export const stagesOf = defineMemo({
  name: "stages of",
  compute(read, policy: string): Map<string, PartStage> | undefined {
    const stages = read.memo(termsOfPlan, policy)?.spec.stages;
    if (!stages?.length) return undefined;
    const state = read.stateOf({ controller: ROLLOUT_CONTROLLER, parent: policy }) as RolloutState | undefined;
    const allowed = new Map(state?.clusters.map(({ name, target }) => [name, target]));
    const waits = (cluster: string): boolean => {
      const { id } = read.memo(targetOf, policy, cluster);
      return id === undefined || allowed.get(cluster) !== id;
    };
    return new Map(
      clustersByStage(stages, read.memo(destinationsOf, policy), read).flatMap(({ stage: { name }, names }) =>
        names.map((cluster) => [cluster, { name, waits: waits(cluster) }]),
      ),
    );
  },
});

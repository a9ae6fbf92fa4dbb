// Decides under which of its names a cluster is reached. Marks name the cluster, so a second name would take the
// first's objects for foreign, and the removal of the first would prune them.
import { someOf, type Problem } from "../api/problem.js";

/** What is known of one name. */
export interface Registration {
  name: string;
  /** Whether the controller still knows it. If not, it is reached only to be cleaned up. */
  isNamed: boolean;
  /** Whether anything is read or written there. If not, it is only asked for its identity. */
  isUsed: boolean;
  /** Of the cluster that its present kubeconfig leads to. */
  identity?: string;
  /** Why that cannot be read. With neither, the answer is on its way. */
  problem?: Problem;
  /** The identity of the cluster that was last reached under this name. */
  served?: string;
}

/** Nothing is read, written or deleted under a name unless it is admitted. What a refused name wrote stays for good. */
export type Admission =
  { is: "admitted"; problem?: undefined } | { is: "waiting"; problem?: Problem } | { is: "refused"; problem: Problem };

const refusal = (reason: string, message: string, remedy: string): Admission => ({
  is: "refused",
  problem: { severity: "Error", reason, message, remedy },
});

const isHub = (name: string): Admission =>
  refusal(
    "HubIsMember",
    `Cluster ${name} is the hub itself, so nothing is written or deleted there`,
    "Deselect it, or give it another cluster's kubeconfig.",
  );

const isDuplicate = (name: string, other: string): Admission =>
  refusal(
    "DuplicateCluster",
    `Clusters ${other} and ${name} are one cluster, so nothing is written or deleted under the name ${name}`,
    "Remove one of the two names. The other takes the objects over in place.",
  );

function mayBeRenamed(name: string, unidentified: readonly Registration[]): Admission {
  const failed = unidentified.filter(({ problem }) => problem);
  if (failed.length === 0) return { is: "waiting" };
  const names = someOf(failed.map((other) => other.name));
  const problem: Problem = {
    severity: "Error",
    reason: "ClusterUnidentified",
    message: `Cluster ${name} is not cleaned up, since it may be registered again as ${names}: ${failed[0]?.problem?.message}`,
    remedy: `Mend or remove that cluster. To leave ${name} as it is, delete its kubeconfig Secret.`,
  };
  return { is: "waiting", problem };
}

/** A cluster that does not answer is still the one that was last reached. */
const identityOf = ({ identity, problem, served }: Registration): string | undefined =>
  identity ?? (problem ? served : undefined);

/** By identity, the name under which each cluster is served. One that has served it keeps it, reachable or not. */
function servingNames(registrations: readonly Registration[]): Map<string, string> {
  const candidates = registrations.filter(({ isNamed, isUsed }) => isNamed && isUsed);
  const names = new Map<string, string>();
  for (const { name, served, identity = served } of candidates) {
    if (served !== undefined && identity === served && !names.has(served)) names.set(served, name);
  }
  for (const { name, identity } of candidates) {
    if (identity !== undefined && !names.has(identity)) names.set(identity, name);
  }
  return names;
}

/** `hub` is the identity of the operator's own cluster. Among equals, the earlier registration wins. */
export function admissionsOf(registrations: readonly Registration[], hub: string): Map<string, Admission> {
  const serving = servingNames(registrations);
  const named = registrations.filter(({ isNamed }) => isNamed);
  const unidentified = named.filter((other) => identityOf(other) === undefined);

  function admissionOf(registration: Registration): Admission {
    const { name, isNamed, isUsed, identity, problem } = registration;
    const known = identityOf(registration);
    if (known === undefined) return { is: "waiting", problem };
    if (known === hub) return isHub(name);
    const other = isNamed ? serving.get(known) : named.find((one) => identityOf(one) === known)?.name;
    if (other !== undefined && other !== name) return isDuplicate(name, other);
    if (identity === undefined || !isUsed) return { is: "waiting", problem };
    return isNamed || unidentified.length === 0 ? { is: "admitted" } : mayBeRenamed(name, unidentified);
  }
  return new Map(registrations.map((registration) => [registration.name, admissionOf(registration)]));
}

// The versions of the mesh's CA that pods may still hold. A proxy gets its certificate and the roots that it trusts
// together, from istiod, and the cluster does not show which it has. So the ages of pods stand in for that.
import { equal, timestamp, type Reader } from "../../runtime/index.js";
import { authorityOf } from "../certificates/chain.js";
import { describeRoot, type Certificate } from "../certificates/pem.js";
import { istiodStarts, podsUpTo, type OldPods } from "./mesh-pods.js";
import type { CAHistory, CAVersion, FormerCAVersion } from "./state.js";

/** Istio's default. */
const WORKLOAD_CERTIFICATE_MS = 24 * 3_600_000;

export function versionOf(roots: readonly Certificate[], signing: readonly [Certificate, ...Certificate[]]): CAVersion {
  const authorities = (some: readonly Certificate[]): string[] => [...new Set(some.map(authorityOf))].sort();
  return { roots: authorities(roots), signedBy: authorities(signing), signingRoot: describeRoot(signing[0]) };
}

const isSame = (a: CAVersion, b: CAVersion): boolean => equal(a.roots, b.roots) && equal(a.signedBy, b.signedBy);

/** Whether a pod with the first accepts the certificate of a pod with the second. */
export const trusts = (holder: CAVersion, peer: CAVersion): boolean =>
  peer.signedBy.some((root) => holder.roots.includes(root));

/** When the last certificate of a version has expired. Infinity while an istiod may still issue them. */
export const renewedAt = ({ endedAt }: FormerCAVersion): number =>
  endedAt ? Date.parse(endedAt) + WORKLOAD_CERTIFICATE_MS : Infinity;

/** The pods that may hold any of these versions. */
export const holdersOf = (versions: readonly FormerCAVersion[], read: Reader): OldPods =>
  podsUpTo(Math.max(...versions.map(({ endedAt }) => (endedAt ? Date.parse(endedAt) : Infinity))), read);

/** A running istiod takes a new signer from its mounted Secret, but other roots only when it starts. */
function wasNeverServed({ current, former }: CAHistory, starts: readonly number[]): boolean {
  const previous = former.at(-1);
  if (!previous || previous.endedAt || equal(previous.roots, current.roots)) return false;
  return starts.every((start) => start < Date.parse(previous.replacedAt));
}

/** Takes in what the CA's Secret holds now. */
export function withVersion(history: CAHistory, version: CAVersion, namespace: string, read: Reader): CAHistory {
  if (isSame(history.current, version)) return history;
  const former = [...history.former];
  const { value: starts, problem } = read.attempt(() => istiodStarts(namespace, read));
  if (problem || !wasNeverServed(history, starts))
    former.push({ ...history.current, replacedAt: timestamp(read.now()) });
  return { current: version, former: former.filter((earlier) => !isSame(earlier, version)) };
}

/**
 * A version ends when the last istiod from before its replacement is seen to be gone. That is later than the start of
 * the new istiod, and pods that are created in between may get their certificates from either.
 */
function withEnd(version: FormerCAVersion, namespace: string, read: Reader): FormerCAVersion {
  if (version.endedAt) return version;
  const isServed = istiodStarts(namespace, read).some((start) => start <= Date.parse(version.replacedAt));
  return isServed ? version : { ...version, endedAt: timestamp(read.now()) };
}

/** Forgets the versions that no pod can hold any more. With none left, no pod is read. */
export function withoutUnused({ current, former }: CAHistory, namespace: string, read: Reader): CAHistory {
  const isHeld = (version: FormerCAVersion): boolean =>
    !version.endedAt || (!read.passed(renewedAt(version)) && holdersOf([version], read).names.length > 0);
  return { current, former: former.map((version) => withEnd(version, namespace, read)).filter(isHeld) };
}

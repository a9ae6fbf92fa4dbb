// Pods verify istiod with Istio's copy. A bundle with that target and without the mesh's root needs no takeover to do
// harm: it can get to a namespace before istiod does, or rewrite a copy that is already its own.
import { ConfigMap, textAt, type Problem, type Reader } from "../../runtime/index.js";
import { certificatesIn, describeRoot, fingerprintsOf, type Certificate } from "../certificates/pem.js";
import { ISTIO_COPY, type TrustBundle } from "./api.js";
import { trustTest } from "./bundle.js";
import type { Distribution, MeshRootCheck } from "./distribution.js";
import { rootsOfIstioCA } from "./istio-ca.js";
import { lostAmong, OTHER_TARGET } from "./takeover.js";

export const isIstioCopy = ({ kind, name, key }: TrustBundle["spec"]["target"]): boolean =>
  kind === "ConfigMap" && name === ISTIO_COPY.name && key === ISTIO_COPY.key;

const meshRootMissing = (root: Certificate): Problem => ({
  severity: "Error",
  reason: "MeshRootMissing",
  message: `Pods verify istiod with ${ISTIO_COPY.name}, so that is not written without the mesh's root ${describeRoot(root)}`,
  remedy: `${OTHER_TARGET} If the mesh no longer uses it, list it in spec.distrust.`,
});

/**
 * Whoever distributes the mesh's root, istiod or istio-csr, writes a copy in the Istio namespace. That is better
 * evidence than the CA's Secret, which may be left over from an earlier installation.
 */
function rootsInUse(signing: Certificate[], namespace: string, read: Reader): Certificate[] {
  const copy = read.get(ConfigMap, { namespace, name: ISTIO_COPY.name });
  if (!copy) return signing;
  const held = certificatesIn(textAt(copy, ISTIO_COPY.key));
  if (!read.ownerOf(ConfigMap, copy)) return held;
  return held.filter((root) => signing.some(({ fingerprint }) => fingerprint === root.fingerprint));
}

/** `seen` has the fingerprints of the mesh's roots, as far as they were looked for. */
export function checkMeshRoot(
  { spec }: TrustBundle,
  accountedFor: readonly string[],
  istioNamespace: string,
  read: Reader,
): MeshRootCheck & { seen?: string[] } {
  if (!isIstioCopy(spec.target)) return {};
  const { value, problem } = read.attempt(() => {
    // A bundle with this source has the CA's roots, or keeps the last good ones while it is broken.
    const ca = spec.sources.some(({ istioCA }) => istioCA) ? undefined : rootsOfIstioCA(istioNamespace, read);
    const { roots = [], signing = [] } = ca ?? {};
    const inUse = rootsInUse(signing, istioNamespace, read);
    const [lostInUse] = lostAmong(inUse, accountedFor, read);
    const [lostSigning] = lostAmong(signing, accountedFor, read);
    const fingerprints = fingerprintsOf(roots.filter(trustTest(spec.distrust)));
    return {
      problem: lostInUse && meshRootMissing(lostInUse),
      lacked: lostSigning && { signing: lostSigning, fingerprints },
      seen: fingerprintsOf([...roots, ...inUse]),
    };
  });
  return value ?? { problem };
}

/** Set for a copy of ours that would lose the root of Istio's CA. One with a distrusted or unknown root is still repaired. */
export function whyLeftToIstiod(bundle: Distribution, held: readonly string[]): Problem | undefined {
  const { lacked } = bundle.meshRoot;
  if (!lacked || !held.includes(lacked.signing.fingerprint)) return undefined;
  const known = [...lacked.fingerprints, ...bundle.formerRoots, ...fingerprintsOf(bundle.roots)];
  return held.every((fingerprint) => known.includes(fingerprint)) ? meshRootMissing(lacked.signing) : undefined;
}

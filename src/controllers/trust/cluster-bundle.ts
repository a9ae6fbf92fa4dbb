// One ClusterTrustBundle, in place of a copy in every namespace.
import {
  defineKind,
  isSuspended,
  output,
  type KubeObject,
  type Output,
  type OutputOptions,
  type Problem,
  type Reader,
  type Result,
} from "../../runtime/index.js";
import { certificatesIn, describeRoot, fingerprintsOf } from "../certificates/pem.js";
import type { TrustBundle } from "./api.js";
import { joined, withoutDistrusted, withOwnRoots } from "./bundle.js";
import type { Distribution } from "./distribution.js";
import { adoptionFor, judgeTakeover } from "./takeover.js";

export interface ClusterTrustBundle extends KubeObject {
  spec?: { signerName?: string; trustBundle?: string };
}

export const ClusterTrustBundle = defineKind<ClusterTrustBundle>({
  group: "certificates.k8s.io",
  version: "v1",
  fallbackVersions: ["v1beta1", "v1alpha1"],
  kind: "ClusterTrustBundle",
  plural: "clustertrustbundles",
  namespaced: false,
  optional: true,
});

export function whyUnserved(read: Reader): Problem | undefined {
  const { problem } = read.attempt(() => read.require(ClusterTrustBundle));
  if (!problem || problem.failedRead) return problem;
  const remedy =
    "Start the API server with --feature-gates=ClusterTrustBundle=true and --runtime-config=certificates.k8s.io/v1beta1=true.";
  return { ...problem, message: "The cluster does not serve ClusterTrustBundles", remedy };
}

/** The API demands the signer's name in front. */
const clusterBundleName = ({ signerName, name }: TrustBundle["spec"]["target"]): string =>
  signerName ? `${signerName.replaceAll("/", ":")}:${name}` : name;

function wanted(
  { spec }: TrustBundle,
  bundle: Distribution,
  textFor: (live?: ClusterTrustBundle) => string | undefined,
  read: Reader,
): Result & { held: string[] } {
  const unserved = whyUnserved(read);
  if (unserved) return { keep: true, problems: [unserved], held: [] };
  const name = clusterBundleName(spec.target);
  const live = read.output(ClusterTrustBundle, { name });
  const held = fingerprintsOf(certificatesIn(live?.spec?.trustBundle));
  const problems = bundle.roots
    .filter(({ isCA }) => !isCA)
    .map((root): Problem => {
      const message = `${describeRoot(root)} is not a CA, and a ClusterTrustBundle takes only those, so it is left out`;
      return { severity: "Error", reason: "NotACA", message, remedy: "Remove it from its source." };
    });
  if (spec.sources.some(({ clusterTrustBundle }) => clusterTrustBundle?.name === name)) {
    const message = `ClusterTrustBundle ${name} is a source, so it is not overwritten with the bundle`;
    return {
      keep: true,
      held,
      problems: [{ severity: "Error", reason: "TargetIsSource", message, remedy: "Give the target another name." }],
    };
  }
  const trustBundle = textFor(live);
  if (!trustBundle) return { keep: true, problems, held };
  const existing = live && { text: live.spec?.trustBundle ?? "", isOurs: !!read.ownerOf(ClusterTrustBundle, live) };
  const takeover = existing && judgeTakeover(existing, bundle, read);
  const options = adoptionFor(spec, takeover?.needsApproval ?? true);
  if (takeover && spec.adopt) problems.push(...takeover.problems);
  const content = {
    metadata: { name, labels: spec.target.labels },
    spec: { signerName: spec.target.signerName, trustBundle },
  };
  return {
    held,
    problems,
    objects: [output(ClusterTrustBundle, content, options)],
  };
}

/** The server refuses duplicates, and certificates that are not CAs. Otherwise the bytes stay, as istiod would write them. */
function storable(text: string): string {
  const all = certificatesIn(text);
  const fit = joined(all.filter(({ isCA }) => isCA));
  return certificatesIn(fit).length === all.length ? text : fit;
}

/** `held` has the fingerprints that the target holds now. */
export function clusterBundleFor(
  parent: TrustBundle,
  bundle: Distribution,
  read: Reader,
): Result & { held?: string[] } {
  const { spec } = parent;
  const textFor = (live?: ClusterTrustBundle): string | undefined => {
    const own = bundle.copiesRemember && live && read.ownerOf(ClusterTrustBundle, live) && live.spec?.trustBundle;
    const text = own ? withOwnRoots(spec, bundle.roots, own) : bundle.text;
    return text && storable(text);
  };
  const result = spec.target.kind === ClusterTrustBundle.kind ? wanted(parent, bundle, textFor, read) : {};
  const rewritten = (live: ClusterTrustBundle, trustBundle: string | undefined, options?: OutputOptions): Output[] => {
    if (!trustBundle) return [];
    const metadata = { name: live.metadata.name, labels: spec.target.labels };
    return [output(ClusterTrustBundle, { metadata, spec: { ...live.spec, trustBundle } }, options)];
  };
  const existing = read.outputs(ClusterTrustBundle);
  if (isSuspended(parent)) {
    const objects = existing.flatMap((live) => {
      const trusted = withoutDistrusted(spec, live.spec?.trustBundle ?? "");
      return rewritten(live, trusted === "" ? textFor(live) : trusted, { urgent: true });
    });
    return objects.length > 0 ? { ...result, objects } : result;
  }
  const isTarget = ({ metadata }: ClusterTrustBundle): boolean =>
    spec.target.kind === ClusterTrustBundle.kind && metadata.name === clusterBundleName(spec.target);
  return { ...result, leaving: existing.flatMap((live) => (isTarget(live) ? [] : rewritten(live, textFor(live)))) };
}

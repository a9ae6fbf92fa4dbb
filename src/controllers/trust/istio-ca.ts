// The Secret that istiod signs with.
import { describeRef, own, refTo, Secret, textAt, timestamp } from "../../runtime/index.js";
import type { Problem, Reader } from "../../runtime/index.js";
import type { Certificate } from "../certificates/pem.js";
import { contentAt, missing, signerIn, type SourceContent } from "./content.js";
import type { TrustState } from "./state.js";

export const ISTIO_CA_SECRETS = ["cacerts", "istio-ca-secret"];
/** Replacing cacerts by deleting and creating it must not bring back a self-signed root from the first install. */
const FALLBACK_DELAY_MS = 60_000;

/** The key with the roots, its content, and the fingerprints of those that vouch for the signer. */
function rootsIn(secret: Secret): { key: string; content: SourceContent; signedBy: string[]; mismatch?: Problem } {
  const has = (key: string): boolean => own(secret.data, key) !== undefined;
  const isSelfSigned = secret.metadata.name !== "cacerts" || has("istio-generated");
  const keyInIstiosLayout = isSelfSigned ? "ca-cert.pem" : "root-cert.pem";
  const key = has("tls.crt") ? "ca.crt" : keyInIstiosLayout;
  const content = contentAt(secret, key);
  return { key, content, ...signerIn(secret, key, content) };
}

/** For a bundle that does not have the CA among its sources. Undefined if there is none. */
export function rootsOfIstioCA(
  namespace: string,
  read: Reader,
): { roots: Certificate[]; signing: Certificate[] } | undefined {
  const secret =
    read.get(Secret, { namespace, name: "cacerts" }) ?? read.get(Secret, { namespace, name: "istio-ca-secret" });
  if (!secret) return undefined;
  const { content, signedBy } = rootsIn(secret);
  const roots = content.certificates ?? [];
  return { roots, signing: roots.filter(({ fingerprint }) => signedBy.includes(fingerprint)) };
}

/** As in istiod, `cacerts` wins when it exists, even if it is incomplete. */
export function readIstioCA(namespace: string, cacerts: TrustState["cacerts"], read: Reader): SourceContent {
  const ref = refTo(Secret, { namespace, name: "cacerts" });
  const plugged = read.get(Secret, ref);
  const secret = plugged ?? read.get(Secret, { namespace, name: "istio-ca-secret" });
  if (!secret) {
    const placeholder = read.assume(ref);
    return placeholder
      ? { placeholder }
      : missing(ref, `Neither ${describeRef(ref)} nor istio-ca-secret beside it exists`);
  }
  const missingSince = cacerts?.missingSince ?? timestamp(read.now());
  if (!plugged && cacerts && !read.passed(Date.parse(missingSince) + FALLBACK_DELAY_MS)) {
    const message = `${describeRef(ref)} has gone, and istio-ca-secret takes its place after ${FALLBACK_DELAY_MS / 1000} s`;
    return { ...missing(ref, message), cacerts: { missingSince } };
  }
  const { key, content, signedBy, mismatch } = rootsIn(secret);
  const istio = { signedBy, revocationList: (key === "root-cert.pem" && textAt(secret, "ca-crl.pem")) || "" };
  // With such a root, no new pod could verify istiod.
  const problem = mismatch && {
    ...mismatch,
    severity: "Error" as const,
    remedy: `${mismatch.remedy} The copies stay as they are.`,
  };
  return { ...(problem ? { problem } : content), istio, cacerts: plugged && {} };
}

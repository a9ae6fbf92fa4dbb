import {
  defineMemo,
  describeRef,
  isValidSelector,
  refTo,
  Secret,
  secretValue,
  textAt,
  timestamp,
  UNRESOLVED_NAME,
} from "../../../runtime/index.js";
import type { Attempt, LabelSelector, MissingInput, ObjectName, Problem, Reader } from "../../../runtime/index.js";
import { covers, parseKeyPair, type Leaf } from "../../certificates/key-pair.js";
import { errorAbout } from "../problems.js";
import type { GatewayProfile } from "./api.js";

/** A certificate whose key matches. */
export interface ServerCertificate {
  source: Required<ObjectName>;
  /** As a TLS Secret holds them. */
  data: { "tls.crt": string; "tls.key": string };
  /** Undefined where the Secret is only assumed. */
  leaf?: Leaf;
}

const unusable = (reason: string, message: string, remedy: string): Problem => ({
  severity: "Error",
  reason,
  message,
  remedy,
});

function assumed(
  source: ServerCertificate["source"],
  input: MissingInput,
  read: Reader,
): ServerCertificate | undefined {
  const placeholder = read.assume(input);
  return placeholder ? { source, data: { "tls.crt": placeholder, "tls.key": placeholder } } : undefined;
}

export function certificateOfSecret(secret: Secret, source: Required<ObjectName>): Attempt<ServerCertificate> {
  // Istio reads both layouts, and prefers this one.
  const isGeneric = textAt(secret, "cert") && textAt(secret, "key");
  const [chain, key] = (isGeneric ? ["cert", "key"] : ["tls.crt", "tls.key"]).map((at) => textAt(secret, at));
  const pair = chain && key ? parseKeyPair(chain, key) : { fault: "lacks tls.crt or tls.key" };
  if (pair.fault !== undefined) {
    const remedy = "Put a PEM chain, leaf first, in tls.crt, and the leaf's unencrypted key in tls.key.";
    return { problem: errorAbout(refTo(Secret, source), "CertificateInvalid", pair.fault, remedy) };
  }
  const data = { "tls.crt": secretValue(pair.chain), "tls.key": secretValue(key ?? "") };
  return { value: { source, data, leaf: pair.leaf } };
}

/** A memo, so that a certificate is parsed once however many share it. */
const inSecret = defineMemo({
  name: "server certificate",
  compute(read, namespace: string, name: string): Attempt<ServerCertificate> {
    const source = { namespace, name };
    const secret = read.get(Secret, source);
    if (secret) return certificateOfSecret(secret, source);
    const object = refTo(Secret, source);
    const value = assumed(source, object, read);
    const remedy = "Create it, with the keys tls.crt and tls.key.";
    return value ? { value } : { problem: errorAbout(object, "CertificateMissing", "does not exist", remedy) };
  },
});

const bySelector = defineMemo({
  name: "server certificate by selector",
  compute(read, namespace: string, selector: LabelSelector): Attempt<ServerCertificate> {
    const input = { kind: Secret.kind, name: `in ${namespace} matching ${JSON.stringify(selector)}` };
    const wanted = describeRef(input);
    const remedy = "Make the profile's spec.certificate.selector match exactly one Secret.";
    const matches = isValidSelector(selector) ? read.list(Secret, { namespace, selector }) : [];
    // commonMetadata can give a copy the labels of its source.
    const names = matches.filter((secret) => !read.ownerOf(Secret, secret)).map(({ metadata }) => metadata.name);
    if (names.length > 1) {
      const message = `There is more than one ${wanted}: ${names.slice(0, 5).join(", ")}`;
      return { problem: unusable("CertificateMissing", message, remedy) };
    }
    if (names[0]) return read.memo(inSecret, namespace, names[0]);
    const value = assumed({ namespace, name: UNRESOLVED_NAME }, input, read);
    return value ? { value } : { problem: unusable("CertificateMissing", `There is no ${wanted}`, remedy) };
  },
});

/** A Secret that cannot be read is one more way of having no certificate. */
export function orUnreadable<T>(read: Reader, reads: () => Attempt<T>): Attempt<T> {
  const attempt = read.attempt(reads);
  return attempt.problem ? attempt : attempt.value;
}

export const certificateIn = ({ namespace, name }: Required<ObjectName>, read: Reader): Attempt<ServerCertificate> =>
  orUnreadable(read, () => read.memo(inSecret, namespace, name));

export function profileCertificate({ metadata, spec }: GatewayProfile, read: Reader): Attempt<ServerCertificate> {
  if (!spec.certificate) {
    const message = `TLS is to be terminated, but GatewayProfile ${metadata.name} has no certificate`;
    const remedy =
      "Set its spec.certificate, or an Exposure's spec.tls.secretName, or a WebhookIngress's spec.gateway.";
    return { problem: unusable("CertificateMissing", message, remedy) };
  }
  const { namespace, name, selector } = spec.certificate;
  if (name) return certificateIn({ namespace, name }, read);
  return orUnreadable(read, () => read.memo(bySelector, namespace, selector ?? {}));
}

/** Why clients would reject this certificate for these hosts now, if they would. */
export function checkCertificate(
  { source, leaf }: ServerCertificate,
  hosts: readonly string[],
  read: Reader,
): Problem | undefined {
  if (!leaf) return undefined;
  const ref = refTo(Secret, source);
  const refuse = (reason: string, fault: string, remedy: string): Problem => ({
    ...unusable(reason, `The certificate in ${describeRef(ref)} ${fault}`, remedy),
    object: ref,
  });
  if (read.passed(leaf.notAfter)) {
    return refuse("CertificateExpired", `expired at ${timestamp(leaf.notAfter)}`, "Renew it.");
  }
  if (!read.passed(leaf.notBefore)) {
    const fault = `is not valid before ${timestamp(leaf.notBefore)}`;
    return refuse("CertificateInvalid", fault, "Wait until then, or check the issuer's clock.");
  }
  const uncovered = hosts.filter((host) => !covers(leaf, host));
  if (uncovered.length === 0) return undefined;
  const remedy = "Reissue it with that among its DNS names, or use another certificate.";
  return refuse("CertificateInvalid", `does not cover ${uncovered.join(", ")}`, remedy);
}

import { ConfigMap, describeRef, own, refTo, Secret, textAt } from "../../runtime/index.js";
import type { Kind, ObjectName, Problem, Reader, Ref } from "../../runtime/index.js";
import { parseCertificates, type Certificate } from "../certificates/pem.js";
import type { TrustBundle, TrustSource } from "./api.js";

/** What one source gave. Exactly one of `certificates`, `placeholder` and `problem` is set. */
export interface SourceContent {
  certificates?: Certificate[];
  /** The source's own bytes, if they hold nothing else. */
  verbatim?: string;
  placeholder?: string;
  problem?: Problem;
}

const ISTIO_CA_SECRETS = ["cacerts", "istio-ca-secret"];
const REASONS = { Empty: "SourceEmpty", PrivateKey: "SourceHoldsPrivateKey", Unparsable: "SourceUnparsable" };

function parse(text: string, name: string, object?: Ref): SourceContent {
  const parsed = parseCertificates(text);
  if (!parsed.fault) return { certificates: parsed.certificates, verbatim: parsed.bare ? text : undefined };
  const { reason, message } = parsed.fault;
  const remedy = "Give it PEM certificates and nothing else. The copies stay as they are.";
  return { problem: { severity: "Error", reason: REASONS[reason], object, message: `${name} ${message}`, remedy } };
}

function missing(object: Ref, message: string): SourceContent {
  const remedy = "Create it, or correct spec.sources. The copies stay as they are.";
  return { problem: { severity: "Error", reason: "SourceMissing", object, message, remedy } };
}

function readKey(kind: Kind<Secret | ConfigMap>, at: ObjectName & { key: string }, read: Reader): SourceContent {
  const [object, ref] = [read.get(kind, at), refTo(kind, at)];
  const name = describeRef(ref);
  if (!object) {
    const placeholder = read.assume(name);
    return placeholder ? { placeholder } : missing(ref, `${name} does not exist`);
  }
  const text = textAt(object, at.key);
  if (text === undefined) return missing(ref, `${name} has no key ${at.key}`);
  return parse(text, `${name}, key ${at.key},`, ref);
}

/** As in istiod, `cacerts` wins when it exists, even if it is incomplete. */
function readIstioCA(namespace: string, read: Reader): SourceContent {
  const [plugged, selfSigned] = ISTIO_CA_SECRETS.map((name) =>
    read.attempt(() => read.get(Secret, { namespace, name })),
  );
  const problem = plugged?.problem ?? (plugged?.value ? undefined : selfSigned?.problem);
  if (problem) return { problem };
  const secret = plugged?.value ?? selfSigned?.value;
  if (!secret) {
    const ref = refTo(Secret, { namespace, name: "cacerts" });
    const placeholder = read.assume(describeRef(ref));
    return placeholder
      ? { placeholder }
      : missing(ref, `Neither ${describeRef(ref)} nor istio-ca-secret beside it exists`);
  }
  const has = (key: string): boolean => own(secret.data, key) !== undefined;
  const isSelfSigned = !plugged?.value || has("istio-generated");
  const key = has("tls.crt") ? "ca.crt" : isSelfSigned ? "ca-cert.pem" : "root-cert.pem";
  return readKey(Secret, { namespace, name: secret.metadata.name, key }, read);
}

export function readSource(source: TrustSource, index: number, istioNamespace: string, read: Reader): SourceContent {
  const { value, problem } = read.attempt(() => {
    if (source.secret) return readKey(Secret, source.secret, read);
    if (source.configMap) return readKey(ConfigMap, source.configMap, read);
    return source.istioCA
      ? readIstioCA(istioNamespace, read)
      : parse(source.inline ?? "", `spec.sources[${index}].inline`);
  });
  return value ?? { problem };
}

/** The namespace in which a copy would overwrite this source, whether or not the source exists now. */
export function namespaceWhereTargetIs(
  source: TrustSource,
  target: TrustBundle["spec"]["target"],
  istioNamespace: string,
): string | undefined {
  if (source.istioCA)
    return target.kind === "Secret" && ISTIO_CA_SECRETS.includes(target.name) ? istioNamespace : undefined;
  const object = target.kind === "Secret" ? source.secret : source.configMap;
  return object?.name === target.name ? object.namespace : undefined;
}

import { ConfigMap, describeRef, own, refTo, Secret, textAt, timestamp } from "../../runtime/index.js";
import type { Kind, ObjectName, Problem, Reader, Ref } from "../../runtime/index.js";
import { parseCertificates, type Certificate } from "../certificates/pem.js";
import type { TrustBundle, TrustSource } from "./api.js";
import type { TrustState } from "./state.js";

/** What one source gave. Exactly one of `certificates`, `placeholder` and `problem` is set. */
export interface SourceContent {
  certificates?: Certificate[];
  /** The source's own bytes, if they hold nothing else. */
  verbatim?: string;
  placeholder?: string;
  problem?: Problem;
  /** From `istioCA`, for the saved state. */
  cacerts?: TrustState["cacerts"];
}

const ISTIO_CA_SECRETS = ["cacerts", "istio-ca-secret"];
/** Replacing cacerts by deleting and creating it must not bring back a self-signed root from the first install. */
const FALLBACK_DELAY_MS = 60_000;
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
function readIstioCA(namespace: string, cacerts: TrustState["cacerts"], read: Reader): SourceContent {
  const ref = refTo(Secret, { namespace, name: "cacerts" });
  const plugged = read.get(Secret, ref);
  const secret = plugged ?? read.get(Secret, { namespace, name: "istio-ca-secret" });
  if (!secret) {
    const placeholder = read.assume(describeRef(ref));
    return placeholder
      ? { placeholder }
      : missing(ref, `Neither ${describeRef(ref)} nor istio-ca-secret beside it exists`);
  }
  const missingSince = cacerts?.missingSince ?? timestamp(read.now());
  if (!plugged && cacerts && !read.passed(Date.parse(missingSince) + FALLBACK_DELAY_MS)) {
    const message = `${describeRef(ref)} has gone, and istio-ca-secret takes its place after ${FALLBACK_DELAY_MS / 1000} s`;
    return { ...missing(ref, message), cacerts: { missingSince } };
  }
  const has = (key: string): boolean => own(secret.data, key) !== undefined;
  const key = has("tls.crt") ? "ca.crt" : !plugged || has("istio-generated") ? "ca-cert.pem" : "root-cert.pem";
  return { ...readKey(Secret, { namespace, name: secret.metadata.name, key }, read), cacerts: plugged && {} };
}

export function readSources(
  { sources }: TrustBundle["spec"],
  istioNamespace: string,
  saved: TrustState | undefined,
  read: Reader,
): SourceContent[] {
  return sources.map((source, index) => {
    const { value, problem } = read.attempt(() => {
      if (source.secret) return readKey(Secret, source.secret, read);
      if (source.configMap) return readKey(ConfigMap, source.configMap, read);
      if (source.istioCA) return readIstioCA(istioNamespace, saved?.cacerts, read);
      return parse(source.inline ?? "", `spec.sources[${index}].inline`);
    });
    return value ?? { problem, cacerts: source.istioCA && saved?.cacerts };
  });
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

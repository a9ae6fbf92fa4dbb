// The CA with which the gateway checks a backend, copied to where the gateway looks for it.
import {
  ConfigMap,
  defineMemo,
  describeRef,
  generatedName,
  isPlaceholder,
  output,
  refTo,
  Secret,
  secretValue,
  textAt,
} from "../../../runtime/index.js";
import type { Attempt, Output, Reader } from "../../../runtime/index.js";
import { parseCertificates } from "../../certificates/pem.js";
import { parentOf, type Pods } from "../observe/index.js";
import { orUnreadable } from "../profile/certificate.js";
import type { HostRoute, Request } from "../publication.js";

/** The certificates under one key, as a Secret holds them. */
const upstreamCA = defineMemo({
  name: "upstream CA",
  compute(
    read,
    namespace: string,
    { kind: kindName, name, key }: NonNullable<HostRoute["tls"]["ca"]>,
  ): Attempt<string> {
    const kind = kindName === Secret.kind ? Secret : ConfigMap;
    const object = refTo(kind, { namespace, name });
    const remedy = "Point spec.upstreamTLS.ca at a key that holds the backend's CA certificates, in PEM.";
    const refuse = (reason: string, fault: string): Attempt<string> => ({
      problem: { severity: "Error", reason, object, message: `${describeRef(object)}${fault}`, remedy },
    });
    const source = read.get<Secret | ConfigMap>(kind, object);
    if (!source) {
      const value = read.assume(object);
      return value ? { value } : refuse("CertificateMissing", " does not exist");
    }
    const text = textAt(source, key);
    if (text === undefined) return refuse("CertificateMissing", ` has no key ${key}`);
    const parsed = parseCertificates(text);
    if (parsed.fault) return refuse("CertificateInvalid", `, key ${key}, ${parsed.fault.message}`);
    return { value: secretValue(parsed.clean) };
  },
});

export function caCopyFor(
  { metadata: { namespace = "" }, route }: Request,
  pods: Pods,
  read: Reader,
): Attempt<Output> | undefined {
  const source = route?.tls.ca;
  if (!source) return undefined;
  const { value: ca, problem } = orUnreadable(read, () => read.memo(upstreamCA, namespace, source));
  if (problem) return { problem };
  const name = generatedName(["ca", namespace, source.name], source.kind, source.key);
  if (parentOf(pods, read).isIstio) {
    const metadata = { namespace: pods.namespace, name };
    return { value: output(Secret, { metadata, type: "Opaque", data: { "ca.crt": ca } }, { shared: true }) };
  }
  // A BackendTLSPolicy takes only a ConfigMap beside it, with this key.
  const text = isPlaceholder(ca) ? ca : Buffer.from(ca, "base64").toString();
  return { value: output(ConfigMap, { metadata: { namespace, name }, data: { "ca.crt": text } }, { shared: true }) };
}

// Istio looks for credentials beside the pods, so a certificate is copied there, once for all who use it.
import { equal, generatedName, nameKey, output, Secret } from "../../runtime/index.js";
import type { ObjectName, Output, Problem } from "../../runtime/index.js";
import { listenerGroups, written, type ListenerGroup } from "./observe/index.js";
import { socketOf, type GatewayProfile } from "./profile/api.js";
import { certificateIn, certificateOfSecret, checkCertificate, profileCertificate } from "./profile/certificate.js";
import type { ServerCertificate } from "./profile/certificate.js";
import { profileIfKnown } from "./profile/permission.js";
import { memoInContext, requestNamed, type Context, type Request } from "./publication.js";
import { caCopyFor } from "./upstream/ca.js";

const usersOfCopy = listenerGroups.index({
  name: "our hosts by certificate",
  entries: ({ owner, servers }) =>
    servers.flatMap(({ credentialName, hosts }) =>
      owner && credentialName ? [[credentialName, { owner, hosts: hosts.map(({ host }) => host) }] as const] : [],
    ),
});

/** What the copy holds, while that works for a host that is served and still wanted, and its source would not. */
const lastGood = memoInContext("last good certificate", (context, source: Required<ObjectName>, at: ObjectName) => {
  const { read } = context;
  const { value: renewed, problem: unusable } = certificateIn(source, read);
  const copy = read.output(Secret, at);
  if (unusable || !copy || !read.ownerOf(Secret, copy) || equal(copy.data, renewed.data)) return undefined;
  const { value: former, problem: isDamaged } = certificateOfSecret(copy, source);
  if (isDamaged) return undefined;
  const hosts = usersOfCopy(at.name, read).flatMap(({ owner, hosts }) => {
    const wanted = requestNamed(owner.controller, nameKey(owner), context)?.hosts ?? hosts;
    return hosts.filter((host) => wanted.includes(host) && !checkCertificate(former, [host], read));
  });
  const problem = hosts.length > 0 ? checkCertificate(renewed, hosts, read) : undefined;
  return problem && { certificate: former, problem };
});

interface CertificateInUse {
  /** What clients get. */
  certificate?: ServerCertificate;
  copy?: Output;
  problem?: Problem;
}

/** Undefined for passthrough. Each controller has its own copy, so that either can be off. */
export function certificateFor(
  request: Request,
  profile: GatewayProfile,
  context: Context,
): CertificateInUse | undefined {
  const { read } = context;
  const { controller, metadata, use, hosts, secretName, via } = request;
  if (use === "Passthrough" || via) return undefined;
  const { value: latest, problem } = secretName
    ? certificateIn({ namespace: metadata.namespace ?? "", name: secretName }, read)
    : profileCertificate(profile, read);
  if (!latest) return { problem };
  const { source } = latest;
  const at = {
    namespace: socketOf(profile).namespace,
    name: generatedName(["tls", source.namespace, source.name], controller),
  };
  const kept = latest.leaf && lastGood(context, source, at);
  const certificate = kept?.certificate ?? latest;
  const copy = output(Secret, { metadata: at, type: "kubernetes.io/tls", data: certificate.data }, { shared: true });
  const fault = checkCertificate(latest, hosts, read);
  if (fault || !kept) return { certificate, copy, problem: fault };
  const notRenewed: Problem = {
    ...kept.problem,
    severity: checkCertificate(certificate, hosts, read) ? "Error" : "Warning",
    reason: "CertificateNotRenewed",
    message: `${kept.problem.message}, so all who share it keep the former one while that is valid`,
    remedy: "Reissue it for those hosts too, or stop serving them with it.",
  };
  return { certificate, copy, problem: notRenewed };
}

/** The copies that live listeners use follow their sources, whatever else is stuck. */
export function copiesInUse(request: Request, live: readonly ListenerGroup[], context: Context): Output[] {
  const { read } = context;
  const names = live.flatMap(({ servers }) => servers.flatMap(({ credentialName }) => credentialName || []));
  const profile = names.length > 0 ? profileIfKnown(request.profile, read) : undefined;
  if (!profile) return [];
  const certificate = certificateFor(request, profile, context)?.copy;
  const copies = [
    certificate && names.includes(certificate.object.metadata.name) ? certificate : undefined,
    // eslint-disable-next-line attempts/take-problem -- The Exposure reports that, and what needs the copy keeps it.
    caCopyFor(request, socketOf(profile), read)?.value,
  ];
  return copies.filter((copy): copy is Output => !!copy && !!written(copy, read));
}

import { refTo, Secret, type Output, type Reader, type Ref } from "../../runtime/index.js";
import { checkCertificate } from "../gateway/certificate.js";
import { allowsBackend, allowsHost, namespaceRefusal, originOf, profileNamed } from "../gateway/profile.js";
import { gatewaysOf, hostsOf, routedHostsOf, serversOf } from "../gateway/servers.js";
import { asFields, asText, fieldsIn } from "../gateway/unchecked.js";
import { Gateway, VirtualService } from "../istio/traffic.js";
import { namespaceOf, wantedHosts, type Exposure } from "./api.js";
import type { Credentials } from "./credentials.js";
import { PROFILE_ANNOTATION } from "./objects.js";

/** What an Exposure has live. Its rule and its copies are not listed: they stay while these need them. */
export interface Serving {
  gateways: readonly Gateway[];
  routes: readonly VirtualService[];
}

export const liveFor = (read: Reader): Serving => ({
  gateways: read.outputs(Gateway),
  routes: read.outputs(VirtualService),
});

const backendNamespacesOf = ({ spec }: VirtualService): string[] =>
  [...fieldsIn(spec?.http), ...fieldsIn(spec?.tls)]
    .flatMap(({ route }) => fieldsIn(route))
    .map(({ destination }) => asText(asFields(destination).host).split(".")[1] ?? "");

/**
 * Whether what is live may stay while the spec cannot be carried out. Each object is judged by the profile that it was
 * written under, so that naming another profile, or one that does not exist, does not escape a withdrawal.
 */
export function mayStay(exposure: Exposure, { gateways, routes }: Serving, read: Reader): boolean {
  const namespace = namespaceOf(exposure);
  const isPermitted = ({ metadata }: Gateway | VirtualService, hosts: string[], backends: string[]): boolean => {
    const profile = profileNamed(
      metadata.annotations?.[PROFILE_ANNOTATION] ?? exposure.spec.gatewayProfile,
      read,
    ).value;
    return (
      !profile ||
      (!namespaceRefusal(profile, namespace, read) &&
        hosts.every((host) => allowsHost(profile, namespace, host)) &&
        backends.every((backend) => allowsBackend(profile, namespace, backend)))
    );
  };
  // A host without a route is let go. So is one that is no longer asked for, or two Exposures could never swap theirs.
  const wanted = wantedHosts(exposure);
  return (
    routes.length > 0 &&
    gateways.flatMap(hostsOf).some((host) => wanted.includes(host)) &&
    gateways.every((gateway) => isPermitted(gateway, hostsOf(gateway), [])) &&
    routes.every((route) => isPermitted(route, routedHostsOf(route), backendNamespacesOf(route)))
  );
}

export const refsTo = ({ gateways, routes }: Serving): Ref[] => [...gateways, ...routes].map((object) => refTo(object));

/** Copies that are in use follow their sources, even while the rest of the Exposure is stuck. */
export function renewedCopies({ gateways }: Serving, credentials: Credentials | undefined, read: Reader): Output[] {
  const { certificate, certificateCopy, caCopy } = credentials ?? {};
  const inUse = gateways.flatMap(serversOf).map(({ credentialName }) => credentialName);
  const copies: Output[] = [];
  if (certificate && certificateCopy && inUse.includes(certificateCopy.object.metadata.name)) {
    if (!checkCertificate(certificate, gateways.flatMap(hostsOf), read)) copies.push(certificateCopy);
  }
  if (caCopy && inUse.some(Boolean) && read.output(Secret, caCopy.object.metadata)) copies.push(caCopy);
  return copies;
}

/** The URLs for which both a server and a route exist. */
export function urlsOf({ gateways, routes }: Serving): string[] {
  const urls = gateways.flatMap((gateway) => {
    const key = `${gateway.metadata.namespace}/${gateway.metadata.name}`;
    const routed = routes.filter((route) => gatewaysOf(route).includes(key)).flatMap(routedHostsOf);
    return serversOf(gateway).flatMap(({ hosts, port }) =>
      hosts.filter(({ host }) => routed.includes(host)).map(({ host }) => originOf(host, port)),
    );
  });
  return [...new Set(urls)];
}

import { nameKey, refTo, Secret, type ObjectName, type Output, type Reader, type Ref } from "../../runtime/index.js";
import { backendsOf } from "../gateway/backend.js";
import { checkCertificate } from "../gateway/certificate.js";
import { allowsHost, namespaceRefusal, originOf, profileIfKnown } from "../gateway/profile.js";
import { isReservation, isUnbound } from "../gateway/reservation.js";
import { gatewaysOf, hostsOf, routedHostsOf, serversOf } from "../gateway/servers.js";
import { Gateway, VirtualService } from "../istio/traffic.js";
import { backendRefusal, routeName } from "./admission.js";
import { namespaceOf, PROFILE_ANNOTATION, wantedHosts, type Exposure } from "./api.js";
import type { Credentials } from "./credentials.js";
import type { Plan } from "./objects.js";

/** What an Exposure has live. Its rule and its copies are not listed: they stay while these need them. */
export interface Serving {
  gateways: readonly Gateway[];
  reservations: readonly Gateway[];
  routes: readonly VirtualService[];
}

export const liveFor = (read: Reader): Serving => ({
  gateways: read.outputs(Gateway).filter((gateway) => !isReservation(gateway, read)),
  reservations: read.outputs(Gateway).filter((gateway) => isReservation(gateway, read) && isUnbound(gateway, read)),
  routes: read.outputs(VirtualService),
});

export const currentFor = (exposure: Exposure, { gateways, routes }: Serving, read: Reader): Plan["current"] => ({
  gateway: read.get(Gateway, routeName(exposure)) ?? gateways[0],
  route: read.get(VirtualService, routeName(exposure)) ?? routes[0],
});

/**
 * Whether all that is live is still permitted. Each object is judged by the profile that it was written under, so that
 * naming another profile, or one that does not exist, does not escape a withdrawal.
 */
export function isPermitted(exposure: Exposure, { gateways, routes }: Serving, read: Reader): boolean {
  const namespace = namespaceOf(exposure);
  const allows = (
    { metadata }: Gateway | VirtualService,
    hosts: string[],
    backends: Required<ObjectName>[],
  ): boolean => {
    const name = metadata.annotations?.[PROFILE_ANNOTATION] ?? exposure.spec.gatewayProfile;
    const profile = profileIfKnown(name, read);
    if (profile && namespaceRefusal(profile, namespace, read)) return false;
    if (profile && !hosts.every((host) => allowsHost(profile, namespace, host))) return false;
    const refusals = backends.flatMap((backend) => backendRefusal(profile, namespace, backend, read) ?? []);
    return refusals.every(({ failedRead }) => failedRead);
  };
  return (
    gateways.every((gateway) => allows(gateway, hostsOf(gateway), [])) &&
    routes.every((route) => allows(route, routedHostsOf(route), backendsOf(route)))
  );
}

/**
 * Whether what is live may stay while the spec cannot be carried out. A host without a route is let go. So is one that
 * is no longer asked for, or two Exposures could never swap theirs.
 */
export function mayStay(exposure: Exposure, live: Serving, read: Reader): boolean {
  const wanted = wantedHosts(exposure);
  const isWanted = live.gateways.flatMap(hostsOf).some((host) => wanted.includes(host));
  return live.routes.length > 0 && isWanted && isPermitted(exposure, live, read);
}

export const refsTo = ({ gateways, reservations, routes }: Serving): Ref[] =>
  [...gateways, ...reservations, ...routes].map((object) => refTo(object));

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
    const key = nameKey(gateway.metadata);
    const routed = routes.filter((route) => gatewaysOf(route).includes(key)).flatMap(routedHostsOf);
    return serversOf(gateway).flatMap(({ hosts, port }) =>
      hosts.filter(({ host }) => routed.includes(host)).map(({ host }) => originOf(host, port)),
    );
  });
  return [...new Set(urls)];
}

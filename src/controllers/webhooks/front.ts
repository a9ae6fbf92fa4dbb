import { nameKey, output, refTo, type Output, type Problem, type Reader, type Ref } from "../../runtime/index.js";
import { certificateCopy, type ServerCertificate } from "../gateway/certificate.js";
import { blocks, hostLock, WEBHOOKS } from "../gateway/hosts.js";
import { profileNamed } from "../gateway/profile.js";
import { olderClaim } from "../gateway/queue.js";
import { isUnbound, reservationFor, reservedGatewayOf } from "../gateway/reservation.js";
import { Gateway } from "../istio/traffic.js";
import { admit, type Admission } from "./admission.js";
import type { WebhookIngress } from "./api.js";
import { identityOf } from "./contenders.js";
import { livePlacements, type Placement } from "./placement.js";

/** Where new routes go. */
export interface Entrance extends Pick<Admission, "serverPorts"> {
  placement: Placement;
  port: number;
}

/** What stands in front of all of a WebhookIngress's routes. */
interface Front {
  front?: Entrance;
  certificate?: ServerCertificate;
  objects: Output[];
  keep: Ref[];
  problems: Problem[];
}

function ownGateway(
  { listener, placement }: Admission,
  certificate: ServerCertificate,
  read: Reader,
): Pick<Front, "objects" | "problems"> {
  const { host, port, selector } = listener;
  const { namespace, name } = placement.gateway;
  const copy = certificateCopy(certificate, namespace, WEBHOOKS);
  const server = {
    hosts: [`${namespace}/${host}`],
    port: { number: port, name: "https", protocol: "HTTPS" },
    tls: { mode: "SIMPLE", credentialName: copy.object.metadata.name } as const,
  };
  const content = { metadata: { namespace, name }, spec: { selector, servers: [server] } };
  const reservation = reservationFor(refTo(Gateway, placement.gateway), { ...listener, hosts: [host] }, read);
  const gateway = output(Gateway, content, { needs: [copy], exclusive: [hostLock(listener)] });
  return { objects: [copy, gateway, ...reservation.objects], problems: reservation.problems };
}

export function frontOf(ingress: WebhookIngress, read: Reader): Front {
  const gateways = read.outputs(Gateway).filter((gateway) => isUnbound(gateway, read));
  const live = gateways.map((gateway) => refTo(gateway));
  const { value: profile, problem } = profileNamed(ingress.spec.gatewayProfile, read);
  if (!profile) return { objects: [], keep: live, problems: [problem] };
  const { value: admission, problem: unreadable } = read.attempt(() => admit(ingress, profile, read));
  if (!admission) return { objects: [], keep: live, problems: [unreadable] };

  const { listener, placement, certificate, certificateProblem } = admission;
  const outranked = admission.tenure === "free" ? olderClaim(listener, identityOf(ingress), read) : undefined;
  const problems = [...admission.problems, ...(outranked ? [outranked] : [])];
  const isLive = live.some((gateway) => nameKey(gateway) === nameKey(placement.gateway));
  // A Gateway that exists goes on with its last good certificate, and follows a new one whatever else is wrong.
  const isOpen = !problems.some(blocks) && (isLive || !certificateProblem);
  const own =
    certificate && !certificateProblem && (isOpen || isLive) ? ownGateway(admission, certificate, read) : undefined;
  // A former Gateway stays while routes use it, and so must its reservation.
  const inUse = livePlacements(ingress.metadata.name, placement.gateway.namespace, read).map((at) =>
    nameKey(at.gateway),
  );
  const reservations = gateways.filter((gateway) => inUse.includes(reservedGatewayOf(gateway) ?? ""));
  return {
    front: isOpen ? { placement, port: listener.port, serverPorts: admission.serverPorts } : undefined,
    certificate,
    objects: own?.objects ?? [],
    keep: isOpen && !certificateProblem ? reservations.map((gateway) => refTo(gateway)) : live,
    problems: [...problems, ...(certificateProblem ? [certificateProblem] : (own?.problems ?? []))],
  };
}

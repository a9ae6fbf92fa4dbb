// How the gateway pods talk to one Exposure's backend. Istio keeps one top-level policy per Service but joins subsets,
// so each Exposure has a subset.
import { durationMs, generatedName, type Labels, type ObjectName } from "../../../runtime/index.js";
import type { DestinationRule } from "../../istio/traffic.js";
import { GATEWAY_NAME } from "../gateway-api/kinds.js";
import { serviceHost, type Pods } from "../observe/index.js";
import type { Context, Publication, Routed } from "../publication.js";

export type Subset = NonNullable<NonNullable<DestinationRule["spec"]>["subsets"]>[number] & { name: string };
export type TrafficPolicy = NonNullable<Subset["trafficPolicy"]>;

/** One Service, as one set of gateway pods sees it. */
export interface UpstreamService {
  namespace: string;
  selector: Labels;
  host: string;
}

/** Envoy refuses more seconds than fit in 32 bits, and one tenant's value must not hold up a rule that others share. */
const MAX_SECONDS = 2 ** 31 - 1;

/** Protobuf's JSON form of a duration, which every Istio release reads. */
export const inSeconds = (duration: string): string =>
  `${Math.min(Math.round(durationMs(duration)) / 1000, MAX_SECONDS)}s`;

export function upstreamServiceOf(
  { route, socket }: { route: { service: ObjectName }; socket: Pods },
  { mesh }: Context,
): UpstreamService {
  return {
    namespace: socket.namespace,
    selector: socket.selector,
    host: serviceHost(route.service, mesh.clusterDomain),
  };
}

export const podsAt = ({ namespace, selector }: UpstreamService): Pods => ({
  namespace,
  selector,
  parent: selector[GATEWAY_NAME],
});

function upstreamTls({ route, ca }: Routed<Publication>): TrafficPolicy["tls"] {
  const { mode, serverName: sni } = route.tls;
  // Said outright, or the subset would inherit TLS from another rule for the Service.
  if (mode === "None") return { mode: "DISABLE" };
  if (mode === "Mesh") return { mode: "ISTIO_MUTUAL" };
  if (mode === "InsecureSkipVerify") return { mode: "SIMPLE", sni, insecureSkipVerify: true };
  return { mode: "SIMPLE", credentialName: ca?.object.metadata.name, sni, subjectAltNames: [sni] };
}

const HTTP_SETTINGS = {
  HTTP1: { h2UpgradePolicy: "DO_NOT_UPGRADE" },
  HTTP2: { h2UpgradePolicy: "UPGRADE" },
  MatchClient: { useClientProtocol: true },
} as const;

export function trafficPolicyFor(publication: Routed<Publication>): TrafficPolicy {
  const { connection, protocol } = publication.route;
  const { maxConnections, keepalive, maxDuration } = connection;
  const tcpKeepalive = { time: inSeconds(keepalive.time), interval: inSeconds(keepalive.interval) };
  const tcp = { maxConnections, tcpKeepalive, maxConnectionDuration: maxDuration && inSeconds(maxDuration) };
  return {
    connectionPool: { tcp, http: protocol && HTTP_SETTINGS[protocol] },
    loadBalancer: { localityLbSetting: { enabled: true, failoverPriority: ["topology.kubernetes.io/zone"] } },
    // Locality failover works only with this block.
    outlierDetection: {},
    tls: upstreamTls(publication),
  };
}

/** Whatever would break the live route is part of the name: such a change adds a subset, and then moves the route. */
export function subsetFor(publication: Routed<Publication>, { host, selector }: UpstreamService): Subset {
  const { namespace = "", name } = publication.metadata;
  return {
    name: generatedName([namespace, name], host, publication.use, selector),
    trafficPolicy: trafficPolicyFor(publication),
  };
}

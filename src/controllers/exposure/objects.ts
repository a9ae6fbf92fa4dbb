import { durationMs, generatedName, output, type Output } from "../../runtime/index.js";
import type { GatewayProfile } from "../gateway/api.js";
import { serviceHost } from "../gateway/backend.js";
import { hostLock } from "../gateway/hosts.js";
import { passthroughOn } from "../gateway/sharing.js";
import { DestinationRule, Gateway, VirtualService } from "../istio/traffic.js";
import { routeName } from "./admission.js";
import { backendOf, namespaceOf, type Exposure } from "./api.js";
import type { Credentials } from "./credentials.js";

/** On a Gateway and a VirtualService: the profile under whose permission it was written. */
export const PROFILE_ANNOTATION = "meshwright.dev/gateway-profile";

export interface Plan {
  exposure: Exposure;
  profile: GatewayProfile;
  hosts: string[];
  credentials?: Credentials;
  clusterDomain: string;
  /** Whether what is live has lost its permission. A tenant must not keep it by asking for what the server refuses. */
  revokes: boolean;
}

type Subset = NonNullable<NonNullable<DestinationRule["spec"]>["subsets"]>[number];
type TrafficPolicy = NonNullable<Subset["trafficPolicy"]>;

/** Protobuf's JSON form of a duration, which every Istio release reads. */
const inSeconds = (duration: string): string => `${Math.round(durationMs(duration)) / 1000}s`;

function upstreamTls({ exposure, credentials }: Plan): TrafficPolicy["tls"] {
  const { upstreamTLS } = exposure.spec;
  // Said outright, or the subset would inherit TLS from another rule for the Service.
  if (!upstreamTLS || upstreamTLS.mode === "None") return { mode: "DISABLE" };
  const { name, namespace } = backendOf(exposure);
  const sni = upstreamTLS.serverName ?? `${name}.${namespace}.svc`;
  if (upstreamTLS.mode === "InsecureSkipVerify") return { mode: "SIMPLE", sni, insecureSkipVerify: true };
  return { mode: "SIMPLE", credentialName: credentials?.caCopy?.object.metadata.name, sni, subjectAltNames: [sni] };
}

function trafficPolicy(plan: Plan): TrafficPolicy {
  const { maxConnections, keepalive, maxDuration } = plan.exposure.spec.connection;
  const tcpKeepalive = { time: inSeconds(keepalive.time), interval: inSeconds(keepalive.interval) };
  const maxConnectionDuration = maxDuration && inSeconds(maxDuration);
  return {
    connectionPool: { tcp: { maxConnections, tcpKeepalive, maxConnectionDuration } },
    loadBalancer: { localityLbSetting: { enabled: true, failoverPriority: ["topology.kubernetes.io/zone"] } },
    // Locality failover works only with this block.
    outlierDetection: {},
    tls: upstreamTls(plan),
  };
}

/**
 * Istio keeps one top-level policy per host but joins subsets, so the policy sits in a subset. Whatever would break the
 * live route is part of the name: such a change adds a rule, moves the route, and only then drops the old rule.
 */
function destinationRule(plan: Plan, host: string): Output {
  const { exposure, profile, credentials } = plan;
  const { namespace, selector } = profile.spec;
  const name = generatedName([namespaceOf(exposure), exposure.metadata.name], host, exposure.spec.tls.mode, selector);
  const subsets = [{ name, trafficPolicy: trafficPolicy(plan) }];
  return output(
    DestinationRule,
    {
      metadata: { namespace, name },
      spec: { host, exportTo: ["."], workloadSelector: { matchLabels: selector }, subsets },
    },
    { needs: credentials?.caCopy && [credentials.caCopy] },
  );
}

/** Everything that serves the hosts. `route` is written last. */
export function objectsFor(plan: Plan): { objects: Output[]; route: Output } {
  const { exposure, profile, hosts, revokes, credentials: { certificateCopy, caCopy } = {} } = plan;
  const { port, selector } = profile.spec;
  const takeover = { adopt: exposure.spec.adopt, howToAdopt: "set spec.adopt" };
  const backend = backendOf(exposure);
  const host = serviceHost(backend, plan.clusterDomain);
  const rule = destinationRule(plan, host);
  const metadata = { ...routeName(exposure), annotations: { [PROFILE_ANNOTATION]: profile.metadata.name } };

  const credentialName = certificateCopy?.object.metadata.name;
  const server = {
    hosts: hosts.map((name) => `${metadata.namespace}/${name}`),
    port: { number: port, name: "tls", protocol: credentialName ? "HTTPS" : "TLS" },
    tls: credentialName ? ({ mode: "SIMPLE", credentialName } as const) : ({ mode: "PASSTHROUGH" } as const),
  };
  const exclusive = [
    ...hosts.map((name) => hostLock({ host: name, selector })),
    ...(credentialName ? [] : [passthroughOn(selector)]),
  ];
  const gateway = output(
    Gateway,
    { metadata, spec: { selector, servers: [server] } },
    // A Gateway that changed mode before its route could follow would cut the service.
    { ...takeover, revokes, exclusive, needs: certificateCopy && [certificateCopy], after: [rule] },
  );

  const destinations = [{ destination: { host, subset: rule.object.metadata.name, port: { number: backend.port } } }];
  const routes = credentialName
    ? { http: [{ match: [{ uri: { prefix: "/" } }], route: destinations }] }
    : { tls: [{ match: [{ port, sniHosts: hosts }], route: destinations }] };
  // With its namespace, since Istio reads a bare name that holds a dot as name.namespace.
  const gateways = [`${metadata.namespace}/${metadata.name}`];
  const route = output(
    VirtualService,
    { metadata, spec: { hosts, gateways, exportTo: [profile.spec.namespace], ...routes } },
    { ...takeover, revokes, needs: [gateway, rule] },
  );
  return { objects: [caCopy, certificateCopy, rule, gateway, route].filter((object) => object !== undefined), route };
}

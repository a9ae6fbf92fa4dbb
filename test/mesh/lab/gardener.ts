import { istioObject, POD } from "../../support/gateways.js";

export const GARDENER = "kube-apiserver-ingress";

/** What Gardener's component writes for the Service `api` of a namespace. Terminating, it uses the Secret `wild-<ns>`. */
export function gardener(ns: string, terminates: boolean) {
  const [hosts, host] = [[`${ns}.example.org`], `api.${ns}.svc.cluster.local`];
  const route = [{ destination: { host, port: { number: 443 } } }];
  const trafficPolicy = {
    connectionPool: { tcp: { maxConnections: 5000, tcpKeepalive: { time: "7200s", interval: "75s" } } },
    loadBalancer: { localityLbSetting: { enabled: true, failoverPriority: ["topology.kubernetes.io/zone"] } },
    outlierDetection: {},
    tls: terminates ? { mode: "SIMPLE", insecureSkipVerify: true } : {},
  };
  const server = {
    hosts,
    port: { number: 443, name: "tls", protocol: terminates ? "HTTPS" : "TLS" },
    tls: terminates ? { mode: "SIMPLE", credentialName: `wild-${ns}` } : {},
  };
  return [
    istioObject("DestinationRule", ns, GARDENER, { exportTo: ["*"], host, trafficPolicy }),
    istioObject("Gateway", ns, GARDENER, { selector: POD.labels, servers: [server] }),
    istioObject("VirtualService", ns, GARDENER, {
      ...{ exportTo: ["*"], hosts, gateways: [GARDENER], tls: [{ match: [{ port: 443, sniHosts: hosts }], route }] },
      http: terminates ? [{ match: [{ uri: { prefix: "/" } }], route }] : undefined,
    }),
  ];
}

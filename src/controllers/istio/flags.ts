import { durationMs, type Flag, type Settings } from "../../runtime/index.js";

export const ISTIO_NAMESPACE: Flag = {
  name: "istio-namespace",
  description: "istiod's namespace, which is also the mesh's root namespace",
  default: "istio-system",
  allowed: /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/,
};

export const CLUSTER_DOMAIN: Flag = {
  name: "cluster-domain",
  description: "the DNS suffix of Services",
  default: "cluster.local",
  allowed: /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/,
};

export const GATEWAY_DRAIN: Flag = {
  name: "gateway-drain",
  description:
    "the gateway pods' drainDuration, which a host's first webhooks wait for; 0s turns off every wait for the pods",
  default: "45s",
  inSandbox: "0s",
  allowed: /^(\d+[hms])+$/,
};

export const MESH_CONFIG: Flag = {
  name: "mesh-config",
  description: "the ConfigMap with istiod's mesh settings, which is istio-<revision> for a revision",
  default: "istio",
  allowed: CLUSTER_DOMAIN.allowed,
};

/** For istiod to push a change and Envoy to be ready with it, and for the second to which times are stored. */
export const PUSH_DELAY_MS = 5000;

/** What the controllers that write for gateways know of the mesh. */
export interface MeshOptions {
  istioNamespace: string;
  meshConfig: string;
  clusterDomain: string;
  /** 0 turns every wait off. */
  drainMs: number;
}

export const MESH_FLAGS = [ISTIO_NAMESPACE, MESH_CONFIG, CLUSTER_DOMAIN, GATEWAY_DRAIN];

export const meshOptionsOf = (settings: Settings): MeshOptions => ({
  istioNamespace: settings.flag(ISTIO_NAMESPACE),
  meshConfig: settings.flag(MESH_CONFIG),
  clusterDomain: settings.flag(CLUSTER_DOMAIN),
  drainMs: durationMs(settings.flag(GATEWAY_DRAIN)),
});

import type { Flag } from "../../runtime/index.js";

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
    "the gateway pods' drainDuration, for which changes wait that old connections must not meet; 0s turns that off",
  default: "45s",
  inSandbox: "0s",
  allowed: /^(\d+[hms])+$/,
};

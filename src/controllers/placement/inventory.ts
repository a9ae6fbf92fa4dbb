import { Namespace, Secret, secretValue } from "../../runtime/index.js";
import type { AnyObject, KubeconfigSecret, Reader } from "../../runtime/index.js";
import { INVENTORY, KUBECONFIG_SECRET, ManagedCluster } from "./api.js";
import { termsOf } from "./kept-clusters.js";

const KEY = "kubeconfig";

/** The Secret is always in the cluster's own namespace, so that a ManagedCluster cannot borrow another's access. */
export function kubeconfigSecretOf(cluster: string, read: Reader): KubeconfigSecret | undefined {
  const name = read.get(ManagedCluster, { name: cluster })?.metadata.annotations?.[KUBECONFIG_SECRET];
  const keep = read.memo(termsOf, cluster).isKept || undefined;
  return name ? { cluster: INVENTORY, namespace: cluster, name, key: KEY, keep } : undefined;
}

/** The objects that register a cluster for direct delivery. */
export function registration(name: string, kubeconfig: string): AnyObject[] {
  const secret = { namespace: name, name: "kubeconfig" };
  return [
    { apiVersion: "v1", kind: Namespace.kind, metadata: { name } },
    { apiVersion: "v1", kind: Secret.kind, metadata: secret, data: { [KEY]: secretValue(kubeconfig) } },
    {
      apiVersion: `${ManagedCluster.group}/${ManagedCluster.version}`,
      kind: ManagedCluster.kind,
      metadata: { name, labels: { name, sandbox: "true" }, annotations: { [KUBECONFIG_SECRET]: secret.name } },
      spec: { hubAcceptsClient: true },
    },
  ];
}

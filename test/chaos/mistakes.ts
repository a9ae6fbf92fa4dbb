// What people and GitOps tools do by mistake. Each returns how it is undone.
import { nameKey } from "../../src/runtime/index.js";
import { issue } from "../support/certificates.js";
import type { TestCluster } from "../support/cluster.js";
import { exposure } from "../support/gateways.js";
import { ours } from "../support/manifests.js";

export interface Mistake {
  make(cluster: TestCluster, settle: () => Promise<unknown>): Promise<() => Promise<unknown>>;
  /** The outputs that may go, since nothing tells this from a deletion that is meant. */
  asksFor?: RegExp;
}

const otherRoot = await issue("corp");

const typo = (kind: string, key: string, patch: object, asksFor?: RegExp): Mistake => ({
  asksFor,
  async make(cluster) {
    const { spec, metadata } = await cluster.get(kind, key);
    await cluster.patch(kind, key, patch);
    const [path, value] = "spec" in patch ? ["/spec", spec] : ["/metadata/labels", metadata.labels];
    return () => cluster.patch(kind, key, [{ op: "replace", path, value }]);
  },
});

const inSpec = (kind: string, key: string, spec: object) => typo(kind, key, { spec });
const inLabels = (kind: string, key: string, labels: object, asksFor?: RegExp) =>
  typo(kind, key, { metadata: { labels } }, asksFor);
const selecting = (matchLabels: object) => [{ matchLabels }];

/** `rival` is refused and forgotten, and then sees its chance. */
const pruneAndRestore = (kind: string, key: string, rival, asksFor?: RegExp): Mistake => ({
  asksFor,
  async make(cluster, settle) {
    const { metadata, status, ...parent } = await cluster.get(kind, key);
    await cluster.apply(rival);
    await cluster.delete(kind, key);
    return async () => {
      await cluster.apply({ ...parent, metadata: { namespace: metadata.namespace, name: metadata.name } });
      await settle();
      await cluster.untilReason(kind, key);
      await cluster.delete(rival.kind, nameKey(rival.metadata));
    };
  },
});

const NAMESPACE = { apiGroup: "", resources: ["namespaces"], objectNames: ["shop"] };
const inClause = (typo: object) =>
  inSpec("BindingPolicy", "shop", {
    downsync: [NAMESPACE, { resources: ["configmaps", "deployments"], namespaces: ["shop"], ...typo }],
  });
const inProfile = (name: string, allow: object) => inSpec("GatewayProfile", name, { allow });
const ofParent = (controller: string, parent: string) => new RegExp(`"controller":"${controller}","parent":"${parent}`);

/** A typo in every selector of the examples, and in every label that one selects. */
export const MISTAKES: Record<string, Mistake> = {
  "namespace selector typo": inSpec("TrustBundle", "mesh", { namespaceSelectors: selecting({ mesh: "enable" }) }),
  "selector that keeps one": inSpec("TrustBundle", "mesh", {
    namespaceSelectors: selecting({ "kubernetes.io/metadata.name": "fraud" }),
  }),
  "key typo": inSpec("TrustBundle", "mesh", { target: { key: "root-cert.pme" } }),
  "source selector typo": inSpec("TrustBundle", "mesh", {
    sources: [
      { secret: { namespace: "istio-system", selector: { matchLabels: { roto: "yes" } }, key: "root-cert.pem" } },
    ],
  }),
  "models' selector typo": inSpec("InferenceMTLS", "models", { namespaceSelectors: selecting({ modles: "yes" }) }),
  "tenants' selector typo": inProfile("edge", {
    namespaceSelectors: selecting({ "example.org/control-plan": "true" }),
  }),
  "hosts typo": inProfile("edge", { hosts: ["api.{namespace}.exmaple.org"] }),
  "senders' selector typo": inProfile("public", { namespaceSelectors: selecting({ tenat: "true" }) }),
  "pod selector typo": inSpec("GatewayProfile", "edge", { selector: { istio: "ingressgatewya" } }),
  "webhook pod selector typo": inSpec("GatewayProfile", "public", { selector: { istio: "webhook-gatewya" } }),
  "certificate selector typo": inSpec("GatewayProfile", "edge", {
    certificate: { name: null, selector: { matchLabels: { wildcrad: "yes" } } },
  }),
  "cluster selector typo": inSpec("BindingPolicy", "shop", { clusterSelectors: selecting({ sandbox: "ture" }) }),
  "object selector typo": inClause({ objectSelectors: selecting({ app: "shpo" }) }),
  "clause's namespace selector typo": inClause({ namespaceSelectors: selecting({ shpo: "yes" }) }),
  "cluster label typo": inLabels("ManagedCluster", "cluster-1", { sandbox: "ture" }),
  "pod label typo": inLabels("Pod", "istio-ingress/ingressgateway", { istio: "ingressgatewya" }),
  "Service label typo": inLabels("Service", "shop/orders-eventsource-svc", { "eventsource-name": "odrers" }),
  "object label typo": inLabels("Deployment", "shop/web", { app: "shpo" }, /^deployments shop\/web on/),
  "namespace label typo": inLabels(
    "Namespace",
    "blue",
    { "example.org/control-plane": "ture" },
    ofParent("exposure", "blue/"),
  ),
  "bundle pruned": pruneAndRestore(
    "TrustBundle",
    "mesh",
    ours("TrustBundle", "zz-corp", { sources: [{ inline: otherRoot.cert }] }),
  ),
  "ingress pruned": pruneAndRestore(
    "WebhookIngress",
    "hooks",
    exposure("shop", "oops", { gatewayProfile: "public" }),
    ofParent("webhooks", "hooks"),
  ),
  "exposure pruned": pruneAndRestore(
    "Exposure",
    "blue/public",
    exposure("blue", "zz-rival", { hosts: ["blue.apps.example.org"] }),
    ofParent("exposure", "blue/public"),
  ),
};

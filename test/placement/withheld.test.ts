// What is selected and stays on the hub, and what becomes of copies that were delivered before.
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { registration } from "../../src/controllers/placement/inventory.js";
import { reasonToWithhold } from "../../src/controllers/placement/withheld.js";
import { kubeconfigText } from "../../src/sandbox/control-plane.js";
import { TestCluster, useCluster } from "../support/cluster.js";
import { configMap, render, secret } from "../support/manifests.js";
import { managedCluster, policy, withMetadata } from "../support/placement.js";

const ocm = { controllers: "placement", instance: "hub", flags: { delivery: "ocm" } };
const DELIVER = { "meshwright.dev/deliver": "true" };
const everything = policy("p", [{ namespaces: ["shop", "oslo"] }]);
const map = (name: string, metadata: object = {}) => withMetadata(configMap("shop", name, { k: "v" }), metadata);
const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace: "shop", name: "default" } };

async function delivered(...objects) {
  const result = await render([everything, managedCluster("paris"), objects], ocm);
  const manifests = result.ofKind("ManifestWork").map(({ spec }) => spec.workload.manifests[0]);
  return { ...result, manifests, notes: result.simulation.parents[0].result.notes.join("\n") };
}

describe("what stays on the hub", () => {
  const servingCertificate = { annotations: { "service.beta.openshift.io/originating-service-name": "web" } };
  it.each([
    [map("istio-ca-root-cert"), []],
    [map("istio-ca-crl"), []],
    [map("root-of-canary", { labels: { "istio.io/config": "true" } }), []],
    [map("istio-leader", { annotations: { "control-plane.alpha.kubernetes.io/leader": "{}" } }), []],
    [map("openshift-service-ca.crt"), []],
    [withMetadata(secret("shop", "web-tls", {}), servingCertificate), []],
    [{ ...secret("shop", "self-signed", {}), type: "istio.io/ca-root" }, []],
    [account, []],
    [secret("shop", "cacerts", { "ca-key.pem": "key" }), ["Withheld"]],
    [secret("oslo", "access", { kubeconfig: "of a cluster that is not registered, or no longer" }), ["Withheld"]],
  ])("$metadata.name is named, and goes only if it is labelled to", async (object, warnings) => {
    const { manifests, notes, reasons } = await delivered(object);
    expect([manifests, reasons]).toEqual([[], warnings]);
    expect(notes).toMatch(new RegExp(`not delivered: .*/${object.metadata.name}`));
    const labelled = withMetadata(object, { labels: { ...object.metadata.labels, ...DELIVER } });
    expect((await delivered(labelled)).manifests).toHaveLength(1);
  });

  it("is not what only looks alike", async () => {
    const alike = [
      secret("shop", "cacerts", { cacerts: "Java's" }),
      map("kubeconfig"),
      { ...account, imagePullSecrets: [{ name: "ours" }] },
    ];
    expect((await delivered(...alike)).manifests).toHaveLength(3);
  });

  it("is what only the hub's own programs wrote", () => {
    const writtenBy = (...managers: string[]) =>
      reasonToWithhold(map("any", { managedFields: managers.map((manager) => ({ manager })) }))?.reason;
    expect(writtenBy("pilot-discovery")).toContain("own control plane or mesh");
    expect(writtenBy("kubeadm", "kube-controller-manager")).toContain("own control plane or mesh");
    expect(writtenBy("helm", "pilot-discovery")).toBeUndefined();
  });

  it("is a TrustBundle's copy under any name", async () => {
    const spec = { sources: [{ publicRoots: {} }], target: { name: "roots", key: "ca.crt" } };
    const bundle = { apiVersion: "meshwright.dev/v1alpha1", kind: "TrustBundle", metadata: { name: "b" }, spec };
    const [copy] = (await render([bundle, map("any")], { controllers: "trust" })).ofKind("ConfigMap");
    expect(reasonToWithhold(copy)?.reason).toBe("a TrustBundle's copy");
  });

  it("is a registered cluster's kubeconfig, whatever its labels", async () => {
    const [, access, cluster] = registration("oslo", "credentials");
    expect(await delivered(access, cluster)).toMatchObject({ manifests: [], reasons: [] });
    expect((await delivered(withMetadata(access, { labels: DELIVER }), cluster)).manifests).toEqual([]);
  });

  it("is the bundle that OpenShift put into a ConfigMap, which itself goes", async () => {
    const annotations = { "service.beta.openshift.io/inject-cabundle": "true" };
    const filled = withMetadata(configMap("shop", "ca", { "service-ca.crt": "the hub's" }), { annotations });
    expect((await delivered(filled)).manifests).toEqual([
      { apiVersion: "v1", kind: "ConfigMap", metadata: filled.metadata },
    ]);
  });
});

describe("a root that was delivered before it was withheld", () => {
  const hub = useCluster(ocm);
  const oslo = new TestCluster({ crds: false });
  beforeAll(() => oslo.start());
  afterAll(() => oslo.stop());
  const root = (ns: string, text: string, labels?: object) =>
    withMetadata(configMap(ns, "istio-ca-root-cert", { "root-cert.pem": text }), { labels });

  it("loses its work only after the agent has let go of it", async () => {
    const [ns, site] = await Promise.all([hub.namespace("shop"), hub.namespace("site")]);
    await hub.apply(root(ns, "hub", DELIVER), managedCluster(site), policy("p", [{ namespaces: [ns] }]));
    const operator = await hub.operator();
    await hub.until("Binding", "p");
    await operator.settled();
    const key = `${site}/${(await hub.list("ManifestWork", site))[0].metadata.name}`;
    const applied = (observedGeneration: number) => {
      const condition = { type: "Applied", status: "True", reason: "Said", message: "", observedGeneration };
      const conditions = [{ ...condition, lastTransitionTime: "2030-01-01T00:00:00Z" }];
      return hub.patch("ManifestWork", key, { status: { conditions } }, "status");
    };
    await applied(1);

    await hub.apply(root(ns, "hub"));
    const spec = {
      deleteOption: { propagationPolicy: "Orphan" },
      manifestConfigs: [{ updateStrategy: { type: "CreateOnly" } }],
    };
    await hub.until("ManifestWork", key, { spec });
    await operator.settled();
    await applied((await hub.get("ManifestWork", key)).metadata.generation);
    await hub.untilGone("ManifestWork", key);
  });

  it("becomes the cluster's own with direct delivery, and outlives the policy", async () => {
    const ns = await hub.namespace("shop");
    const key = `${ns}/istio-ca-root-cert`;
    await hub.apply(
      registration("oslo", kubeconfigText(oslo.plane.connection)),
      root(ns, "hub", DELIVER),
      configMap(ns, "c", {}),
    );
    await hub.apply(policy("p", [{ resources: ["namespaces"], objectNames: [ns] }, { namespaces: [ns] }]));
    const operator = await hub.operator({ flags: { delivery: "direct" } });
    await hub.untilReason("BindingPolicy", "p");
    await hub.apply(root(ns, "hub"));
    await oslo.until("ConfigMap", key, {
      metadata: { annotations: { "meshwright.dev/owner": expect.stringContaining("Never") } },
    });
    await oslo.patch("ConfigMap", key, { data: { "root-cert.pem": "oslo" } });
    await operator.settled();
    await hub.delete("BindingPolicy", "p");
    await oslo.untilGone("ConfigMap", `${ns}/c`);
    await operator.settled();
    expect((await oslo.get("ConfigMap", key)).data).toEqual({ "root-cert.pem": "oslo" });
  });
});

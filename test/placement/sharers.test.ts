// What an invalid selector does to its own policy, and to another that sends the same object.
import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { configMap, render } from "../support/manifests.js";
import { deliveryPlan, managedCluster, namesIn, policy, withMetadata } from "../support/placement.js";

const ocm = { controllers: "placement", instance: "hub", flags: { delivery: "ocm" } };
const hub = useCluster(ocm);
const ring = (name: string, operator = "In") => [{ matchExpressions: [{ key: "ring", operator, values: [name] }] }];
const strategyOf = ({ spec }) => spec.manifestConfigs[0].updateStrategy.type;

it.each([[[]], [[deliveryPlan("canary", { stages: [{ name: "all" }] })]]])(
  "has no say on a cluster that it never selected (%#)",
  async (plans) => {
    const { ofKind } = await render(
      [
        [managedCluster("oslo", { ring: "canary" }), managedCluster("paris", { ring: "prod" })],
        policy("canary", [{ namespaces: ["shop"], createOnly: true }], ring("canary", "in")),
        policy("prod", [{ namespaces: ["shop"] }], ring("prod")),
        [configMap("shop", "settings", {}), ...plans],
      ],
      ocm,
    );
    expect(ofKind("ManifestWork").map((work) => [work.metadata.namespace, strategyOf(work)])).toEqual([
      ["paris", "ServerSideApply"],
    ]);
  },
);

it("keeps its objects and its terms where it was, and holds up no pruning elsewhere", async () => {
  const [ns, oslo, paris] = await Promise.all(["shop", "oslo", "paris"].map((name) => hub.namespace(name)));
  const strategies = async () => {
    await operator.settled();
    return Promise.all([oslo, paris].map(async (site) => (await hub.list("ManifestWork", site)).map(strategyOf)));
  };
  const canary = (selectors: object[]) => policy("canary", [{ namespaces: [ns], createOnly: true }], selectors);
  await hub.apply(managedCluster(oslo, { ring: "canary" }), managedCluster(paris, { ring: "prod" }));
  await hub.apply(configMap(ns, "c", {}), policy("all", [{ namespaces: [ns] }]), canary(ring("canary")));
  const operator = await hub.operator();
  await hub.until("Binding", "canary");
  await hub.apply(canary(ring("canary", "Exists")));
  await hub.untilReason("BindingPolicy", "canary", "InvalidSelector");
  expect(await strategies()).toEqual([["CreateOnly"], ["ServerSideApply"]]);
  await hub.delete("BindingPolicy", "all");
  expect(await strategies()).toEqual([["CreateOnly"], []]);
  await hub.delete("Binding", "canary");
  expect(await strategies()).toEqual([["CreateOnly"], []]);
});

it("an invalid object selector takes nothing away, and adds nothing", async () => {
  const [ns, site] = await Promise.all([hub.namespace("shop"), hub.namespace("site")]);
  const selecting = (operator: string) => policy("p", [{ namespaces: [ns], objectSelectors: ring("a", operator) }]);
  const selected = withMetadata(configMap(ns, "selected", {}), { labels: { ring: "a" } });
  await hub.apply(managedCluster(site), selected, configMap(ns, "other", {}), selecting("In"));
  const first = await hub.operator();
  await hub.until("Binding", "p");
  await first.settled();
  await first.stop();
  await hub.apply(selecting("Exists"));
  const second = await hub.operator();
  await hub.until("BindingPolicy", "p", { status: { errors: [expect.stringContaining("InvalidSelector")] } });
  await second.settled();
  expect(namesIn(await hub.get("Binding", "p"))).toEqual([`configmaps ${ns}/selected`]);
  expect(await hub.list("ManifestWork", site)).toHaveLength(1);
  expect(second.proxy.objectWrites).toEqual([]);
});

it("a policy is told when the one whose plan it follows is paused", async () => {
  const canary = policy("canary", [{ namespaces: ["shop"] }], ring("canary", "in"));
  const binding = { ...canary, kind: "Binding", spec: { destinations: [{ clusterId: "oslo" }] } };
  const others = [managedCluster("oslo"), configMap("shop", "c", {}), policy("prod", [{ namespaces: ["shop"] }])];
  const { status } = await render(
    [canary, binding, deliveryPlan("canary", { stages: [{ name: "all" }] }), others],
    ocm,
  );
  expect(JSON.stringify(status("prod"))).toContain("DeliveryPlan canary decides for stay as they are");
});

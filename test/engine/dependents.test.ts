// A parent that goes while the operator is stopped, beside the real garbage collector.
import { expect, it } from "vitest";
import { pathOf } from "../../src/kube/client.js";
import { addressOf, identityHash, MARK } from "../../src/runtime/api/mark.js";
import { useCluster } from "../support/cluster.js";
import { eventually } from "../support/operator.js";
import { App, app, apps, Route } from "./fixture.js";

const cluster = useCluster({ controllers: [{ ...apps, doors: [Route] }], controllerManager: true });

const dependentsIn = async (ns: string) =>
  (await cluster.list("ConfigMap", ns)).filter(({ metadata }) => metadata.name.includes("-dependent-"));
const recordIn = async () =>
  (await cluster.list("ConfigMap", "default")).find(({ metadata }) => metadata.name.includes("-parents-"));
const parent = (ns: string) => app(ns, "web", { guard: "g" });
const objectsIn = (ns: string) => Promise.all([cluster.get("Route", `${ns}/web`), cluster.get("Guard", `${ns}/g`)]);

async function stopped() {
  const ns = await cluster.namespace("app");
  await cluster.apply(parent(ns));
  const operator = await cluster.operator();
  await cluster.untilReason("App", `${ns}/web`);
  await operator.settled();
  await operator.stop();
  return { ns, objects: await objectsIn(ns) };
}

async function deletePlainly(ns: string) {
  await cluster.delete("App", `${ns}/web`);
  await eventually(async () => expect(await dependentsIn(ns)).toEqual([]));
}

/** As a backup tool brings an object back: under a new uid, and with a new age. */
async function restore(objects) {
  const second = Math.floor(Date.now() / 1000);
  await eventually(() => expect(Date.now() / 1000).toBeGreaterThan(second + 1));
  for (const { metadata, ...content } of objects) {
    const { namespace, name, labels, annotations } = metadata;
    await cluster.delete(content.kind, `${namespace}/${name}`).catch(() => {});
    await cluster.apply({ ...content, metadata: { namespace, name, labels, annotations } });
  }
}

it("loses its objects after a plain deletion", async () => {
  const { ns } = await stopped();
  await deletePlainly(ns);
  await cluster.operator();
  await cluster.untilGone("Guard", `${ns}/g`);
  expect(await cluster.get("Route", `${ns}/web`)).toBeUndefined();
});

it("loses them although a ConfigMap in another namespace claims to be its orphaned dependent", async () => {
  const { ns } = await stopped();
  const [{ metadata }] = await dependentsIn(ns);
  await deletePlainly(ns);
  const at = { namespace: await cluster.namespace("other"), name: metadata.name };
  const mark = {
    ...JSON.parse(metadata.annotations[MARK]),
    id: identityHash("meshwright", addressOf("||ConfigMap", at)),
  };
  const annotations = { [MARK]: JSON.stringify(mark) };
  await cluster.apply({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { ...at, labels: metadata.labels, annotations },
  });
  await cluster.operator();
  await cluster.untilGone("Guard", `${ns}/g`);
});

it("keeps them after a deletion that orphans, for good and without a hold", async () => {
  const { ns, objects } = await stopped();
  const body = { propagationPolicy: "Orphan" };
  await cluster.client.call("DELETE", pathOf(App, { namespace: ns, name: "web" }), { body });
  await cluster.untilGone("App", `${ns}/web`);
  for (const start of ["with the evidence", "without it"]) {
    const operator = await cluster.operator();
    await operator.settled();
    expect(
      (await objectsIn(ns)).map((object) => object?.metadata.uid),
      start,
    ).toEqual(objects.map(({ metadata }) => metadata.uid));
    expect(operator.view.holds(), start).toEqual([]);
    await operator.stop();
    for (const { metadata } of await dependentsIn(ns)) await cluster.delete("ConfigMap", `${ns}/${metadata.name}`);
  }
});

it.each([
  ["beside the former record", async () => []],
  ["with the record", async () => [await recordIn()]],
])("has its objects held after a restore that brings them first, %s", async (_, more) => {
  const { ns, objects } = await stopped();
  await deletePlainly(ns);
  await restore([...objects, ...(await more())]);
  const operator = await cluster.operator();
  await operator.settled();
  expect(operator.view.holds()).toMatchObject([{ deletions: 2, isUnexplained: true, isParentGone: true }]);
  const restored = await objectsIn(ns);
  await cluster.apply(parent(ns));
  await cluster.untilReason("App", `${ns}/web`);
  expect([operator.view.holds(), await objectsIn(ns)]).toEqual([[], restored]);
});

it("has them held too if the operator saw it deleted before the restore", async () => {
  const { ns, objects } = await stopped();
  const operator = await cluster.operator();
  await operator.settled();
  await deletePlainly(ns);
  await cluster.untilGone("Guard", `${ns}/g`);
  await operator.settled();
  await restore(objects.toReversed());
  await eventually(() => expect(operator.view.holds()).toMatchObject([{ deletions: 2, isUnexplained: true }]));
});

it("has them held if it went with its CRD, which comes back empty", async () => {
  const { ns } = await stopped();
  const name = "apps.test.example";
  await deletePlainly(ns);
  await cluster.delete("CustomResourceDefinition", name);
  await cluster.untilGone("CustomResourceDefinition", name);
  await cluster.apply(cluster.crds);
  const operator = await cluster.operator();
  await eventually(() => expect(operator.view.holds()).toMatchObject([{ deletions: 2, isUnexplained: true }]));
});

it("has them held if it never had a dependent, and is Ready meanwhile", async () => {
  const ns = await cluster.namespace("app");
  const proxy = await cluster.proxy();
  proxy.inject(({ isWrite, path }) => isWrite && path.includes("-dependent-"), { answer: 403 });
  await cluster.apply(parent(ns));
  const first = await cluster.operator({ proxy });
  await cluster.until("App", `${ns}/web`, { status: { problems: [{ severity: "Warning", reason: "Forbidden" }] } });
  await cluster.untilReason("App", `${ns}/web`);
  await first.stop();
  await cluster.delete("App", `${ns}/web`);
  const operator = await cluster.operator();
  await operator.settled();
  const [{ token, deletions }] = operator.view.holds();
  expect(deletions).toBe(2);
  await cluster.patch("Guard", `${ns}/g`, { metadata: { annotations: { "meshwright.dev/approve": token } } });
  await cluster.untilGone("Guard", `${ns}/g`);
});

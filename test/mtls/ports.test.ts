import { expect, it } from "vitest";
import { llm, model, pod, renderModels, runtime, service, serving, SIDECAR } from "./fixture.js";

const openPorts = ({ objects }) => objects.map(({ spec }) => Object.keys(spec.portLevelMtls ?? {}).join());
const sklearn = (more: object = {}) =>
  model("ml", { predictor: { model: { modelFormat: { name: "sklearn" }, ...more } } });
const chosen = (name: string) => ({ supportedModelFormats: [{ name, autoSelect: true }] });
const ordinary = service("ml", "Standard");
const scraped = { "prometheus.kserve.io/port": "3000" };

it.each([
  ["its container", [model("ml", { predictor: serving(3000) })]],
  ["its model", [sklearn({ ports: [{ containerPort: 3000 }] })]],
  ["its framework", [model("ml", { predictor: { triton: { ports: [{ containerPort: 3000 }] } } })]],
  ["its runtime", [sklearn({ runtime: "server" }), runtime("ml", serving(3000)), runtime(undefined, serving(8086))]],
  ["the cluster's runtime", [sklearn({ runtime: "server" }), runtime(undefined, serving(3000))]],
  ["a runtime that KServe may choose", [sklearn(), runtime(undefined, { ...serving(3000), ...chosen("sklearn") })]],
  [
    "the runtime in its status",
    [{ ...sklearn(), status: { servingRuntimeName: "server" } }, runtime("ml", serving(3000))],
  ],
  ["a pod of an earlier revision", [ordinary, pod("ml", { ...serving(3000), ...SIDECAR })]],
  ["a pod that is not KServe's", [ordinary, pod("ml", serving(3000), { labels: { component: "predictor" } })]],
  ["a second port", [model("ml", { predictor: serving(9000, { containerPort: 3000, name: "http" }) }, scraped)]],
  [
    "a first port that has metrics too",
    [model("ml", { predictor: serving({ containerPort: 3000, name: "metrics" }) }, scraped)],
  ],
  ["an LLM's template", [llm("ml", { prefill: { template: serving(3000) } })]],
])("does not open a serving port that is declared by %s", async (_, input) => {
  const result = await renderModels({}, ...input);
  expect([openPorts(result), result.reasons]).toEqual([["8086"], []]);
  expect(result.status("models").counts).toMatchObject({ protected: 1, unprotected: 0 });
});

it("minds a model of a mode that does not count, since the policy selects its pods too", async () => {
  const input = [service("ml", "Knative", "other"), model("ml", { predictor: serving(3000) })];
  expect(openPorts(await renderModels({ deploymentModes: ["Knative"] }, ...input))).toEqual(["8086"]);
});

it.each([
  [
    "a port named for metrics",
    [model("ml", { predictor: serving(8080, { containerPort: 8086, name: "http-metrics" }) })],
  ],
  [
    "a port that is scraped",
    [sklearn({ runtime: "server" }), runtime("ml", { ...serving(8033, 3000), annotations: scraped })],
  ],
  ["a runtime for another format", [sklearn(), runtime("ml", { ...serving(3000), ...chosen("bento") })]],
  ["a pod that has finished", [ordinary, pod("ml", serving(3000), {}, "Failed")]],
  ["a pod in another namespace", [ordinary, pod("other", serving(3000))]],
  [
    "fields of the wrong type",
    [model("ml", { predictor: { containers: [null, { ports: 3 }], labels: [], model: 1 } })],
  ],
])("leaves both metrics ports open beside %s", async (_, input) => {
  const result = await renderModels({}, ...input);
  expect([openPorts(result), result.reasons]).toEqual([["3000,8086"], []]);
});

it("closes a port only on the component that serves on it", async () => {
  const result = await renderModels({}, model("ml", { predictor: {}, transformer: serving(3000, 8086) }));
  expect(openPorts(result)).toEqual(["3000,8086", ""]);
});

it.each([
  [ordinary, "8000"],
  [llm("ml"), "8080"],
])("does not open the port that is served by default, even when asked to", async (object, open) => {
  const result = await renderModels({ plaintextPorts: [8000, 8080] }, object);
  expect([openPorts(result), result.reasons]).toEqual([[open], ["ServingPortPlaintext"]]);
});

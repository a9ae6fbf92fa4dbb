import { expect, it } from "vitest";
import { graph, llm, model, mtls, pod, PREDICTOR, renderModels, service, SIDECAR } from "./fixture.js";

const everything = [
  model("ml", { predictor: {}, transformer: {}, explainer: {} }),
  graph("ml"),
  graph("ml", "split"),
  llm("ml"),
];
const selectors = ({ objects }) =>
  objects.map(({ spec }) => Object.entries(spec.selector.matchLabels).flat().join("="));

it("covers every way in by default", async () => {
  const result = await renderModels({}, ...everything);
  expect(selectors(result)).toEqual([
    "component=explainer",
    "serving.kserve.io/inferencegraph=chain",
    "serving.kserve.io/inferencegraph=split",
    "app.kubernetes.io/part-of=llminferenceservice",
    "component=predictor",
    "component=transformer",
  ]);
  expect([result.reasons, result.status("models").counts]).toMatchObject([[], { protected: 4, unprotected: 0 }]);
});

it("gives an ordinary model one policy, and covers a transformer for as long as a pod of it runs", async () => {
  const ordinary = service("ml", "Standard");
  const leftover = pod("ml", SIDECAR, { labels: { ...PREDICTOR, component: "transformer" } });
  expect(selectors(await renderModels({}, ordinary))).toEqual(["component=predictor"]);
  expect(selectors(await renderModels({}, ordinary, leftover))).toEqual([
    "component=predictor",
    "component=transformer",
  ]);
});

it.each([{ components: ["predictor"] }, { policyName: "default" }])("names what %j leaves open", async (spec) => {
  const result = await renderModels(spec, ...everything);
  expect(selectors(result)).toEqual(["component=predictor"]);
  expect(new Set(result.reasons)).toEqual(new Set(["ComponentNotCovered"]));
  const named = result.problems.map(({ message }) =>
    /^(\S+ \S+) is not protected.* its (\w+) pods/.exec(message)?.slice(1).join(" "),
  );
  expect(named.sort()).toEqual([
    "InferenceGraph ml/chain graph",
    "InferenceGraph ml/split graph",
    "InferenceService ml/scorer explainer",
    "InferenceService ml/scorer transformer",
    "LLMInferenceService ml/chat llm",
  ]);
  expect(result.status("models").counts).toMatchObject({ protected: 0, unprotected: 4 });
});

it("does not count a service as protected while an open graph calls it", async () => {
  const input = [service("ml", "Standard"), service("ml", "Standard", "apart"), graph("ml")];
  const result = await renderModels({ components: ["predictor"] }, ...input);
  expect(result.status("models").counts).toMatchObject({ protected: 1, unprotected: 2 });
});

it("is content when another InferenceMTLS covers the rest", async () => {
  const rest = mtls({ components: ["transformer", "explainer", "graph", "llm"] }, "rest");
  const result = await renderModels({ policyName: "default" }, rest, ...everything);
  expect([result.reasons, result.objects.length, result.status("models").counts.protected]).toEqual([[], 6, 4]);
});

it("gives a graph's pods to the older of two", async () => {
  const result = await renderModels({}, mtls({ mode: "DISABLE" }, "younger"), graph("ml"));
  expect([result.reasons, result.objects]).toMatchObject([["Conflict"], [{ spec: { mtls: { mode: "STRICT" } } }]]);
});

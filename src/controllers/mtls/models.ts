// The models of one namespace, with the pods that they have and the pods that KServe would make for them.
import type { Attempt, KubeObject, Problem, Reader } from "../../runtime/index.js";
import { SERVICE_COMPONENTS, type Component } from "./api.js";
import { ClusterServingRuntime, InferenceGraph, InferenceService, ServingRuntime } from "./kserve.js";
import { GRAPH_LABEL, LLM_LABEL, LLM_PODS, SERVICE_LABEL } from "./kserve.js";
import { LLMInferenceService, LLMInferenceServiceV1alpha2 } from "./kserve.js";
import { graphPods, llmPods, servicePods, type PodIndex, type PodShape } from "./pods.js";
import { merged, templateIn, type Template } from "./template.js";

/** One way into a model. */
export interface Workload {
  component: Component;
  live: PodShape[];
  expected: PodShape[];
  /** A runtime that it names and that does not exist, so that `expected` is incomplete. */
  missingRuntime?: string;
}

export interface Model<T extends KubeObject = KubeObject> {
  object: T;
  workloads: Workload[];
}

export interface Inventory {
  namespace: string;
  services: Model[];
  graphs: Model<InferenceGraph>[];
  llms: Model[];
  /** Every live pod that has a component's labels, a model's or not. */
  pods: PodShape[];
  /** The components of which there may be more than is listed here. */
  unknown: Component[];
  /** The reads that failed. */
  problems: Problem[];
}

const MAX_LABEL_LENGTH = 63;

const lacksCrd = (problem: Problem | undefined): boolean => problem?.reason === "CRDMissing";

/** What a read gave. A failure is noted in the inventory, with the components that it leaves in doubt. */
function noting<T>(
  inventory: Inventory,
  components: readonly Component[],
  attempt: Attempt<readonly T[]>,
): readonly T[] {
  if (!attempt.problem) return attempt.value;
  inventory.unknown.push(...components);
  if (!lacksCrd(attempt.problem)) inventory.problems.push(attempt.problem);
  return [];
}

function readPods(
  index: PodIndex,
  components: readonly Component[],
  inventory: Inventory,
  read: Reader,
): readonly PodShape[] {
  const attempt = read.attempt(() => read.lookup(index, inventory.namespace));
  const pods = noting(inventory, components, attempt);
  inventory.pods.push(...pods);
  return pods;
}

/** The namespace's come first, since each hides a cluster's of the same name. */
function readRuntimes(inventory: Inventory, read: Reader): ServingRuntime[] {
  return [ServingRuntime, ClusterServingRuntime].flatMap((kind) => {
    const attempt = read.attempt(() => read.list(kind, kind.namespaced ? { namespace: inventory.namespace } : {}));
    return lacksCrd(attempt.problem) ? [] : noting(inventory, ["predictor"], attempt);
  });
}

/** The runtime that is named, or else all that KServe might choose. */
function runtimesFor(
  { runtime, format = "" }: NonNullable<InferenceService["model"]>,
  all: ServingRuntime[],
): Template[] {
  const chosen = runtime
    ? all.filter(({ metadata }) => metadata.name === runtime).slice(0, 1)
    : all.filter(({ formats }) => formats.includes(format));
  return chosen.map(({ template }) => template);
}

function serviceModel(service: InferenceService, pods: readonly PodShape[], allRuntimes: ServingRuntime[]): Model {
  const { metadata, templates, model } = service;
  const own = pods.filter(({ labels }) => labels[SERVICE_LABEL] === metadata.name);
  const workloads = SERVICE_COMPONENTS.map((component): Workload => {
    const live = own.filter(({ labels }) => labels.component === component);
    const template = templates[component];
    if (!template) return { component, live, expected: [] };
    const labels = { component, [SERVICE_LABEL]: metadata.name };
    const on = (runtime: Partial<Template>): Template =>
      merged(runtime, templateIn({}, metadata), template, { labels });
    if (component !== "predictor" || !model) return { component, live, expected: [on({})] };
    const runtimes = runtimesFor(model, allRuntimes);
    if (runtimes.length > 0) return { component, live, expected: runtimes.map(on) };
    return { component, live, expected: [on({})], missingRuntime: model.runtime };
  });
  return { object: service, workloads: workloads.filter(({ live, expected }) => live.length + expected.length > 0) };
}

function readServices(inventory: Inventory, read: Reader): Model[] {
  const list = (): readonly InferenceService[] => read.list(InferenceService, { namespace: inventory.namespace });
  const attempt = read.attempt(list);
  // KServe can be installed for LLMs alone. Otherwise nothing works without this kind, and reading it stops here.
  const isForLlms = lacksCrd(attempt.problem) && hasAnyLlm(read);
  const services = isForLlms ? noting(inventory, SERVICE_COMPONENTS, attempt) : list();
  if (services.length === 0) return [];
  const pods = readPods(servicePods, SERVICE_COMPONENTS, inventory, read);
  const runtimes = services.some(({ model }) => model) ? readRuntimes(inventory, read) : [];
  return services.map((service) => serviceModel(service, pods, runtimes));
}

function readGraphs(inventory: Inventory, read: Reader): Model<InferenceGraph>[] {
  const attempt = read.attempt(() => read.list(InferenceGraph, { namespace: inventory.namespace }));
  // A name that is too long for a label gives a graph no pods, and Istio would refuse it in a selector.
  const graphs = noting(inventory, ["graph"], attempt).filter(
    ({ metadata }) => metadata.name.length <= MAX_LABEL_LENGTH,
  );
  if (graphs.length === 0) return [];
  const pods = readPods(graphPods, ["graph"], inventory, read);
  return graphs.map((object) => {
    const { name } = object.metadata;
    const live = pods.filter(({ labels }) => labels[GRAPH_LABEL] === name);
    const expected = [merged(templateIn({}, object.metadata), { labels: { [GRAPH_LABEL]: name } })];
    return { object, workloads: [{ component: "graph", live, expected }] };
  });
}

function readLlmKind<T>(reads: (kind: typeof LLMInferenceService) => T, read: Reader): Attempt<T> {
  const attempt = read.attempt(() => reads(LLMInferenceService));
  return lacksCrd(attempt.problem) ? read.attempt(() => reads(LLMInferenceServiceV1alpha2)) : attempt;
}

function hasAnyLlm(read: Reader): boolean {
  const { value, problem } = readLlmKind((kind) => read.any(kind), read);
  return !problem && value;
}

function readLlms(inventory: Inventory, read: Reader): Model[] {
  const attempt = readLlmKind((kind) => read.list(kind, { namespace: inventory.namespace }), read);
  const llms = noting(inventory, ["llm"], attempt);
  if (llms.length === 0) return [];
  const pods = readPods(llmPods, ["llm"], inventory, read);
  return llms.map((object) => {
    const { name } = object.metadata;
    const live = pods.filter(({ labels }) => labels[LLM_LABEL] === name);
    const expected = object.templates.map((template) =>
      merged(template, { labels: { ...LLM_PODS, [LLM_LABEL]: name } }),
    );
    return { object, workloads: [{ component: "llm", live, expected }] };
  });
}

export function inventoryOf(namespace: string, read: Reader): Inventory {
  const inventory: Inventory = { namespace, services: [], graphs: [], llms: [], pods: [], unknown: [], problems: [] };
  inventory.services = readServices(inventory, read);
  inventory.graphs = readGraphs(inventory, read);
  inventory.llms = readLlms(inventory, read);
  return inventory;
}

import { configMap, namespace, ours, render, type Input } from "../support/manifests.js";

export const MESHED = { "istio-injection": "enabled" };

export const mtls = (spec: object = {}, name = "models") => ours("InferenceMTLS", name, spec);

export const service = (namespace: string, mode?: string, name = "scorer", status?: object) => ({
  apiVersion: "serving.kserve.io/v1beta1",
  kind: "InferenceService",
  metadata: { namespace, name, annotations: mode ? { "serving.kserve.io/deploymentMode": mode } : {} },
  spec: {},
  status,
});

export const defaultMode = (mode: string) =>
  configMap("kserve", "inferenceservice-config", { deploy: JSON.stringify({ defaultDeploymentMode: mode }) });

export const policy = (namespace: string, name: string, matchLabels?: object) => ({
  apiVersion: "security.istio.io/v1beta1",
  kind: "PeerAuthentication",
  metadata: { namespace, name },
  spec: { selector: matchLabels && { matchLabels }, mtls: { mode: "PERMISSIVE" } },
});

const kserve = (kind: string, namespace: string | undefined, name: string, spec: unknown) => ({
  apiVersion: "serving.kserve.io/v1alpha1",
  kind,
  metadata: { namespace, name },
  spec,
});

export function model(namespace: string, spec: object, annotations: object = {}, name = "scorer") {
  const object = service(namespace, "Standard", name);
  Object.assign(object.metadata.annotations, annotations);
  return { ...object, spec };
}

/** Without a namespace, the cluster's. */
export const runtime = (namespace: string | undefined, spec: object, name = "server") =>
  kserve(namespace ? "ServingRuntime" : "ClusterServingRuntime", namespace, name, spec);

export const graph = (namespace: string, name = "chain", serviceName = "scorer") =>
  kserve("InferenceGraph", namespace, name, { nodes: { root: { routerType: "Sequence", steps: [{ serviceName }] } } });

export const llm = (namespace: string, spec: object = {}) => kserve("LLMInferenceService", namespace, "chat", spec);

/** The model's container, with these ports. */
export const serving = (...ports: (number | object)[]) => ({
  containers: [
    {
      name: "kserve-container",
      image: "none",
      ports: ports.map((port) => (typeof port === "number" ? { containerPort: port } : port)),
    },
  ],
});

export const SIDECAR = { initContainers: [{ name: "istio-proxy", image: "none", restartPolicy: "Always" }] };
export const PREDICTOR = { component: "predictor", "serving.kserve.io/inferenceservice": "scorer" };

export const pod = (namespace: string, spec: object = {}, metadata: object = {}, phase = "Running") => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace, name: "scorer-1", labels: PREDICTOR, ...metadata },
  spec: { ...serving(), ...spec },
  status: { phase },
});

/** Renders in the meshed namespace `ml`, unless the input has one of its own. */
export function renderModels(spec: object, ...input: Input[]) {
  const hasNamespace = input.some((object) => (object as { kind?: string }).kind === "Namespace");
  return render([mtls(spec), hasNamespace ? [] : namespace("ml", MESHED), input], { controllers: "mtls" });
}

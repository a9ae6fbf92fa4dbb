import { configMap, ours } from "../support/manifests.js";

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

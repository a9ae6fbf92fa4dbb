import { ConfigMap, defineMemo, isRecord, own, refTo, type Problem, type Reader } from "../../runtime/index.js";
import type { InferenceMTLS } from "./api.js";
import type { Deployed } from "./kserve.js";
import type { Inventory, Model } from "./models.js";

export type Mode = "Knative" | "Standard" | "ModelMesh";

/** A mode, or what stands in its place and where. */
type ModeReading = { mode: Mode } | { mode?: undefined; unknown: string; isConfigMissing?: boolean };

const ANNOTATION = "serving.kserve.io/deploymentMode";
const SPELLINGS: Record<string, Mode> = {
  Knative: "Knative",
  Serverless: "Knative",
  Standard: "Standard",
  RawDeployment: "Standard",
  ModelMesh: "ModelMesh",
};

const canonicalMode = (spelling: string): Mode | undefined => own(SPELLINGS, spelling);

function interpret(value: unknown, where: string): ModeReading {
  const mode = typeof value === "string" ? canonicalMode(value) : undefined;
  return mode
    ? { mode }
    : { unknown: `${where} gives the unknown deployment mode ${JSON.stringify(value).slice(0, 80)}` };
}

const defaultMode = defineMemo({
  name: "KServe's default mode in",
  compute(read, namespace: string): ModeReading {
    const at = { namespace, name: "inferenceservice-config" };
    const where = `ConfigMap ${namespace}/${at.name}`;
    const config = read.get(ConfigMap, at);
    if (!config && !read.assume(refTo(ConfigMap, at))) {
      return { unknown: `it records no deployment mode, and ${where} does not exist`, isConfigMissing: true };
    }
    let deploy: unknown;
    try {
      deploy = JSON.parse(config?.data?.deploy || "{}");
    } catch {
      return { unknown: `the key deploy of ${where} is not JSON` };
    }
    return interpret((isRecord(deploy) && deploy.defaultDeploymentMode) || "Standard", where);
  },
});

/** From the object's status, else its annotation, else KServe's configuration. */
export function modeOf({ status, metadata }: Deployed, kserveNamespace: string, read: Reader): ModeReading {
  const annotation = metadata.annotations?.[ANNOTATION];
  if (status?.deploymentMode) return interpret(status.deploymentMode, "its status");
  return annotation ? interpret(annotation, "its annotation") : read.memo(defaultMode, kserveNamespace);
}

export interface Census {
  /** The services that count. */
  served: { service: Model; mode: Mode }[];
  skipped: Model[];
  unknown: Problem[];
}

export function censusOf({ spec }: InferenceMTLS, { namespace, services }: Inventory, read: Reader): Census {
  const wanted = spec.deploymentModes.map(canonicalMode);
  const census: Census = { served: [], skipped: [], unknown: [] };
  for (const service of services) {
    const reading = modeOf(service.object, spec.kserveNamespace, read);
    if (!reading.mode) {
      const message = `InferenceService ${namespace}/${service.object.metadata.name}: ${reading.unknown}`;
      const advice = reading.isConfigMissing
        ? "Set spec.kserveNamespace to KServe's"
        : "Use Knative, Standard or ModelMesh";
      const remedy = `${advice}. Existing protection stays meanwhile.`;
      // Standard is KServe's own default, and to protect too much is the lesser evil.
      const mayRun = reading.isConfigMissing === true || service.workloads.some(({ live }) => live.length > 0);
      if (mayRun && wanted.includes("Standard")) census.served.push({ service, mode: "Standard" });
      census.unknown.push({
        severity: "Warning",
        reason: "UnknownMode",
        object: refTo(service.object),
        message,
        remedy,
      });
    } else if (wanted.includes(reading.mode)) census.served.push({ service, mode: reading.mode });
    else census.skipped.push(service);
  }
  return census;
}

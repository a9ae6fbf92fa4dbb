// A custom object without a status may be one that its controller has yet to see, or one that will never have any.
import { defineKind, durationMs, isRecord } from "../../../runtime/index.js";
import type { AnyObject, ApiResource, Health, KubeObject, Reader } from "../../../runtime/index.js";
import { termsOfPlan } from "../rollout/plans.js";

export const AWAITS_STATUS: Health = { is: "progressing", message: "its controller has not written a status yet" };

export const hasStatus = ({ status }: AnyObject): boolean => isRecord(status) && Object.keys(status).length > 0;

interface Version {
  name: string;
  subresources?: { status?: object };
  schema?: { openAPIV3Schema?: { properties?: { status?: object } } };
}

function toStatuslessVersions({ spec }: AnyObject): object {
  const { versions = [] } = spec as { versions?: Version[] };
  const statusless = versions.filter(
    (one) => !one.subresources?.status && !one.schema?.openAPIV3Schema?.properties?.status,
  );
  return { statusless: statusless.map(({ name }) => name) };
}

const Definition = defineKind<KubeObject & { statusless: string[] }>({
  group: "apiextensions.k8s.io",
  version: "v1",
  kind: "CustomResourceDefinition",
  plural: "customresourcedefinitions",
  namespaced: false,
  cache: "named",
  project: toStatuslessVersions,
});

/** Where the hub's CRD cannot be read, or the kind has none, it may have a status. */
export function neverHasStatus({ group, plural, version }: ApiResource, read: Reader): boolean {
  const { value, problem } = read.attempt(() => read.get(Definition, { name: `${plural}.${group}` }));
  return !problem && value?.statusless.includes(version) === true;
}

export interface Wait {
  /** When the object came to be on its cluster. */
  since: string | undefined;
  longestMs: number;
  plan: string | undefined;
}

export function hasWaited({ since = "", longestMs, plan }: Wait, read: Reader): boolean {
  const deadline = plan && read.memo(termsOfPlan, plan)?.spec.progressDeadline;
  // The wait itself must never make a cluster miss its deadline.
  const waitMs = deadline ? Math.min(longestMs, durationMs(deadline) / 2) : longestMs;
  return read.passed(Date.parse(since) + waitMs);
}

import {
  ConfigMap,
  defineKind,
  defineMemo,
  describeRef,
  isRecord,
  mapValues,
  own,
  refTo,
  textAt,
} from "../../runtime/index.js";
import type { AnyObject, Attempt, Problem, Reader } from "../../runtime/index.js";
import { INVENTORY, ManagedCluster } from "./api.js";

const EXPAND = "control.kubestellar.io/expand-templates";
const PROPERTIES_NAMESPACE = "customization-properties";
/** Every `{{` matches, so that one which opens anything but a plain property is noticed. */
const ACTION = /\{\{(?:[ \t\r\n]*\.([\p{L}_][\p{L}\p{Nd}_]*)[ \t\r\n]*\}\})?/gu;

export const PropertyMap = defineKind<ConfigMap>({ ...ConfigMap, cluster: INVENTORY });

interface Fault {
  /** The field, never its text, which may be secret. */
  path: string;
  /** Undefined if the syntax is at fault. */
  missing?: string;
}

/** Expands string values, once: what a property holds is never read as a template. */
function expand(
  manifest: AnyObject,
  propertyOf: (name: string) => string | undefined,
): { expanded: AnyObject; fault?: Fault } {
  let fault: Fault | undefined;
  const visit = (value: unknown, path: string): unknown => {
    if (Array.isArray(value)) return mapValues(value, (item, position) => visit(item, `${path}[${position}]`));
    if (isRecord(value)) return mapValues(value, (item, key) => visit(item, `${path}.${key}`));
    if (typeof value !== "string" || path === ".metadata.name") return value;
    return value.replace(ACTION, (action, name: string | undefined) => {
      const property = name === undefined ? undefined : propertyOf(name);
      if (property === undefined) fault ??= { path: path.slice(1), missing: name };
      return property ?? action;
    });
  };
  const expanded = visit(manifest, "") as AnyObject;
  return { expanded, fault };
}

/** One property at a time, so that a change to a cluster touches only the objects that use what changed. */
const property = defineMemo({
  name: "property of cluster",
  compute(read, cluster: string, name: string): string | undefined {
    const at = { namespace: PROPERTIES_NAMESPACE, name: cluster };
    const map = read.get(PropertyMap, at);
    const { labels, annotations } = read.get(ManagedCluster, { name: cluster })?.metadata ?? {};
    const inherent = new Map(Object.entries({ clusterName: cluster, ...labels, ...annotations }));
    const value = (map && textAt(map, name)) ?? inherent.get(name);
    return value ?? (map ? undefined : read.assume(refTo(PropertyMap, at)));
  },
});

function templateProblem(manifest: AnyObject, cluster: string, { path, missing }: Fault): Problem {
  const object = refTo(manifest);
  const where = `${describeRef(object)}: ${path}`;
  const problem = { severity: "Error", reason: "TemplateError", terminal: true, object } as const;
  if (missing === undefined) {
    const message = `${where} uses template syntax other than {{ .name }}`;
    return { ...problem, message, remedy: `Use that form alone, or remove ${EXPAND}.` };
  }
  const message = `${where} uses the property ${missing}, which cluster ${cluster} lacks`;
  const remedy = `Add it to the ManagedCluster's labels or annotations, or to the ConfigMap ${PROPERTIES_NAMESPACE}/${cluster}.`;
  return { ...problem, message, remedy };
}

export const usesTemplates = ({ metadata }: AnyObject): boolean => metadata.annotations?.[EXPAND] === "true";

/** The properties that a manifest uses, as far as the cluster has them. */
export function propertiesIn(manifest: AnyObject, cluster: string, read: Reader): [name: string, value: string][] {
  const used: [string, string][] = [];
  expand(manifest, (name) => {
    const value = read.memo(property, cluster, name);
    if (value !== undefined) used.push([name, value]);
    return value;
  });
  return used;
}

/** Default for `properties`: those that the cluster has now. */
export function expandedFor(
  manifest: AnyObject,
  cluster: string,
  read: Reader,
  properties?: Record<string, string>,
): Attempt<AnyObject> {
  const valueOf = (name: string): string | undefined =>
    properties ? own(properties, name) : read.memo(property, cluster, name);
  const { value, problem } = read.attempt(() => expand(manifest, valueOf));
  if (problem) return { problem };
  return value.fault ? { problem: templateProblem(manifest, cluster, value.fault) } : { value: value.expanded };
}

export type Labels = Record<string, string>;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface ManagedFieldsEntry {
  apiVersion?: string;
  manager?: string;
  operation?: string;
  subresource?: string;
  time?: string;
  fieldsV1?: Record<string, unknown>;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFieldsEntry[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** An object of any kind, with its other sections open to inspection. */
export type AnyObject = KubeObject & Record<string, unknown>;

export interface ObjectName {
  namespace?: string;
  name: string;
}

/** What it takes to address one type of object on an API server. */
export interface ApiResource {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Versions with the same schema, to use where `version` is not served. */
  readonly fallbackVersions?: readonly string[];
}

export interface DiscoveredResource extends ApiResource {
  readonly shortNames: readonly string[];
}

export interface Discovery {
  /** Every type that can be listed and watched, once, in its preferred version. */
  resources: DiscoveredResource[];
  /** Groups, or single types of them, that exist but cannot be described now. */
  unavailable: { group: string; plural?: string; message: string }[];
}

export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export const apiVersionOf = ({ group, version }: ApiResource): string => (group ? `${group}/${version}` : version);

export const versionOf = (apiVersion: string): string => apiVersion.slice(apiVersion.indexOf("/") + 1);

export const groupOf = (apiVersion: string): string => apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));

/** Whether an object or a reference has this group and kind, in any version. */
export const isOfKind = (
  { apiVersion, kind }: Pick<AnyObject, "apiVersion" | "kind">,
  type: Pick<ApiResource, "group" | "kind">,
): boolean => kind === type.kind && groupOf(apiVersion) === type.group;

/** Without what a kind or a discovered resource has beside, so that it can be stored and compared. */
export function plainType({ group, version, kind, plural, namespaced }: ApiResource): ApiResource {
  return { group, version, kind, plural, namespaced };
}

/** The name that kubectl, RBAC errors and CRDs use: `gateways.networking.istio.io`. */
export const qualifiedPlural = ({ group, plural }: ApiResource): string => (group ? `${plural}.${group}` : plural);

export const nameKey = ({ namespace, name }: ObjectName): string => (namespace ? `${namespace}/${name}` : name);

export function parseNameKey(key: string): ObjectName {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Resource versions are decimal numbers of any length, so `Number` would lose digits. */
export function isNewerVersion(version: string | undefined, than: string | undefined): boolean {
  if (version === undefined || than === undefined) return version !== undefined;
  return version.length === than.length ? version > than : version.length > than.length;
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Orders by code unit, so that output does not depend on the machine's locale. */
export const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

/** A time as Kubernetes writes it: UTC, in whole seconds. */
export const timestamp = (epochMs: number): string => new Date(epochMs).toISOString().replace(/\.\d+Z$/, "Z");

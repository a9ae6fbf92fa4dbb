// Listeners and routes, whichever API they are written in. Every decision about hosts and permission is made on these.
import { nameKey } from "../../../runtime/index.js";
import type { Kind, KubeObject, Labels, Metadata, ObjectName, OwnerName, Reader } from "../../../runtime/index.js";
import { GATEWAY_NAME } from "../gateway-api/kinds.js";
import { wildcardsOver } from "./matching.js";

/** The names in ownership marks. */
export const EXPOSURE = "exposure";
export const WEBHOOKS = "webhooks";
export const WEBHOOK = "webhook";
export const PROFILE_CONTROLLER = "gateway-profile";

/** In milliseconds since the epoch. An object in a preview has no such time, and counts as old. */
export const createdAt = ({ metadata }: { metadata: Seniority }): number =>
  Date.parse(metadata.creationTimestamp ?? "") || 0;

/** A profile's gateway pods. */
export interface Pods {
  namespace: string;
  selector: Labels;
  /** On Gateway API: their Gateway, which is in that namespace. */
  parent?: string;
}

/** A port of some gateway pods. */
export interface Socket extends Pods {
  port: number;
}

export const podsOfGateway = ({ namespace, name }: Required<ObjectName>): Pods => ({
  namespace,
  selector: { [GATEWAY_NAME]: name },
  parent: name,
});

/** The pods that an object applies to. An Istio Gateway selects them in every namespace. */
export interface Reach {
  selector: Labels;
  /** On Gateway API: their Gateway, as `namespace/name`. */
  parent?: string;
  /** It follows from a profile. */
  isOurs: boolean;
}

export const reachOf = ({ namespace, selector, parent }: Pods, isOurs = true): Reach => ({
  selector,
  parent: parent && nameKey({ namespace, name: parent }),
  isOurs,
});

export type Seniority = Pick<Metadata, "namespace" | "name" | "creationTimestamp">;

export const seniorityOf = ({ namespace, name, creationTimestamp }: Metadata): Seniority => ({
  namespace,
  name,
  creationTimestamp,
});

/** One server of an Istio Gateway, or one listener of Gateway API. */
export interface Server {
  port: number;
  portName: string;
  /** In lower case. `namespace` is whose routes may attach, or `*`. */
  hosts: { namespace: string; host: string }[];
  /** `tcp` includes passthrough: the gateway sees no request there, so a policy cannot test hosts or paths. */
  traffic: "http" | "redirect" | "tcp";
  /** Whether TLS ends at the gateway or passes it. Undefined for plain text. */
  tls?: "ends" | "passes";
  bind: string;
  credentialName: string;
}

interface Source {
  /** Unique among the objects of both APIs. For Istio's it is `namespace/name`. */
  key: string;
  object: KubeObject;
  owner?: OwnerName;
}

/** An object with servers: an Istio Gateway, an Ingress, or a ListenerSet or Gateway of Gateway API. */
export interface ListenerGroup extends Source {
  reach: Reach;
  servers: Server[];
  /** For a reservation: the key of the Gateway whose hosts it holds. */
  reserves?: string;
}

export interface Destination {
  service: Required<ObjectName>;
  /** What its connection settings are filed under: a subset, or on Gateway API a Service's port. */
  upstream: string;
  isTcp: boolean;
}

/** A VirtualService, an Ingress, or a route of Gateway API. */
export interface Route extends Source {
  /** In lower case. */
  hosts: string[];
  /** The keys of those that it is bound to. */
  listenerGroups: string[];
  /** On Gateway API, for each of those: the one listener that it names, or an empty text. */
  sections?: string[];
  destinations: Destination[];
  /** Of HTTP, as a policy has them: exact, or a prefix and `*`. They include all that it serves, and perhaps more. */
  paths: string[];
  isVisibleIn(namespace: string): boolean;
}

/** How the objects of one kind read in the model. */
export interface Reading<T> {
  kind: Kind;
  /** What `of` reads besides. */
  alsoReads?: Kind[];
  /** What the `key` of each begins with. */
  prefix: string;
  of(object: KubeObject, read: Reader): Omit<T, keyof Source>;
}

export const hostsIn = ({ servers }: ListenerGroup): string[] =>
  servers.flatMap(({ hosts }) => hosts.map(({ host }) => host));

export const carriesTcp = ({ servers, reserves }: ListenerGroup): boolean =>
  !reserves && servers.some(({ traffic }) => traffic === "tcp");

/** The forms of a host under which a server takes the HTTP routes of a namespace. */
export function httpFormsOf({ traffic, hosts }: Server, host: string, namespace = ""): string[] {
  const forms = traffic === "http" ? [host, ...wildcardsOver(host)] : [];
  return hosts.flatMap((entry) =>
    forms.includes(entry.host) && ["*", namespace].includes(entry.namespace) ? entry.host : [],
  );
}

/** Undefined for an Istio Gateway, which does not say where its pods are. */
export function podsOfListenerGroup({ reach: { parent } }: ListenerGroup): Pods | undefined {
  const [namespace = "", name] = parent?.split("/") ?? [];
  return name === undefined ? undefined : podsOfGateway({ namespace, name });
}

export const EVERY_PATH = "/*";
const MAX_PATHS = 1000;

/** Undefined stands for a match that could be any path. */
export type PathMatch = { path: string; isExact: boolean } | undefined;

export function pathsOf(matches: readonly PathMatch[]): string[] {
  const paths = new Set(
    matches.map((match) => {
      if (!match?.path.startsWith("/")) return EVERY_PATH;
      // A policy reads these as patterns.
      const [plain = ""] = match.path.split(/[*{}]/);
      return match.isExact && plain === match.path ? plain : `${plain}*`;
    }),
  );
  return paths.size > MAX_PATHS || paths.has(EVERY_PATH) ? [EVERY_PATH] : [...paths];
}

export const portUpstream = ({ namespace, name }: Required<ObjectName>, port: unknown): string =>
  `${name}.${namespace}:${String(port)}`;

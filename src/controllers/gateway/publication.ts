// An Exposure and a WebhookIngress each make a Request. Admission gives that a place on the pods, which makes it a
// Publication, and a back end turns a Publication into the objects of one API.
import { nameKey, parseNameKey } from "../../runtime/index.js";
import type { Kind, KubeObject, ObjectName, Output, Problem, Reader } from "../../runtime/index.js";
import type { MeshOptions } from "../istio/flags.js";
import { lacksCrd, type Pods, type Seniority, type Socket } from "./observe/index.js";
import type { ClientAddress, GatewayProfile, Use } from "./profile/api.js";

export type ServicePortRef = Required<ObjectName> & { port: number };

/** All of each host leads to one Service. */
export interface HostRoute {
  name: Required<ObjectName>;
  adopt: boolean;
  /** The key of an Ingress that it is to delete, and whose hosts are therefore free for it. */
  replaces?: string;
  /** Undefined admits everyone. */
  allowFrom?: { sources?: string[]; cidrs?: string[] };
  service: ServicePortRef;
  tls: {
    mode: "Verify" | "None" | "InsecureSkipVerify" | "Mesh";
    serverName: string;
    ca?: { kind: string; name: string; key: string };
  };
  protocol?: "HTTP1" | "HTTP2" | "MatchClient";
  connection: { maxConnections: number; keepalive: { time: string; interval: string }; maxDuration?: string };
  hasDefaultConnection: boolean;
}

/** The way from some paths of a host to one endpoint. */
export interface PathRule {
  name: string;
  /** The public ones. One that ends in a star stands alone, for all that is under it, and `rewrite` then ends so too. */
  paths: string[];
  /** Default: every server of the listener group. */
  ports?: readonly number[];
  /** The path that the backend gets. */
  rewrite: string;
  service: ServicePortRef;
}

export interface Request {
  controller: string;
  /** With a namespace it is a tenant's, and the profile's `allow` binds its namespace and hosts. */
  metadata: Seniority;
  isSuspended?: boolean;
  profile: string;
  use: Use;
  /** In lower case, each once. */
  hosts: string[];
  /** A certificate in its own namespace. Default: the profile's. */
  secretName?: string;
  /** Someone else's Istio Gateway, to route through. */
  via?: Required<ObjectName>;
  /** Undefined for webhooks, whose paths are routed one by one. */
  route?: HostRoute;
}

export interface Publication extends Request {
  socket: Socket;
  clientAddress: ClientAddress;
  /** The Istio Gateway, or the ListenerSet. Someone else's serves the routes only on its `ports`. */
  gateway: Required<ObjectName> & { isOurs: boolean; ports?: number[] };
  /** The copies beside the pods. */
  certificate?: Output;
  ca?: Output;
}

/** Where a webhook's route is served. */
export interface Placement extends Pods {
  profile: string;
  host: string;
  clientAddress: ClientAddress;
  gateway: Required<ObjectName> & { isOurs: boolean };
}

export interface Admission {
  /** Undefined if it is missing, or refuses the request as a whole. */
  profile?: GatewayProfile;
  /** With the hosts that it may serve. Undefined while anything but its certificate is in the way. */
  publication?: Publication;
  /** Why clients could not use its certificate. It is among the problems too. */
  certificateProblem?: Problem;
  problems: Problem[];
}

export type Routed<T extends Request> = T & { route: HostRoute };

export const isRouted = <T extends Request>(request: T): request is Routed<T> => request.route !== undefined;

/** A kind whose objects make requests. */
export interface Publisher<T extends KubeObject = KubeObject> {
  kind: Kind<T>;
  requestOf(parent: T): Request;
  /** The pods on which it has routes now. */
  livePods(publication: Publication, read: Reader): Pods[];
  /** What else stands in its way. Any Error among them refuses it. */
  obstacles(publication: Publication, read: Reader): Problem[];
}

export interface Context {
  read: Reader;
  mesh: MeshOptions;
  /** By controller. They contend for the same hosts and pods. */
  publishers: Record<string, Publisher>;
  /** Back ends ask it for the rules that Exposures share, and it asks them what they can serve. */
  admit: (context: Context, controller: string, key: string) => Admission;
}

/** A memo whose `compute` gets a Context. That is not part of the memo's key, since only its reader varies. */
export function memoInContext<Arguments extends readonly unknown[], T>(
  name: string,
  compute: (context: Context, ...args: Arguments) => T,
): (context: Context, ...args: Arguments) => T {
  return ({ read, mesh, publishers, admit }, ...args) =>
    read.memo(
      { name, compute: (own, ...given: Arguments) => compute({ read: own, mesh, publishers, admit }, ...given) },
      ...args,
    );
}

/** Undefined once its parent is being deleted. */
export function requestNamed(controller: string, key: string, { read, publishers }: Context): Request | undefined {
  const publisher = publishers[controller];
  const parent = publisher && read.get(publisher.kind, parseNameKey(key));
  return parent && !parent.metadata.deletionTimestamp ? publisher.requestOf(parent) : undefined;
}

/**
 * Files a controller's parents under keys, and gives the lookup. Those without a CRD, or whose controller is off, will
 * not be served, and so are not found.
 */
export function indexRequests(
  name: string,
  keysOf: (request: Request) => string[],
): (controller: string, key: string, context: Context) => readonly string[] {
  return (controller, key, { read, publishers }) => {
    const publisher = publishers[controller];
    if (!publisher || !read.isRunning(controller) || lacksCrd(publisher.kind, read)) return [];
    const entries = (parent: KubeObject): [string, string][] =>
      keysOf(publisher.requestOf(parent)).map((one) => [one, nameKey(parent.metadata)]);
    return read.lookup({ name, over: publisher.kind, entries }, key);
  };
}

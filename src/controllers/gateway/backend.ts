// What a back end is: the one place that knows how an API spells a publication.
import { generatedName } from "../../runtime/index.js";
import type {
  Kind,
  KubeObject,
  ObjectName,
  Output,
  OutputOptions,
  Problem,
  Reader,
  Result,
} from "../../runtime/index.js";
import { passthroughOn } from "./access/sharing.js";
import { hostLock } from "./claims.js";
import { WEBHOOKS, type ListenerGroup, type Route, type Socket } from "./observe/index.js";
import type { GatewayProfile, Use } from "./profile/api.js";
import type { Context, PathRule, Placement, Publication, Request, Routed } from "./publication.js";

/** On an Exposure's Gateway and route: the profile under whose permission it was written. */
export const PROFILE_ANNOTATION = "meshwright.dev/gateway-profile";

export const WAITS_FOR_SETTINGS = "The route waits for the gateway pods to have its backend's settings";

/**
 * A Bearer token of under 12 characters gets no further than the gateway. Argo ignores the case of the scheme, and splits
 * the header at any Unicode space. Envoy may match byte by byte, so all that is not visible ASCII counts as space.
 */
export const SHORT_TOKEN = "^[^!-~]*[Bb][Ee][Aa][Rr][Ee][Rr][^!-~]+([!-~][^!-~]*){0,11}$";

/** What a parent has live. Its rules and its copies are not listed: they stay while these need them. */
export interface Served {
  listenerGroups: readonly ListenerGroup[];
  routes: readonly Route[];
}

export const listening = ({ listenerGroups }: Served): ListenerGroup[] =>
  listenerGroups.filter(({ reserves }) => !reserves);

export interface Rendering extends Result {
  /** Undefined while the publication cannot be carried out. */
  route?: Output;
  /** Whether a rule of ours says how the pods talk to the backend. If not, Istio's automatic mutual TLS does. */
  hasRule?: boolean;
  /** What is still to come once the route has replaced the former one. */
  pendingAfter?: string;
}

export interface HostRouting {
  publication: Routed<Publication>;
  /** What is live in this API. */
  served: Served;
  /** The route must never exist without these. */
  filters: Output[];
  /** Whether what is live has lost its permission. A tenant must not keep it by asking for what the server refuses. */
  revokes: boolean;
}

export interface PathRouting {
  /** Of the route, and of any grant that it needs. */
  metadata: Required<ObjectName> & { annotations: Record<string, string> };
  grantName: (service: string) => string;
  at: Placement;
  rules: readonly PathRule[];
  clusterDomain: string;
  options: OutputOptions;
}

export interface Backend {
  /** The kind that has the listeners. */
  gatewayKind: Kind;
  /** Those that must be installed. */
  kindsFor(use: Use): Kind[];
  /** Those that go under the route's name. */
  namedKinds(use: Use): Kind[];
  /** Where the listeners go, and why they cannot. */
  gatewayFor(
    request: Request,
    profile: GatewayProfile,
    read: Reader,
  ): { gateway: Publication["gateway"]; problem?: Problem };
  listeners(publication: Publication, read: Reader): Pick<Result, "objects" | "problems" | "pending">;
  /** The listeners too, and the settings for the backend, one step of a handover at a time. */
  hostRoute(routing: HostRouting, context: Context): Rendering;
  /** The shared rules that live routes use. They follow the others' changes. */
  rulesInUse(request: Request, served: Served, context: Context): Output[];
  /** Why it cannot keep a request under a prefix from leaving it. */
  prefixProblem(context: Context): Problem | undefined;
  pathRoutes(routing: PathRouting): Output[];
  /** Reads back what `pathRoutes` wrote under a name. Undefined for another route. */
  pathRulesIn(route: KubeObject, name: ObjectName): PathRule[] | undefined;
}

export const profileRecord = ({ route, profile }: Publication): Record<string, string> | undefined =>
  route && { [PROFILE_ANNOTATION]: profile };

/** For an object under the route's name. */
export const adoption = ({ route }: Publication): OutputOptions =>
  route ? { adopt: { when: route.adopt, howTo: "set spec.adopt" } } : {};

export function listenerOptions({ hosts, socket: { selector }, certificate }: Publication): OutputOptions {
  const locks = hosts.map((host) => hostLock({ host, selector }));
  return certificate ? { exclusive: locks, needs: [certificate] } : { exclusive: [...locks, passthroughOn(selector)] };
}

/** Editing it in place would carry live routes to pods that have no policy yet, so such a change renames it. */
export function webhookGateway({ metadata, hosts: [host] }: Request, socket: Socket): Publication["gateway"] {
  const { namespace, port, selector } = socket;
  return { namespace, name: generatedName([metadata.name], WEBHOOKS, { host, port, selector }), isOurs: true };
}

/** Of a rule for all that is under a path: that path and the backend's, without the slash and the star. */
export function prefixesIn({ paths: [path = ""], rewrite }: PathRule): { from: string; to: string } | undefined {
  return path.endsWith("/*") ? { from: path.slice(0, -2), to: rewrite.slice(0, -2) } : undefined;
}

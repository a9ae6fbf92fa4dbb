// The back end for Gateway API.
import { generatedName, nameKey, type Problem, type Reader } from "../../../runtime/index.js";
import { isBounded } from "../access/allow-list.js";
import { webhookGateway, type Backend } from "../backend.js";
import { upstreamsUsedBy } from "../handover.js";
import { EXPOSURE, parentOf, podsOfListenerGroup, type Socket } from "../observe/index.js";
import { socketOf, type GatewayProfile } from "../profile/api.js";
import type { Publication, Request } from "../publication.js";
import { canHaveRules, rulesAt } from "../upstream/rules.js";
import { upstreamServiceOf } from "../upstream/settings.js";
import { acceptanceOf } from "./acceptance.js";
import { routesForHosts } from "./host-route.js";
import { HTTPRoute, ListenerSet, ReferenceGrant } from "./kinds.js";
import { listenerSetFor, routeKind } from "./objects.js";
import { httpRoutesForPaths, prefixProblem, rulesInHttpRoute } from "./path-routes.js";

/** It is beside the Gateway, where no tenant writes. A move to another Gateway adds one, and so makes before it breaks. */
function listenerSetName(request: Request, socket: Socket): Publication["gateway"] {
  const { namespace = "", name } = request.metadata;
  if (!request.route) return webhookGateway(request, socket);
  return { namespace: socket.namespace, name: generatedName([namespace, name], EXPOSURE, socket.parent), isOurs: true };
}

/** What it asks for that Gateway API has no field for. On Istio's class, upstream TLS is a rule too. */
function featuresOfIstio({ metadata, route }: Request, profile: GatewayProfile, isIstio: boolean): string[] {
  if (!route) return ["A webhook's allow-list"];
  const { mode } = route.tls;
  // A BackendTLSPolicy would bind everyone's connections to that Service.
  const isOthers = route.service.namespace !== metadata.namespace || nameKey(route.service) === "default/kubernetes";
  return [
    route.allowFrom && "allowFrom",
    isBounded(profile) && "The profile's allow.from",
    mode !== "None" && (mode !== "Verify" || isIstio) && `upstreamTLS.mode ${mode}`,
    mode === "Verify" && !isIstio && isOthers && "upstreamTLS for a Service that others use",
    route.protocol && "upstreamProtocol",
    !route.hasDefaultConnection && "connection",
  ].filter((feature) => typeof feature === "string");
}

function obstacleTo(request: Request, profile: GatewayProfile, read: Reader): Problem | undefined {
  const socket = socketOf(profile);
  const { problem, unbound, isIstio } = parentOf(socket, read);
  if (problem) return problem;
  if (request.via) {
    const message = `Gateway ${nameKey(request.via)} is of Istio's kind, and the profile is on Gateway API`;
    return { severity: "Error", reason: "GatewayMismatch", message, remedy: "Remove spec.gateway." };
  }
  const features = featuresOfIstio(request, profile, isIstio);
  if (!unbound || features.length === 0) return undefined;
  const message = `${features.join(", ")} cannot be enforced on Gateway ${socket.namespace}/${socket.parent}, because ${unbound}`;
  const remedy = isIstio
    ? "Add that label to the pods, and to their Service's selector."
    : "Do without, or use a profile on a Gateway of Istio's class.";
  return { severity: "Error", reason: "NotExpressible", message, remedy };
}

export const gatewayApiBackend: Backend = {
  gatewayKind: ListenerSet,
  kindsFor: (use) => [ListenerSet, HTTPRoute, use === "Webhooks" ? ReferenceGrant : routeKind(use)],
  namedKinds: (use) => [routeKind(use)],
  gatewayFor(request, profile, read) {
    return { gateway: listenerSetName(request, socketOf(profile)), problem: obstacleTo(request, profile, read) };
  },
  listeners(publication, read) {
    const objects = [listenerSetFor(publication, false, read)];
    return { objects, ...acceptanceOf(objects, read) };
  },
  hostRoute: routesForHosts,
  rulesInUse(_, served, context) {
    const upstreams = served.routes.flatMap(upstreamsUsedBy).map((upstream) => upstream.split(/[.:]/));
    const sockets =
      upstreams.length > 0 && canHaveRules(context.read)
        ? served.listenerGroups.flatMap((one) => podsOfListenerGroup(one) ?? [])
        : [];
    const upstreamServices = sockets.flatMap((socket) =>
      upstreams.map(([name = "", namespace]) =>
        upstreamServiceOf({ route: { service: { namespace, name } }, socket }, context),
      ),
    );
    return upstreamServices.flatMap((upstreamService) => rulesAt(context, upstreamService, ""));
  },
  prefixProblem,
  pathRoutes: httpRoutesForPaths,
  pathRulesIn: rulesInHttpRoute,
};

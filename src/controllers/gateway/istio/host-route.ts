// An Exposure in Istio's own kinds, one step of a handover at a time.
import { equal, nameKey, output, refTo, type Reader } from "../../../runtime/index.js";
import { Gateway, VirtualService } from "../../istio/traffic.js";
import { adoption, listening, profileRecord, WAITS_FOR_SETTINGS } from "../backend.js";
import type { HostRouting, Rendering } from "../backend.js";
import { nextStep, type Step } from "../handover.js";
import { destinationsOf, recordsIn, routes, serversOf, textsIn, type Route } from "../observe/index.js";
import { blocks } from "../problems.js";
import type { Context, Publication, Routed } from "../publication.js";
import { DURATION_ANNOTATION } from "../upstream/duration.js";
import { subsetsIn } from "../upstream/inherited.js";
import { rivalryAt, rulesAt, settingsSince, surroundingsOf } from "../upstream/rules.js";
import { inSeconds, upstreamServiceOf, subsetFor, type UpstreamService, type Subset } from "../upstream/settings.js";
import { shardOf } from "../upstream/wishes.js";
import { gatewayAndReservation, regroup } from "./gateway.js";

/** What serves now: ours, or to be adopted. */
interface Current {
  gateway?: Gateway;
  route?: Route;
}

function currentOf({ publication: { route }, served }: HostRouting, read: Reader): Current {
  if (!route.adopt && served.routes.length === 0) return {};
  return {
    gateway: read.get(Gateway, route.name) ?? listening(served)[0]?.object,
    route: routes.get(nameKey(route.name), read) ?? served.routes[0],
  };
}

/** To name a subset would cut an adopted route's connections, and changes nothing while its own rule says the same. */
function needsNoSubset(
  { use, route }: Routed<Publication>,
  live: Route,
  upstreamService: UpstreamService,
  subset: Subset,
  context: Context,
): boolean {
  const destination = { host: upstreamService.host, port: { number: route.service.port } };
  if (use !== "Passthrough" || !equal(destinationsOf(live.object, "tls"), [destination])) return false;
  const { connectionPool, tls, portLevelSettings } =
    surroundingsOf(context, upstreamService).selected?.trafficPolicy ?? {};
  return (
    equal(connectionPool?.tcp ?? {}, subset.trafficPolicy?.connectionPool?.tcp) &&
    (tls?.mode ?? "DISABLE") === subset.trafficPolicy?.tls?.mode &&
    !portLevelSettings
  );
}

function changesMode(
  { use, hosts, route: { name } }: Routed<Publication>,
  { gateway, route }: Current,
  read: Reader,
): boolean {
  const mode = use === "Terminate" ? "ends" : "passes";
  const isEditedInPlace = gateway?.metadata.name === name.name && read.ownerOf(Gateway, gateway) !== undefined;
  const hasOtherMode = isEditedInPlace && serversOf(gateway).every(({ tls }) => tls !== mode);
  // Rules for the former mode would go on serving a host that is dropped.
  return hasOtherMode && !!route?.hosts.every((host) => hosts.includes(host));
}

function routeContent(
  { use, socket, hosts, route: { service, connection } }: Routed<Publication>,
  live: Route | undefined,
  destination: { host: string; subset?: string },
  step: Step,
): { blocks: VirtualService["spec"]; annotations: Record<string, string> } {
  const route = [{ destination: { ...destination, port: { number: service.port } } }];
  const duration = connection.maxDuration && inSeconds(connection.maxDuration);
  const object: VirtualService | undefined = live?.object;
  const former = step.keepsFormerMode && live?.hosts.every((host) => hosts.includes(host)) ? object?.spec : undefined;
  // While its passthrough rules last, so does what they ask for, or the neighbours' limit would come and go.
  const asked = use === "Terminate" ? former?.tls && object?.metadata.annotations?.[DURATION_ANNOTATION] : duration;
  const annotations = { ...step.annotations, ...(asked && { [DURATION_ANNOTATION]: asked }) };
  if (use === "Terminate")
    return {
      annotations,
      blocks: { http: [{ match: [{ uri: { prefix: "/" } }], route, timeout: duration }], tls: former?.tls },
    };

  const liveMatches = recordsIn(object?.spec?.tls).flatMap(({ match }) => recordsIn(match));
  const { kept, added } = regroup(liveMatches, ({ sniHosts }) => textsIn(sniHosts), hosts);
  const groups = [...kept.map(([, held]) => held), ...added.map((host) => [host])];
  const match = groups.map((sniHosts) => ({ port: socket.port, sniHosts }));
  return { annotations, blocks: { tls: [{ match, route }], http: former?.http } };
}

export function virtualServiceForHosts(routing: HostRouting, context: Context): Rendering {
  const { publication, served, filters, revokes } = routing;
  const { read } = context;
  const {
    hosts,
    socket,
    certificate,
    ca,
    route: { name },
  } = publication;
  const upstreamService = upstreamServiceOf(publication, context);
  const rivalry = rivalryAt(upstreamService, context);
  if (rivalry.problems.some(blocks) && served.routes.length === 0)
    return { reason: "its rule would be hidden", problems: rivalry.problems };

  const subset = subsetFor(publication, upstreamService);
  const rules = rulesAt(context, upstreamService, shardOf(publication));
  const rule = rules.at(-1);
  const copies = ca ? [ca] : [];
  const waiting = { objects: [...copies, ...rules], problems: rivalry.problems, pending: WAITS_FOR_SETTINGS };
  if (!rule || !subsetsIn(rule.object).some((other) => equal(other, subset))) return waiting;
  const current = currentOf(routing, read);
  const from = current.route;
  const isBare = !!from && needsNoSubset(publication, from, upstreamService, subset, context);
  const move = from && !isBare && !revokes && { from, upstream: subset.name, since: settingsSince(rule, subset, read) };
  const step = move ? nextStep({ ...move, changesMode: changesMode(publication, current, read) }, context) : {};
  if (step.waits) return waiting;

  const content = routeContent(
    publication,
    from,
    { host: upstreamService.host, subset: isBare ? undefined : subset.name },
    step,
  );
  const metadata = { ...name, annotations: { ...profileRecord(publication), ...content.annotations } };
  // Istio skips the new Gateway until those under a former name have gone. Each is named with its namespace, since
  // Istio reads a bare name that holds a dot as name.namespace.
  const gateways = [...new Set([nameKey(name), ...(revokes ? [] : listening(served).map(({ key }) => key))])];
  const route = output(
    VirtualService,
    { metadata, spec: { hosts, gateways, exportTo: [socket.namespace], ...content.blocks } },
    { ...adoption(publication), revokes, needs: [refTo(Gateway, name), ...rivalry.needs(rule), ...filters, ...copies] },
  );
  // A Gateway that changed mode before its route could follow would cut the service.
  const front = gatewayAndReservation(publication, current.gateway, { revokes, after: [rule] }, read);
  return {
    route,
    hasRule: true,
    objects: [
      ...waiting.objects,
      ...(certificate ? [certificate] : []),
      ...(step.holdsGateway ? [] : front.objects),
      route,
    ],
    pending: step.holdsGateway ? "The Gateway waits for the pods to have a route for the new mode" : undefined,
    problems: [...rivalry.problems, ...front.problems],
  };
}

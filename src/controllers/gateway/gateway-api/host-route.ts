// An Exposure in Gateway API's kinds, one step of a handover at a time.
import { durationMs, equal, generatedName, output } from "../../../runtime/index.js";
import { adoption, profileRecord, WAITS_FOR_SETTINGS, type HostRouting, type Rendering } from "../backend.js";
import { isPushed, nextStep, type Step } from "../handover.js";
import { parentOf, portUpstream, written, type Route } from "../observe/index.js";
import { blocks } from "../problems.js";
import type { Context, Publication, Routed } from "../publication.js";
import { DURATION_ANNOTATION } from "../upstream/duration.js";
import { fingerprintOf, portWishOf, UPSTREAM_ANNOTATION, upstreamConflict, winnersAt } from "../upstream/ports.js";
import { inSeconds, upstreamServiceOf } from "../upstream/settings.js";
import { acceptanceOf } from "./acceptance.js";
import type { ApiObject } from "./kinds.js";
import { backendRefsTo, grantsFor, listenerSetFor, parentRefsTo, routeKind } from "./objects.js";
import { asPolicy, asRule } from "./upstream.js";

const HOSTS_PER_ROUTE = 16;

const routeNamed = (name: string, { publication, served }: HostRouting): Route | undefined =>
  served.routes.find(({ object }) => object.kind === routeKind(publication.use).kind && object.metadata.name === name);

/** Unlike a missing subset, missing settings do not fail a request: it would go in plain text. So a first route waits too. */
function stepFor(routing: HostRouting, since: number, context: Context): Step {
  const { service, name } = routing.publication.route;
  if (context.mesh.drainMs === 0 && routing.revokes) return {};
  const from = routeNamed(name.name, routing);
  if (!from) return { waits: !isPushed(since, context) };
  return nextStep({ from, upstream: portUpstream(service, service.port), since, changesMode: false }, context);
}

/** Gateway API has no fractions, and at most five digits for each unit. */
function asTimeout(duration: string): string {
  const ms = Math.round(durationMs(duration));
  return `${Math.min(Math.floor(ms / 3_600_000), 99_999)}h${Math.floor((ms % 3_600_000) / 1000)}s${ms % 1000}ms`;
}

/** A host stays in the route that has it, so that adding one moves no other. */
function hostsByRoute(routing: HostRouting): [string, string[]][] {
  const { name } = routing.publication.route.name;
  const names = [name, ...[2, 3, 4].map((part) => generatedName([name, String(part)]))];
  const unplaced = new Set(routing.publication.hosts);
  const inRoute = (one: string): string[] =>
    routeNamed(one, routing)?.hosts.filter((host) => unplaced.delete(host)) ?? [];
  const groups = new Map(names.map((one) => [one, inRoute(one).slice(0, HOSTS_PER_ROUTE)]));
  for (const host of unplaced) [...groups.values()].find(({ length }) => length < HOSTS_PER_ROUTE)?.push(host);
  return [...groups].filter(([, held]) => held.length > 0);
}

function ruleOf({ use, route: { service, connection } }: Routed<Publication>, isIstio: boolean): object {
  const backendRefs = backendRefsTo(service);
  if (use === "Passthrough") return { backendRefs };
  // Istio sets no limit of its own. Envoy Gateway ends a request after 15 s, unless the limit is said to be none.
  const unlimited = isIstio ? undefined : "0s";
  const request = connection.maxDuration ? asTimeout(connection.maxDuration) : unlimited;
  return { matches: [{ path: { type: "PathPrefix", value: "/" } }], timeouts: request && { request }, backendRefs };
}

export function routesForHosts(routing: HostRouting, context: Context): Rendering {
  const { publication, filters, revokes } = routing;
  const { read } = context;
  const { use, socket, gateway, certificate, ca } = publication;
  const copies = ca ? [ca] : [];
  if (ca && !written(ca, read)) return { objects: copies, pending: WAITS_FOR_SETTINGS };
  const wish = portWishOf(publication, context);
  const winner = winnersAt(context, upstreamServiceOf(publication, context), wish.scope).find(
    ({ port }) => port === wish.port,
  );
  if (!winner) return { objects: copies, pending: WAITS_FOR_SETTINGS };
  if (!equal(winner.policy, wish.policy))
    return { objects: copies, reason: "its port has other settings", problems: [upstreamConflict(winner)] };

  const { isIstio, notProgrammed } = parentOf(socket, read);
  const { problems, ...upstream } = isIstio ? asRule(publication, wish, context) : asPolicy(publication, read);
  if (problems.some(blocks)) return { objects: copies, reason: "its backend's settings cannot be applied", problems };
  const step = stepFor(routing, upstream.since, context);
  if (step.waits) return { objects: [...copies, ...upstream.objects], problems, pending: WAITS_FOR_SETTINGS };

  const {
    name: { namespace },
    service,
    connection,
  } = publication.route;
  const kind = routeKind(use);
  const listenerGroup = listenerSetFor(publication, revokes, read);
  const grantName = generatedName([namespace, publication.metadata.name], kind.kind, service.name);
  const grants = grantsFor(grantName, { kind, namespace }, service);
  const annotations: Record<string, string> = { ...profileRecord(publication), ...step.annotations };
  annotations[UPSTREAM_ANNOTATION] = fingerprintOf(wish);
  if (connection.maxDuration && use === "Passthrough")
    annotations[DURATION_ANNOTATION] = inSeconds(connection.maxDuration);
  const options = {
    ...adoption(publication),
    revokes,
    needs: [listenerGroup, ...upstream.needs, ...copies, ...filters, ...grants],
  };
  const routed = hostsByRoute(routing).map(([name, hostnames]) => {
    const spec = { parentRefs: parentRefsTo(gateway), hostnames, rules: [ruleOf(publication, isIstio)] };
    return output<ApiObject>(kind, { metadata: { namespace, name, annotations }, spec }, options);
  });
  const objects = [
    ...copies,
    ...upstream.objects,
    ...(certificate ? [certificate] : []),
    listenerGroup,
    ...grants,
    ...routed,
  ];
  const acceptance = acceptanceOf(objects, read);
  return {
    route: routed.at(-1),
    hasRule: isIstio && upstream.needs.length > 0,
    objects,
    pending: acceptance.pending,
    pendingAfter: upstream.keepsTls ? "The port keeps its TLS until no former route can use it" : undefined,
    problems: [...problems, ...acceptance.problems, ...(notProgrammed ? [notProgrammed] : [])],
  };
}

// What other people's routes serve on a webhook's host.
import { defineMemo, type Problem, type Reader } from "../../runtime/index.js";
import {
  listenerGroupKey,
  listenerGroups,
  httpFormsOf,
  NAME_LABEL,
  NAMESPACE_LABEL,
  routes,
  sharesPods,
  titleOf,
  wildcardsOver,
} from "../gateway/index.js";
import type { Placement, Route } from "../gateway/index.js";
import { ingressOf } from "./placement.js";

export interface Neighbour {
  route: string;
  /** As a policy has them: exact, or a prefix and `*`. They include all that the route serves, and perhaps more. */
  paths: string[];
  /** For a route of argoslower's: its EventSource's prefix. */
  formerlyFor?: string;
}

export interface Neighbourhood {
  neighbours: Neighbour[];
  /** A route that serves the host through a wildcard. Envoy would stop using it for the host once one names the host. */
  shadowed?: string;
}

/**
 * The WebhookIngresses with routes for a host, and "" for routes that are not theirs. Routes are looked up in two steps,
 * so that a WebhookIngress is not derived again when one of its own changes.
 */
const publishersOf = routes.index({
  name: "publishers of host",
  distinct: true,
  entries: (route) => route.hosts.map((host) => [host, ingressOf(route)] as const),
});

const routesOfPublisher = routes.index({
  name: "routes of publisher for host",
  entries: (route) => [...new Set(route.hosts)].map((host) => [`${ingressOf(route)} ${host}`, route.key] as const),
});

/** The forms of the host under which a listener group on these pods takes a route's HTTP. */
function formsAdmitting(key: string, at: Placement, { object }: Route, read: Reader): string[] {
  const listenerGroup = listenerGroups.get(key, read);
  if (!listenerGroup || !sharesPods(at, listenerGroup.reach, read)) return [];
  return listenerGroup.servers.flatMap((server) => httpFormsOf(server, at.host, object.metadata.namespace));
}

const neighbourhood = defineMemo({
  name: "others' routes beside WebhookIngress",
  compute(read, ingress: string, at: Placement): Neighbourhood {
    const ours = listenerGroupKey(at, at.gateway);
    const routesFor = (form: string): Route[] =>
      [...new Set(publishersOf(form, read))]
        .flatMap((publisher) => (publisher === ingress ? [] : routesOfPublisher(`${publisher} ${form}`, read)))
        .flatMap((key) => routes.get(key, read) ?? [])
        .filter((route) => route.isVisibleIn(at.namespace) && route.paths.length > 0);
    const formsOn = (key: string, route: Route): string[] => formsAdmitting(key, at, route, read);

    // A policy holds for every listener group of its pods.
    const named = routesFor(at.host).filter((route) =>
      route.listenerGroups.some((key) => formsOn(key, route).length > 0),
    );
    const wild = wildcardsOver(at.host)
      .flatMap(routesFor)
      .filter((route) => route.listenerGroups.includes(ours) && formsOn(ours, route).length > 0);
    // Where the server itself names the host, Istio puts wildcard routes beside ours.
    const beside = wild.filter((route) => formsOn(ours, route).includes(at.host));
    const isHostNamed = beside.length > 0 || named.some((route) => route.listenerGroups.includes(ours));
    const [shadowed] = isHostNamed ? [] : wild;
    const neighbours = [...new Map([...named, ...beside].map((route) => [route.key, route])).values()].map(
      (route): Neighbour => {
        const { [NAME_LABEL]: name, [NAMESPACE_LABEL]: namespace } = route.object.metadata.labels ?? {};
        return { route: titleOf(route), paths: route.paths, formerlyFor: name && namespace && `/${namespace}/${name}` };
      },
    );
    return { neighbours, shadowed: shadowed && titleOf(shadowed) };
  },
});

export const neighbourhoodOf = (ingress: string, at: Placement, read: Reader): Neighbourhood =>
  read.memo(neighbourhood, ingress, at);

/** Whether a path, as a policy has it, matches anything under an EventSource's prefix. */
export const reachesInto = (path: string, prefix: string): boolean =>
  path.startsWith(`${prefix}/`) || (path.endsWith("*") && `${prefix}/`.startsWith(path.slice(0, -1)));

/** Whose traffic a webhook under this prefix would take or lock out. */
export function pathConflict({ neighbours }: Neighbourhood, prefix: string): Problem | undefined {
  const rival = neighbours.find(
    ({ paths, formerlyFor }) => formerlyFor !== prefix && paths.some((path) => reachesInto(path, prefix)),
  );
  if (!rival) return undefined;
  const message = `${rival.route} serves paths under ${prefix}/ on this host, which a webhook takes or closes`;
  return {
    severity: "Error",
    reason: "PathConflict",
    message,
    remedy: "Narrow that route, or give the webhooks a host of their own.",
  };
}

export function wildcardConflict({ shadowed }: Neighbourhood, host: string): Problem | undefined {
  if (!shadowed) return undefined;
  const message = `${shadowed} serves ${host} through a wildcard, and Envoy ignores it there beside a route that names the host`;
  return { severity: "Error", reason: "HostConflict", message, remedy: "Choose a host that it does not cover." };
}

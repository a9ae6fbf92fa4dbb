// What other people's routes serve on a webhook's host.
import { defineIndex, defineMemo, nameKey, parseNameKey, type Problem, type Reader } from "../../runtime/index.js";
import { WEBHOOKS } from "../gateway/hosts.js";
import {
  gatewaysOf,
  isExportedTo,
  mayOverlap,
  routedHostsOf,
  selectorOf,
  serversOf,
  wildcardsOver,
} from "../gateway/servers.js";
import { asFields, asText, fieldsIn } from "../gateway/unchecked.js";
import { Gateway, VirtualService } from "../istio/traffic.js";
import type { Placement } from "./placement.js";
import { NAME_LABEL } from "./service.js";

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

export const EVERY_PATH = "/*";
const MAX_PATHS = 1000;

function pathOf(match: Record<string, unknown>): string {
  const { exact, prefix } = asFields(match.uri);
  const path = asText(exact ?? prefix);
  if (match.ignoreUriCase || !path.startsWith("/")) return EVERY_PATH;
  // A policy reads these as patterns.
  const [plain = ""] = path.split(/[*{}]/);
  return exact !== undefined && plain === path ? path : `${plain}*`;
}

function pathsOf({ spec }: VirtualService): string[] {
  const paths = new Set(
    fieldsIn(spec?.http).flatMap(({ match }) =>
      fieldsIn(match).length > 0 ? fieldsIn(match).map(pathOf) : EVERY_PATH,
    ),
  );
  return paths.size > MAX_PATHS || paths.has(EVERY_PATH) ? [EVERY_PATH] : [...paths];
}

const publisherOf = (route: VirtualService, read: Reader): string => {
  const owner = read.ownerOf(VirtualService, route);
  return owner?.controller === WEBHOOKS ? owner.name : "";
};

/** With the next, lets a WebhookIngress pass over its own routes without hearing of each. Others are under "". */
const publishers = defineIndex({
  name: "publishers of host",
  over: VirtualService,
  distinct: true,
  entries(route, read) {
    const publisher = publisherOf(route, read);
    return routedHostsOf(route).map((host) => [host, publisher] as const);
  },
});

const routesOfPublisher = defineIndex({
  name: "routes of publisher for host",
  over: VirtualService,
  entries(route, read) {
    const [publisher, name] = [publisherOf(route, read), nameKey(route.metadata)];
    return [...new Set(routedHostsOf(route))].map((host) => [`${publisher} ${host}`, name] as const);
  },
});

/** The forms of the host under which a Gateway on these pods takes HTTP routes from a namespace. */
function formsAdmitting(key: string, { host, selector }: Placement, namespace: string, read: Reader): string[] {
  const gateway = read.get(Gateway, parseNameKey(key));
  if (!gateway || !mayOverlap(selectorOf(gateway), selector)) return [];
  const forms = [host, ...wildcardsOver(host)];
  return serversOf(gateway)
    .flatMap(({ traffic, hosts }) => (traffic === "http" ? hosts : []))
    .filter((entry) => forms.includes(entry.host) && ["*", namespace].includes(entry.namespace))
    .map((entry) => entry.host);
}

const neighbourhood = defineMemo({
  name: "others' routes beside WebhookIngress",
  compute(read, ingress: string, placementJson: string): Neighbourhood {
    const at = JSON.parse(placementJson) as Placement;
    const ours = nameKey(at.gateway);
    const routesFor = (form: string): VirtualService[] =>
      read
        .lookup(publishers, form)
        .flatMap((publisher) => (publisher === ingress ? [] : read.lookup(routesOfPublisher, `${publisher} ${form}`)))
        .flatMap((key) => read.get(VirtualService, parseNameKey(key)) ?? [])
        .filter((route) => isExportedTo(route, at.namespace) && fieldsIn(route.spec?.http).length > 0);
    const formsOn = (key: string, { metadata }: VirtualService): string[] =>
      formsAdmitting(key, at, metadata.namespace ?? "", read);

    // A policy holds for every Gateway of its pods.
    const named = routesFor(at.host).filter((route) => gatewaysOf(route).some((key) => formsOn(key, route).length > 0));
    const wild = wildcardsOver(at.host)
      .flatMap(routesFor)
      .filter((route) => gatewaysOf(route).includes(ours) && formsOn(ours, route).length > 0);
    // Where the server itself names the host, Istio puts wildcard routes beside ours.
    const beside = wild.filter((route) => formsOn(ours, route).includes(at.host));
    const isHostNamed = beside.length > 0 || named.some((route) => gatewaysOf(route).includes(ours));
    const [shadowed] = isHostNamed ? [] : wild;
    const neighbours = [...new Set([...named, ...beside])].map((route): Neighbour => {
      const { [NAME_LABEL]: name, "eventsource-namespace": namespace } = route.metadata.labels ?? {};
      return {
        route: nameKey(route.metadata),
        paths: pathsOf(route),
        formerlyFor: name && namespace && `/${namespace}/${name}`,
      };
    });
    return { neighbours, shadowed: shadowed && nameKey(shadowed.metadata) };
  },
});

export const neighbourhoodOf = (ingress: string, at: Placement, read: Reader): Neighbourhood =>
  read.memo(neighbourhood, ingress, JSON.stringify(at));

/** Whether a path, as a policy has it, matches anything under an EventSource's prefix. */
export const reachesInto = (path: string, prefix: string): boolean =>
  path.startsWith(`${prefix}/`) || (path.endsWith("*") && `${prefix}/`.startsWith(path.slice(0, -1)));

/** Whose traffic a webhook under this prefix would take or lock out. */
export function pathConflict({ neighbours }: Neighbourhood, prefix: string): Problem | undefined {
  const rival = neighbours.find(
    ({ paths, formerlyFor }) => formerlyFor !== prefix && paths.some((path) => reachesInto(path, prefix)),
  );
  if (!rival) return undefined;
  const message = `VirtualService ${rival.route} serves paths under ${prefix}/ on this host, which a webhook takes or closes`;
  return {
    severity: "Error",
    reason: "PathConflict",
    message,
    remedy: "Narrow that route, or give the webhooks a host of their own.",
  };
}

export function wildcardConflict({ shadowed }: Neighbourhood, host: string): Problem | undefined {
  if (!shadowed) return undefined;
  const message = `VirtualService ${shadowed} serves ${host} through a wildcard, and Envoy ignores it there beside a route that names the host`;
  return { severity: "Error", reason: "HostConflict", message, remedy: "Choose a host that it does not cover." };
}

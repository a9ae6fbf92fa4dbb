// Istio's Gateways and VirtualServices, in the model's terms.
import { defineIndex, nameKey, type Labels } from "../../../runtime/index.js";
import { Gateway, VirtualService } from "../../istio/traffic.js";
import {
  pathsOf,
  type Destination,
  type ListenerGroup,
  type PathMatch,
  type Reading,
  type Route,
  type Server,
} from "./model.js";
import { asFields, asLabels, asText, recordsIn, textsIn, type Fields } from "../../unchecked.js";

const HTTP_PROTOCOLS = ["HTTP", "HTTP2", "GRPC", "GRPC-WEB", "HTTPS"];

export function serversOf({ metadata, spec }: Gateway): Server[] {
  return recordsIn(spec?.servers).map((server) => {
    const port = asFields(server.port);
    const tls = asFields(server.tls);
    const protocol = asText(port.protocol).toUpperCase();
    const isTls = protocol === "HTTPS" || protocol === "TLS";
    // PASSTHROUGH is the zero value, so Go clients store it as `tls: {}`.
    const passesThrough = isTls && (asText(tls.mode) || "PASSTHROUGH").endsWith("PASSTHROUGH");
    const redirects = protocol !== "HTTPS" && tls.httpsRedirect === true;
    const hosts = textsIn(server.hosts).map((entry) => {
      const slash = entry.indexOf("/");
      const prefix = slash < 0 ? "*" : entry.slice(0, slash);
      return {
        namespace: prefix === "." ? (metadata.namespace ?? "") : prefix,
        host: entry.slice(slash + 1).toLowerCase(),
      };
    });
    const httpTraffic = redirects ? "redirect" : "http";
    const traffic = passesThrough || !HTTP_PROTOCOLS.includes(protocol) ? "tcp" : httpTraffic;
    const tlsHandling = passesThrough ? "passes" : "ends";
    const number = typeof port.number === "number" ? port.number : 0;
    return {
      port: number,
      portName: asText(port.name),
      hosts,
      traffic,
      tls: isTls ? tlsHandling : undefined,
      bind: asText(server.bind),
      credentialName: asText(tls.credentialName),
    };
  });
}

export const selectorOf = ({ spec }: Gateway): Labels => asLabels(spec?.selector);

export const routedHostsOf = ({ spec }: VirtualService): string[] =>
  textsIn(spec?.hosts).map((host) => host.toLowerCase());

/** Istio reads a name without a slash as `name`, or as `name.namespace` and whatever follows. */
function gatewayKey(reference: string, ownNamespace: string): string {
  if (reference.includes("/")) return reference.replace(/^\.\//, `${ownNamespace}/`);
  const [name, namespace = ownNamespace] = reference.split(".");
  return `${namespace}/${name}`;
}

/** The Gateways that a VirtualService is bound to, as `namespace/name`. */
const gatewaysOf = ({ metadata, spec }: VirtualService): string[] =>
  textsIn(spec?.gateways)
    .filter((name) => name !== "mesh")
    .map((name) => gatewayKey(name, metadata.namespace ?? ""));

/** Whether pods in a namespace can see an Istio object, going by its own `exportTo`. */
export function isExportedTo(
  { metadata, spec }: { metadata: { namespace?: string }; spec?: { exportTo?: unknown } },
  namespace: string,
): boolean {
  const audience = textsIn(spec?.exportTo).map((entry) => (entry === "." ? metadata.namespace : entry));
  return audience.length === 0 || audience.includes("*") || audience.includes(namespace);
}

export const destinationsOf = ({ spec }: VirtualService, block: "http" | "tls" | "tcp"): Fields[] =>
  recordsIn(spec?.[block])
    .flatMap(({ route }) => recordsIn(route))
    .map(({ destination }) => asFields(destination));

/** Within one second, Istio orders Gateways by name, and the first to route a host has it. */
export const RESERVATION_PREFIX = "zz-reserved";
export const RESERVES_HOSTS_OF = "meshwright.dev/reserves-hosts-of";

export const istioGateways: Reading<ListenerGroup> = {
  kind: Gateway,
  prefix: "",
  of(gateway: Gateway, read) {
    const { name, annotations } = gateway.metadata;
    const isOurs = read.ownerOf(Gateway, gateway) !== undefined;
    const reserves = isOurs && name.startsWith(RESERVATION_PREFIX) ? annotations?.[RESERVES_HOSTS_OF] : undefined;
    return { reach: { selector: selectorOf(gateway), isOurs }, servers: serversOf(gateway), reserves };
  },
};

function pathIn({ uri, ignoreUriCase }: Fields): PathMatch {
  const { exact, prefix } = asFields(uri);
  return ignoreUriCase ? undefined : { path: asText(exact ?? prefix), isExact: exact !== undefined };
}

export const virtualServices: Reading<Route> = {
  kind: VirtualService,
  prefix: "",
  of(route: VirtualService, read) {
    const destinations = (["http", "tls", "tcp"] as const).flatMap((block) =>
      destinationsOf(route, block).map(({ host, subset }): Destination => {
        const [name = "", namespace = route.metadata.namespace ?? ""] = asText(host).split(".");
        return { service: { namespace, name }, upstream: asText(subset), isTcp: block !== "http" };
      }),
    );
    // A rule of ours that answers by itself lies within one that routes.
    const isOurs = read.ownerOf(VirtualService, route) !== undefined;
    const rules = recordsIn(route.spec?.http).filter(({ directResponse }) => !(isOurs && directResponse));
    const matches = rules.flatMap(({ match }) =>
      recordsIn(match).length > 0 ? recordsIn(match).map(pathIn) : undefined,
    );
    return {
      hosts: routedHostsOf(route),
      listenerGroups: gatewaysOf(route),
      destinations,
      paths: pathsOf(matches),
      isVisibleIn: (namespace) => isExportedTo(route, namespace),
    };
  },
};

export const routesBoundToReservation = defineIndex({
  name: "routes bound to a reservation",
  over: VirtualService,
  distinct: true,
  entries: (route) =>
    gatewaysOf(route).flatMap((key) =>
      key.includes(`/${RESERVATION_PREFIX}`) ? [[key, nameKey(route.metadata)] as const] : [],
    ),
});

// Who listens for which host. Anyone may write these objects, so each is filed in time and space that follow its size,
// never a product of its lists.
import { defineIndex, defineMemo, nameKey, parseNameKey } from "../../runtime/index.js";
import type { Labels, Metadata, OwnerName, Reader } from "../../runtime/index.js";
import { Gateway, VirtualService } from "../istio/traffic.js";
import { Backend, tcpPortsOf } from "./backend.js";
import { isReservation } from "./reservation.js";
import { gatewaysOf, mayOverlap, routedHostsOf, selectorOf, serversOf, type Server } from "./servers.js";
import { asLabels } from "./unchecked.js";

/** A port of some gateway pods. */
export interface Socket {
  namespace: string;
  selector: Labels;
  port: number;
}

export type Seniority = Pick<Metadata, "namespace" | "name" | "creationTimestamp">;

export const seniorityOf = ({ namespace, name, creationTimestamp }: Metadata): Seniority => ({
  namespace,
  name,
  creationTimestamp,
});

/** A live Gateway that lists a host. */
export interface Holder {
  metadata: Seniority;
  selector: Labels;
  owner?: OwnerName;
}

/** One server's entry for one host. */
export interface Listing extends Pick<Server, "port" | "tls" | "bind"> {
  gateway: string;
  /** Whose routes may attach, or `*`. */
  routesFrom: string;
  isReservation: boolean;
}

export const listingsByHost = defineIndex({
  name: "Gateways by host",
  over: Gateway,
  entries(object, read) {
    const common = { gateway: nameKey(object.metadata), isReservation: isReservation(object, read) };
    return serversOf(object).flatMap(({ port, tls, bind, hosts }) =>
      hosts.map(({ host, namespace }): [string, Listing] => [
        host,
        { ...common, port, tls, bind, routesFrom: namespace },
      ]),
    );
  },
});

const holderNamed = defineMemo({
  name: "holder of Gateway",
  compute(read, key: string): Holder | undefined {
    const gateway = read.get(Gateway, parseNameKey(key));
    const owner = gateway && read.ownerOf(Gateway, gateway);
    return gateway && { metadata: seniorityOf(gateway.metadata), selector: selectorOf(gateway), owner };
  },
});

const routesByHost = defineIndex({
  name: "VirtualServices by host",
  over: VirtualService,
  entries(route) {
    const name = nameKey(route.metadata);
    return [...new Set(routedHostsOf(route))].map((host) => [host, name] as const);
  },
});

const bindings = defineIndex({
  name: "VirtualService bound to Gateway",
  over: VirtualService,
  entries: (route) => gatewaysOf(route).map((gateway) => [`${nameKey(route.metadata)} ${gateway}`, true] as const),
});

/** A memo, so that one more route for a host does not concern those who ask about it. */
export const isRoutedThrough = defineMemo({
  name: "a route leads through Gateway",
  compute: (read, gateway: string, host: string): boolean =>
    read.lookup(routesByHost, host).some((route) => read.lookup(bindings, `${route} ${gateway}`).length > 0),
});

/** Istio turns a server's port into its Service's target port, so 443 and 8443 are often one socket. */
export function isSameSocket({ namespace, selector, port }: Socket, other: number, read: Reader): boolean {
  if (port === other) return true;
  const ports = read
    .list(Backend, { namespace })
    .filter(({ spec }) => spec?.selector && mayOverlap(asLabels(spec.selector), selector))
    .flatMap(tcpPortsOf);
  const targetsOf = (number: number): unknown[] => {
    const targets = ports.filter((entry) => entry.port === number).map(({ targetPort }) => targetPort || number);
    return targets.length > 0 ? targets : [number];
  };
  // Pods are not watched, so a named target may be any port that is not the Service's own.
  const mayBe = (target: unknown, number: number): boolean =>
    targetsOf(number).includes(target) || (typeof target === "string" && !ports.some((entry) => entry.port === number));
  return (
    targetsOf(port).some((target) => mayBe(target, other)) || targetsOf(other).some((target) => mayBe(target, port))
  );
}

/** The entries for a host, as it is spelt, that may be on this socket. */
export const listingsOn = (socket: Socket, host: string, read: Reader): (Listing & Holder)[] =>
  read.lookup(listingsByHost, host).flatMap((listing) => {
    const holder = read.memo(holderNamed, listing.gateway);
    if (!holder || !mayOverlap(holder.selector, socket.selector)) return [];
    const isHere = listing.tls ? isSameSocket(socket, listing.port, read) : listing.port === socket.port;
    return isHere ? { ...listing, ...holder } : [];
  });

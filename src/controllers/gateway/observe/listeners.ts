// Who listens for which host. Anyone may write these objects, so each is filed in time and space that follow its size,
// never a product of its lists.
import { defineMemo, type OwnerName, type Reader } from "../../../runtime/index.js";
import { listenerGroups, routes, titleOf } from "./live.js";
import { seniorityOf, type Reach, type Seniority, type Server, type Socket } from "./model.js";
import { sharesPods } from "./pods.js";
import { servicesOf, tcpPortsOf } from "./services.js";

/** A live listener group that lists a host. */
export interface Holder {
  key: string;
  title: string;
  metadata: Seniority;
  reach: Reach;
  owner?: OwnerName;
}

/** One server's entry for one host. */
export interface Listing extends Pick<Server, "port" | "portName" | "tls" | "bind"> {
  key: string;
  /** Whose routes may attach, or `*`. */
  routesFrom: string;
  isReservation: boolean;
}

export const listingsOf = listenerGroups.index({
  name: "Gateways by host",
  entries: ({ key, servers, reserves }) =>
    servers.flatMap(({ port, portName, tls, bind, hosts }) =>
      hosts.map(({ host, namespace }): [string, Listing] => [
        host,
        { key, isReservation: !!reserves, port, portName, tls, bind, routesFrom: namespace },
      ]),
    ),
});

export const holderNamed = defineMemo({
  name: "holder of Gateway",
  compute(read, key: string): Holder | undefined {
    const listenerGroup = listenerGroups.get(key, read);
    return (
      listenerGroup && {
        key,
        title: titleOf(listenerGroup),
        metadata: seniorityOf(listenerGroup.object.metadata),
        reach: listenerGroup.reach,
        owner: listenerGroup.owner,
      }
    );
  },
});

const routesFor = routes.index({
  name: "routes by host",
  entries(route) {
    const { key, hosts, object, destinations } = route;
    const entry = {
      key,
      namespace: object.metadata.namespace,
      title: titleOf(route),
      hasBackend: destinations.length > 0,
    };
    return [...new Set(hosts)].map((host) => [host, entry] as const);
  },
});

const bindingsOf = routes.index({
  name: "route bound to Gateway",
  entries: (route) =>
    route.listenerGroups.map(
      (listenerGroup, index) => [`${route.key} ${listenerGroup}`, route.sections?.[index] ?? ""] as const,
    ),
});

const routedThrough = defineMemo({
  name: "a route leads through Gateway",
  compute: (read, listenerGroup: string, host: string, routesFrom: string): boolean =>
    routesFor(host, read).some(
      ({ key, namespace }) =>
        ["*", namespace].includes(routesFrom) && bindingsOf(`${key} ${listenerGroup}`, read).length > 0,
    ),
});

/** A memo, so that one more route for a host does not concern those who ask about it. */
export const isRoutedThrough = ({ key, routesFrom }: Listing, host: string, read: Reader): boolean =>
  read.memo(routedThrough, key, host, routesFrom);

export interface WildcardRoute {
  title: string;
  namespace?: string;
  hasBackend: boolean;
}

const routesOnListing = defineMemo({
  name: "wildcard routes through Gateway",
  compute: (read, listenerGroup: string, portName: string, routesFrom: string, wildcard: string): WildcardRoute[] =>
    routesFor(wildcard, read).filter(
      ({ key, namespace }) =>
        ["*", namespace].includes(routesFrom) &&
        bindingsOf(`${key} ${listenerGroup}`, read).some((section) => ["", portName].includes(section)),
    ),
});

/** The routes for a wildcard, as it is spelt, that a server takes. */
export const wildcardRoutesOn = (
  { key, portName, routesFrom }: Listing,
  wildcard: string,
  read: Reader,
): WildcardRoute[] => read.memo(routesOnListing, key, portName, routesFrom, wildcard);

/** Istio turns a server's port into its Service's target port, so 443 and 8443 are often one socket. */
export function isSameSocket(socket: Socket, other: number, read: Reader): boolean {
  const { port } = socket;
  if (port === other) return true;
  const ports = servicesOf(socket, read).flatMap(tcpPortsOf);
  const targetsOf = (number: number): unknown[] => {
    const targets = ports.filter((entry) => entry.port === number).map(({ targetPort }) => targetPort || number);
    return targets.length > 0 ? targets : [number];
  };
  // Containers are not read, so a named target may be any port that is not the Service's own.
  const mayBe = (target: unknown, number: number): boolean =>
    targetsOf(number).includes(target) || (typeof target === "string" && !ports.some((entry) => entry.port === number));
  return (
    targetsOf(port).some((target) => mayBe(target, other)) || targetsOf(other).some((target) => mayBe(target, port))
  );
}

/** The entries for a host, as it is spelt, that may be on this socket. */
export const listingsOn = (socket: Socket, host: string, read: Reader): (Listing & Holder)[] =>
  listingsOf(host, read).flatMap((listing) => {
    const holder = read.memo(holderNamed, listing.key);
    if (!holder || !sharesPods(socket, holder.reach, read)) return [];
    const isHere = listing.tls ? isSameSocket(socket, listing.port, read) : listing.port === socket.port;
    return isHere ? { ...listing, ...holder } : [];
  });

// Who holds a host, who waits for it, and who may return to it.
import { byAge, compareText, equal, nameKey, winnerOf } from "../../runtime/index.js";
import type { Exclusion, OwnerName, Problem, Reader } from "../../runtime/index.js";
import { describeDeleted } from "../reservations.js";
import {
  arePodsShared,
  collisionsOn,
  departed,
  EXPOSURE,
  isRoutedThrough,
  isSameSocket,
  listingsOn,
  sharesPods,
  WEBHOOKS,
  wildcardRoutesOn,
  wildcardsOver,
} from "./observe/index.js";
import type { Collision, Departed, Holder, Listing, Socket } from "./observe/index.js";
import type { Request } from "./publication.js";

/** What is contested: a host, in lower case, on a port of some gateway pods. */
export interface Listener extends Socket {
  host: string;
}

/** One who could serve a host now, if nobody older wanted it. */
export interface Contender extends Pick<Request, "controller" | "metadata" | "via"> {
  bid: Listener;
}

/** For `exclusive`. It leaves the port out, since two ports may be one socket. */
export const hostLock = ({ host, selector }: Pick<Listener, "host" | "selector">): Exclusion => ({
  key: host,
  scope: selector,
});

/**
 * The route that serves a host through a wildcard of its own, and would lose it to an exact server. A team may take a
 * host from its own route. A route for `*` is only a fallback if it has no backend, or is in the pods' namespace.
 */
function wildcardRouteOver(
  listener: Listener,
  listing: Listing,
  home: string | undefined,
  read: Reader,
): string | undefined {
  for (const wildcard of wildcardsOver(listener.host)) {
    const route = wildcardRoutesOn(listing, wildcard, read).find(({ namespace, hasBackend }) => {
      const isFallback = wildcard === "*" && (!hasBackend || namespace === listener.namespace);
      return namespace !== home && !isFallback;
    });
    if (route) return route.title;
  }
  return undefined;
}

type HostHolder = Holder & { wildcardRoute?: string };

/**
 * The Gateways that hold a listener: the exact ones, oldest first, and then the wildcards. A wildcard holds only the hosts
 * that a route serves through it, or one idle `*` would block a whole gateway. `home` is the asker's namespace.
 */
export function holdersOf(listener: Listener, read: Reader, home?: string): HostHolder[] {
  const { host } = listener;
  const listing = (form: string): (Listing & Holder)[] =>
    listingsOn(listener, form, read).filter(({ isReservation }) => !isReservation);
  const wildcards = wildcardsOver(host)
    .flatMap(listing)
    .flatMap((wildcard): HostHolder[] => {
      if (isRoutedThrough(wildcard, host, read)) return [wildcard];
      const wildcardRoute = wildcardRouteOver(listener, wildcard, home, read);
      return wildcardRoute ? [{ ...wildcard, wildcardRoute }] : [];
    });
  return [...listing(host).sort(byAge), ...wildcards];
}

const KINDS: Record<string, string> = { [EXPOSURE]: "Exposure", [WEBHOOKS]: "WebhookIngress" };

const describeOwner = (owner: OwnerName): string => `${KINDS[owner.controller] ?? owner.controller} ${nameKey(owner)}`;

function describeHolder({ owner, title, wildcardRoute }: HostHolder): string {
  if (wildcardRoute) return `the wildcard of ${wildcardRoute}`;
  return owner ? describeOwner(owner) : title;
}

/** Whether a listener group is the asker's own. */
export type IsMine = (holder: Partial<Pick<Holder, "key" | "owner">>) => boolean;

export const hostConflict = ({ host, port }: Listener, situation: string): Problem => ({
  severity: "Error",
  reason: "HostConflict",
  message: `The host ${host}, on port ${port} of these gateway pods, ${situation}`,
  remedy: "Choose another host, or remove it from one of the two.",
});

export interface HostOwnership {
  /** `free` is held by nobody, and `taken` by others only. */
  is: "free" | "mine" | "taken";
  problem?: Problem;
}

export const describeDeparted = ({ owner, until }: Departed): string => describeDeleted(describeOwner(owner), until);

/** One with the Ingress that is being replaced ends with its deletion, and so must not hold that up. */
export const lastingCollisions = ({ route }: Request, socket: Socket, read: Reader): Collision[] =>
  collisionsOn(socket, read).filter(({ gateways }) => !gateways.some((key) => key === route?.replaces));

/** Who holds a listener now. One who holds it keeps it, and is told of anyone who has come beside it. */
export function hostOwnershipOf(
  listener: Listener,
  isMine: IsMine,
  { metadata, route }: Request,
  read: Reader,
): HostOwnership {
  // Someone's wildcard route on the asker's own Gateway does not make the host the asker's.
  const holders = holdersOf(listener, read, metadata.namespace).filter(
    (holder) => holder.key !== route?.replaces && !(holder.wildcardRoute && isMine(holder)),
  );
  const rival = holders.find((holder) => !isMine(holder));
  if (!rival) return { is: holders.length > 0 ? "mine" : "free" };
  const held = hostConflict(listener, `is held by ${describeHolder(rival)}`);
  if (!holders.some(isMine)) return { is: "taken", problem: held };
  if (holders[0] === rival) return { is: "mine", problem: held };
  // A collision freezes the whole port, and has a reason of its own.
  if (collisionsOn(listener, read).some(({ host }) => host === listener.host)) return { is: "mine" };
  const standing = rival.wildcardRoute ? "which no longer gets its requests" : "which came later";
  const shadowed = hostConflict(listener, `is also claimed by ${describeHolder(rival)}, ${standing}`);
  return { is: "mine", problem: { ...shadowed, severity: "Warning" } };
}

export const isSameListener = (a: Listener, b: Listener, read: Reader): boolean =>
  arePodsShared(a, b, read) && isSameSocket(a, b.port, read);

const ownerIn = ({ controller, metadata: { namespace, name } }: Contender): OwnerName => ({
  controller,
  namespace,
  name,
});

/** For a listener that nobody holds: the conflict with a deleted holder, or with one of `leaders` who has waited longer. */
export function outranking(self: Contender, leaders: readonly Contender[], read: Reader): Problem | undefined {
  const { bid, via } = self;
  const isSelf = (owner: OwnerName): boolean => describeOwner(owner) === describeOwner(ownerIn(self));
  const former = departed
    .of(bid.host, read)
    .filter(({ reach, port = bid.port }) => sharesPods(bid, reach, read) && isSameSocket(bid, port, read));
  // Those who route through one Gateway of someone else's share its hosts.
  const isRival = (other: Contender): boolean =>
    !isSelf(ownerIn(other)) && !(via && equal(via, other.via)) && isSameListener(other.bid, bid, read);
  const hadIt = (contender: Contender): boolean => contender === self && former.some(({ owner }) => isSelf(owner));
  const order = (a: Contender, b: Contender): number => byAge(a, b) || compareText(a.controller, b.controller);
  const winner = winnerOf([self, ...leaders.filter(isRival)], order, hadIt, former.length > 0);
  if (winner === self) return undefined;
  if (winner) return hostConflict(bid, `goes to the older ${describeOwner(ownerIn(winner))}`);
  return former[0] && hostConflict(bid, `is kept for a while: ${describeDeparted(former[0])} had it`);
}

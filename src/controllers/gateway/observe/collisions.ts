// Envoy refuses a listener with two filter chains for one name, and keeps the one that it has. Routes go on changing
// then, while hosts, certificates' names and policies do not, and a new pod never becomes ready.
import { compareText, defineMemo, type Problem, type Reader } from "../../../runtime/index.js";
import { PUSH_DELAY_MS } from "../../istio/flags.js";
import { isIngressKey } from "./ingress.js";
import { isRoutedThrough, listingsOf, listingsOn, type Holder, type Listing } from "./listeners.js";
import { listenerGroups } from "./live.js";
import { mayOverlap, selectsWithin } from "./matching.js";
import { createdAt, hostsIn, type Pods, type Socket } from "./model.js";
import { labelsIn } from "./pods.js";
import { proxiesOn } from "./proxies.js";

export interface Collision {
  host: string;
  gateways: string[];
  /** It cannot have begun before this time, in milliseconds since the epoch. */
  notBefore: number;
  problem: Problem;
}

const isSpeltTwice = defineMemo({
  name: "Gateways disagree on the spelling of",
  compute(read, host: string): boolean {
    const listings = listingsOf(host, read).filter(({ tls, isReservation }) => tls && !isReservation);
    return new Set(listings.map(({ routesFrom }) => routesFrom)).size > 1;
  },
});

const hostsSpeltTwice = listenerGroups.index({
  name: "hosts that Gateways spell in two ways",
  distinct: true,
  entries: (listenerGroup, read) =>
    [...new Set(hostsIn(listenerGroup))].flatMap((host) =>
      read.memo(isSpeltTwice, host) ? [["all", host] as const] : [],
    ),
});

/** The Gateway that Istio makes of an Ingress has no creation time, so it comes first, even before a reservation. */
const ageInIstio = ({ key, metadata }: Holder): string =>
  isIngressKey(key) ? "" : (metadata.creationTimestamp ?? "~");

const inIstiosOrder = (a: Holder, b: Holder): number =>
  compareText(ageInIstio(a), ageInIstio(b)) ||
  compareText(a.metadata.name, b.metadata.name) ||
  compareText(a.metadata.namespace ?? "", b.metadata.namespace ?? "");

/** The servers that become a filter chain for the host. */
function chainsFor(socket: Socket, host: string, read: Reader): (Listing & Holder)[] {
  const firstOfSpelling = new Map<string, Listing & Holder>();
  const pods = labelsIn(socket, read);
  for (const listing of listingsOn(socket, host, read).sort(inIstiosOrder)) {
    // Someone else's Gateway counts only if it surely selects these pods: to stop our routes on a guess would be worse.
    const isCertain =
      selectsWithin(listing.reach.selector, socket.selector) ||
      [socket.selector, ...pods].some((labels) => selectsWithin(labels, listing.reach.selector));
    const spelling = `${listing.routesFrom} ${listing.bind}`;
    if (listing.tls && (isCertain || listing.owner) && !firstOfSpelling.has(spelling))
      firstOfSpelling.set(spelling, listing);
  }
  return [...firstOfSpelling.values()].filter(
    (listing) => !listing.isReservation && (listing.tls === "ends" || isRoutedThrough(listing, host, read)),
  );
}

const collisionsOnSocket = defineMemo({
  name: "collisions on",
  compute(read, socket: Socket): Collision[] {
    return [...new Set(hostsSpeltTwice("all", read))].flatMap((host) => {
      const chains = chainsFor(socket, host, read);
      // Istio itself drops the second of two passthrough routes.
      const one = chains.find(({ tls }) => tls === "ends");
      // Among the listeners of one Gateway API Gateway, it drops the second too.
      const other = chains.find(
        (chain) =>
          one &&
          chain !== one &&
          chain.bind === one.bind &&
          mayOverlap(chain.reach.selector, one.reach.selector) &&
          !(chain.reach.parent && one.reach.parent),
      );
      if (!one || !other) return [];
      const [older, newer] = [one, other].sort(inIstiosOrder) as [typeof one, typeof one];
      const pair = isIngressKey(older.key)
        ? `${older.title} and ${newer.title}`
        : `Gateways ${older.key} and ${newer.key}`;
      const message = `${pair} both serve ${host} on port ${socket.port} of these pods, so Envoy refuses every change to that port`;
      const problem: Problem = {
        severity: "Error",
        reason: "ListenerFrozen",
        message,
        remedy: "Remove the host from one of the two.",
      };
      return {
        host,
        gateways: [older.key, newer.key],
        notBefore: Math.max(...[one, other].map(createdAt)),
        problem,
      };
    });
  },
});

/** The proxies' own word, for a cause that is not among those above. Pods that cannot be read are reported elsewhere. */
const refusalOn = defineMemo({
  name: "listeners refused on",
  compute(read, pods: Pods): Collision[] {
    const { value: { refusing } = {}, problem: unreadable } = read.attempt(() => proxiesOn(pods, read));
    if (unreadable || !refusing) return [];
    const message = `The gateway pod ${pods.namespace}/${refusing.pod} refuses its listeners, so no change of a host, a certificate or a list reaches it`;
    const remedy = "Find ACK ERROR in istiod's log, and mend the Gateway or EnvoyFilter that it points to.";
    const problem: Problem = { severity: "Error", reason: "ListenerFrozen", message, remedy };
    return [{ host: "", gateways: [], notBefore: refusing.notBefore, problem }];
  },
});

export function collisionsOn({ namespace, selector, parent, port }: Socket, read: Reader): Collision[] {
  const known = read.memo(collisionsOnSocket, { namespace, selector, parent, port });
  return known.length > 0 ? known : read.memo(refusalOn, { namespace, selector, parent });
}

/** Whether a list that became stricter at this time may not have reached the pods. */
export const mayBeRefused = (narrowedAt: number, collisions: readonly Collision[]): boolean =>
  collisions.some(({ notBefore }) => narrowedAt + PUSH_DELAY_MS >= notBefore);

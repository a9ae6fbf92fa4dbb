import { byAge, defineIndex, defineMemo, nameKey, parseNameKey } from "../../runtime/index.js";
import type { Labels, Metadata, OwnerName, Problem, Reader } from "../../runtime/index.js";
import { Gateway, VirtualService } from "../istio/traffic.js";
import { gatewaysOf, mayOverlap, routedHostsOf, selectorOf, serversOf, wildcardsOver } from "./servers.js";

/** The names in ownership marks. */
export const EXPOSURE = "exposure";
export const WEBHOOKS = "webhooks";

/** What is contested: a host, in lower case, on a port of some gateway pods. */
export interface Listener {
  host: string;
  port: number;
  selector: Labels;
}

type Seniority = Pick<Metadata, "namespace" | "name" | "creationTimestamp">;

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

/** One who could serve a host now, if nobody older wanted it. */
export interface Contender {
  /** As in `Exposure blue/api`. */
  title: string;
  metadata: Seniority;
  /** Someone else's Gateway that it routes through, as `namespace/name`. */
  via?: string;
  /** The listener that it wants, or undefined if it could not take it. Costly, so asked only when it matters. */
  bid(): Listener | undefined;
}

/** Parents without a CRD, or whose controller is off, will not be served, and so contend for nothing. */
export function whileRunning<T>(controller: string, read: Reader, lookup: () => readonly T[]): readonly T[] {
  if (!read.isRunning(controller)) return [];
  const { value = [], problem } = read.attempt(lookup);
  // Any other failure is thrown, by reading again.
  return problem?.failedRead ? lookup() : value;
}

/** For an index, and for `exclusive`. It leaves the pods out, since different selectors may share some. */
export const hostKey = ({ host, port }: Omit<Listener, "selector">): string => `${host}:${port}`;

// Anyone may write these objects, so each is filed in time and space that follow its size, never a product of its lists.
const gatewaysByHost = defineIndex({
  name: "Gateways by host",
  over: Gateway,
  entries(gateway) {
    const keys = serversOf(gateway).flatMap(({ port, hosts }) => hosts.map(({ host }) => hostKey({ host, port })));
    const name = nameKey(gateway.metadata);
    return [...new Set(keys)].map((key) => [key, name] as const);
  },
});

const holderNamed = defineMemo({
  name: "holder of Gateway",
  compute(read, key: string): Holder[] {
    const gateway = read.get(Gateway, parseNameKey(key));
    if (!gateway) return [];
    return [
      { metadata: seniorityOf(gateway.metadata), selector: selectorOf(gateway), owner: read.ownerOf(Gateway, gateway) },
    ];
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
const isRoutedThrough = defineMemo({
  name: "a route leads through Gateway",
  compute: (read, gateway: string, host: string): boolean =>
    read.lookup(routesByHost, host).some((route) => read.lookup(bindings, `${route} ${gateway}`).length > 0),
});

/**
 * The Gateways that hold a listener, oldest first. A wildcard holds only the hosts that are routed through it by name:
 * an exact server would take their traffic, while refusing every match would let one `*` block a whole gateway.
 */
function holdersOf({ host, port, selector }: Listener, read: Reader): Holder[] {
  const listing = (form: string): Holder[] =>
    read
      .lookup(gatewaysByHost, hostKey({ host: form, port }))
      .flatMap((key) => read.memo(holderNamed, key))
      .filter((held) => mayOverlap(held.selector, selector));
  const isRouted = ({ metadata }: Holder): boolean => read.memo(isRoutedThrough, nameKey(metadata), host);
  return [...listing(host).sort(byAge), ...wildcardsOver(host).flatMap(listing).filter(isRouted)];
}

const KINDS: Record<string, string> = { [EXPOSURE]: "Exposure", [WEBHOOKS]: "WebhookIngress" };

const describeHolder = ({ owner, metadata }: Holder): string =>
  owner ? `${KINDS[owner.controller] ?? owner.controller} ${nameKey(owner)}` : `Gateway ${nameKey(metadata)}`;

export const blocks = ({ severity }: Problem): boolean => severity === "Error";

export const hostConflict = ({ host, port }: Listener, situation: string): Problem => ({
  severity: "Error",
  reason: "HostConflict",
  message: `The host ${host}, on port ${port} of these gateway pods, ${situation}`,
  remedy: "Choose another host, or remove it from one of the two.",
});

export interface Tenure {
  /** `free` is held by nobody, and `taken` by others only. */
  is: "free" | "mine" | "taken";
  problem?: Problem;
}

/** Who holds a listener now. One who holds it keeps it, and is told of anyone who has come beside it. */
export function tenureOf(listener: Listener, isMine: (holder: Holder) => boolean, read: Reader): Tenure {
  const holders = holdersOf(listener, read);
  const rival = holders.find((holder) => !isMine(holder));
  if (!rival) return { is: holders.length > 0 ? "mine" : "free" };
  const held = hostConflict(listener, `is held by ${describeHolder(rival)}`);
  if (!holders.some(isMine)) return { is: "taken", problem: held };
  if (holders[0] === rival) return { is: "mine", problem: held };
  const shadowed = hostConflict(listener, `is also claimed by ${describeHolder(rival)}, which Istio ignores`);
  return { is: "mine", problem: { ...shadowed, severity: "Warning" } };
}

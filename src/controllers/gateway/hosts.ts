import { byAge, defineIndex, nameKey } from "../../runtime/index.js";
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

/** Parents that cannot be read, or whose controller is off, will not be served, and so contend for nothing. */
export const whileRunning = <T>(controller: string, read: Reader, lookup: () => readonly T[]): readonly T[] =>
  (read.isRunning(controller) && read.attempt(lookup).value) || [];

/** For an index, and for `exclusive`. It leaves the pods out, since different selectors may share some. */
export const hostKey = ({ host, port }: Omit<Listener, "selector">): string => `${host}:${port}`;

const gatewaysByHost = defineIndex({
  name: "Gateways by host",
  over: Gateway,
  *entries(gateway, read): Iterable<[string, Holder]> {
    const keys = serversOf(gateway).flatMap(({ port, hosts }) => hosts.map(({ host }) => hostKey({ host, port })));
    const [metadata, owner] = [seniorityOf(gateway.metadata), read.ownerOf(Gateway, gateway)];
    for (const key of new Set(keys)) yield [key, { metadata, selector: selectorOf(gateway), owner }];
  },
});

const routingGateways = defineIndex({
  name: "Gateways that have a route for the host",
  over: VirtualService,
  distinct: true,
  entries: (route) => routedHostsOf(route).flatMap((host) => gatewaysOf(route).map((key) => [host, key] as const)),
});

/**
 * The Gateways that hold a listener, oldest first. A wildcard holds only the hosts that are routed through it by name:
 * an exact server would take their traffic, while refusing every match would let one `*` block a whole gateway.
 */
function holdersOf({ host, port, selector }: Listener, read: Reader): Holder[] {
  const listing = (form: string): Holder[] =>
    read.lookup(gatewaysByHost, hostKey({ host: form, port })).filter((held) => mayOverlap(held.selector, selector));
  const isRouted = ({ metadata }: Holder): boolean => read.lookup(routingGateways, host).includes(nameKey(metadata));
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

// A route of Gateway API names no subset. So a Service's port has one set of upstream settings for all who lead to it.
import { byAge, digest, nameKey, winnerOf, type Problem, type Reader } from "../../../runtime/index.js";
import { isPushed } from "../handover.js";
import {
  createdAt,
  holderNamed,
  parentOf,
  portUpstream,
  routes,
  sharesPods,
  shortHost,
  titleOf,
} from "../observe/index.js";
import type { Seniority } from "../observe/index.js";
import { GatewayProfile } from "../profile/api.js";
import { memoInContext, type Context, type Publication, type Routed } from "../publication.js";
import { upstreamServiceOf, trafficPolicyFor, type UpstreamService, type TrafficPolicy } from "./settings.js";
import { wishesFor } from "./wishes.js";

/** On a route of Gateway API: a fingerprint of the settings that it was written for. */
export const UPSTREAM_ANNOTATION = "meshwright.dev/upstream";

export interface PortWish {
  metadata: Seniority;
  /** Whom the settings bind: a Gateway's pods, or for a BackendTLSPolicy everyone. */
  scope: string;
  port: number;
  policy: TrafficPolicy;
  /** The gateway's own defaults will do. */
  isPlain: boolean;
}

export const fingerprintOf = ({ scope, port, policy }: PortWish): string => digest([scope, port, policy]);

export function portWishOf(publication: Routed<Publication>, context: Context): PortWish {
  const { metadata, socket, route } = publication;
  return {
    metadata,
    scope: parentOf(socket, context.read).isIstio ? digest(upstreamServiceOf(publication, context)) : "everyone",
    port: route.service.port,
    policy: trafficPolicyFor(publication),
    isPlain: route.tls.mode === "None" && !route.protocol && route.hasDefaultConnection,
  };
}

/** Ours and others' are filed apart, so that one more of ours does not concern those who ask about the others. */
const routesToPort = routes.index({
  name: "routes by Service port",
  entries(route) {
    const { object, owner, listenerGroups, destinations } = route;
    const fingerprint = object.metadata.annotations?.[UPSTREAM_ANNOTATION] ?? "";
    const common = { title: titleOf(route), listenerGroups, fingerprint, createdAt: createdAt(object) };
    return destinations.map(
      ({ upstream, isTcp }) => [`${owner ? "ours" : "theirs"} ${upstream}`, { ...common, isTcp }] as const,
    );
  },
});

export const hasTls = (policy: Pick<TrafficPolicy, "tls"> | undefined): boolean =>
  (policy?.tls?.mode ?? "DISABLE") !== "DISABLE";

/**
 * Whether the pods may still send requests to a port under a route that was written for other settings. Envoy takes
 * a port's settings before a listener, so a passthrough route must have had time to replace the one that ended TLS.
 */
export function mayHaveFormerRequests({ host }: UpstreamService, wish: PortWish, context: Context): boolean {
  return routesToPort(`ours ${shortHost(host)}:${wish.port}`, context.read).some((route) =>
    route.isTcp ? !isPushed(route.createdAt, context) : route.fingerprint !== fingerprintOf(wish),
  );
}

/** For each port: the settings that are in use while anyone still wants them, or else those of the oldest. */
export const winnersAt = memoInContext(
  "upstream settings of",
  (context, upstreamService: UpstreamService, scope: string): PortWish[] => {
    const { read } = context;
    const profiles = read.list(GatewayProfile).filter(({ spec }) => spec.gatewayRef);
    const wishes = profiles
      .flatMap(({ metadata }) => wishesFor(upstreamService, `profile ${metadata.name}`, context))
      .map((publication) => portWishOf(publication, context))
      .filter((wish) => wish.scope === scope);
    const ports = [...new Set(wishes.map(({ port }) => port))].sort((a, b) => a - b);
    return ports.flatMap((port) => {
      const inUse = new Set(
        routesToPort(`ours ${shortHost(upstreamService.host)}:${port}`, read).map((route) => route.fingerprint),
      );
      const rivals = wishes.filter((wish) => wish.port === port);
      return winnerOf(rivals, byAge, (wish) => inUse.has(fingerprintOf(wish))) ?? [];
    });
  },
);

export const upstreamConflict = ({ metadata, port }: PortWish): Problem => ({
  severity: "Error",
  reason: "UpstreamConflict",
  message: `Exposure ${nameKey(metadata)} reaches port ${port} of the same Service with other settings, and on Gateway API a port has only one set`,
  remedy: "Give both the same upstreamTLS, upstreamProtocol and connection, or use another port or Service.",
});

export function upstreamShared({ route: { service }, socket }: Routed<Publication>, read: Reader): Problem | undefined {
  const isHere = (key: string): boolean => {
    const reach = read.memo(holderNamed, key)?.reach;
    return !!reach && sharesPods(socket, reach, read);
  };
  const theirs = routesToPort(`theirs ${portUpstream(service, service.port)}`, read);
  const other = theirs.find(({ listenerGroups }) => listenerGroups.some(isHere));
  const message = `${other?.title} leads to the same port through this Gateway, and so gets this Exposure's upstream settings`;
  const remedy = "Use another port or Service, unless that suits it.";
  return other && { severity: "Warning", reason: "UpstreamShared", message, remedy };
}

// What an Exposure serves now, in either API, and whether it still may. This goes by the live objects, and not by what
// was decided earlier, since an update that drops a host can be refused or held.
import type { Permission, Reader } from "../../runtime/index.js";
import { isBounded } from "./access/allow-list.js";
import { isBefore, liveFilters, whyUnguardable, type LiveFilter } from "./access/filter.js";
import { listening, PROFILE_ANNOTATION, type Served } from "./backend.js";
import { lastingCollisions } from "./claims.js";
import { hostsIn, mayBeRefused, ownListenerGroups, parentOf, podsOfListenerGroup, routes } from "./observe/index.js";
import type { Destination, ListenerGroup, Route } from "./observe/index.js";
import type { Use } from "./profile/api.js";
import {
  backendRefusal,
  hostRefusal,
  originOf,
  permissionBy,
  profileIfKnown,
  refusalBy,
  withdrawalBy,
} from "./profile/permission.js";
import type { Request } from "./publication.js";

/** Listener groups without a route serve nothing, and are not read, so that writing them derives nothing. */
export function servedNow(read: Reader): Served {
  const own = routes.own(read);
  return { routes: own, listenerGroups: own.length > 0 ? ownListenerGroups(read) : [] };
}

/** The hosts for which a listener group has both a server and a route. */
export const routedAt = (listenerGroup: ListenerGroup, { routes }: Served): string[] =>
  hostsIn(listenerGroup).filter((host) =>
    routes.some((route) => route.listenerGroups.includes(listenerGroup.key) && route.hosts.includes(host)),
  );

export function urlsOf(served: Served): string[] {
  const urls = listening(served).flatMap((listenerGroup) => {
    const routed = routedAt(listenerGroup, served);
    return listenerGroup.servers.flatMap(({ hosts, port }) =>
      hosts.filter(({ host }) => routed.includes(host)).map(({ host }) => originOf(host, port)),
    );
  });
  return [...new Set(urls)];
}

/** The profile that it was written under, so that naming another, or one that does not exist, escapes no withdrawal. */
export const profileNameOn = ({ object }: ListenerGroup | Route, request: Request): string =>
  object.metadata.annotations?.[PROFILE_ANNOTATION] ?? request.profile;

/** Whether these listener groups route only behind filters that are in force. */
function areGuarded(guarded: readonly ListenerGroup[], request: Request, served: Served, read: Reader): boolean {
  if (guarded.length === 0) return true;
  const filters = liveFilters(read);
  const holdsAt = (listenerGroup: ListenerGroup): boolean => {
    const pods = podsOfListenerGroup(listenerGroup);
    const isInForce = (filter: LiveFilter): boolean => {
      const collisions = listenerGroup.servers.flatMap(({ port }) =>
        lastingCollisions(request, { ...(pods ?? filter), port }, read),
      );
      return isBefore(filter, listenerGroup) && !mayBeRefused(filter.narrowedAt, collisions);
    };
    const hasFilter = (host: string): boolean => filters.some((filter) => filter.host === host && isInForce(filter));
    return routedAt(listenerGroup, served).every(hasFilter) && !(pods && parentOf(pods, read).unbound);
  };
  return !whyUnguardable(read) && guarded.every(holdsAt);
}

const hasOwnList = (request: Request): boolean => request.route?.allowFrom !== undefined;

const useOf = (isTcp: boolean): Use => (isTcp ? "Passthrough" : "Terminate");

export function isPermitted(request: Request, served: Served, read: Reader): boolean {
  const { namespace } = request.metadata;
  const allows = (
    object: ListenerGroup | Route,
    hosts: string[],
    uses: Use[],
    destinations: Destination[] = [],
  ): boolean => {
    const profile = profileIfKnown(profileNameOn(object, request), read);
    if (profile && (uses.length > 0 ? uses : [request.use]).some((use) => refusalBy(profile, namespace, use, read)))
      return false;
    if (profile && hosts.some((host) => hostRefusal(profile, namespace, host))) return false;
    const refusals = destinations.flatMap(({ service }) => backendRefusal(profile, request, service, read) ?? []);
    return refusals.every(({ failedRead }) => failedRead);
  };
  const needsFilter = (listenerGroup: ListenerGroup): boolean =>
    hasOwnList(request) || isBounded(profileIfKnown(profileNameOn(listenerGroup, request), read));
  const allowsListenerGroup = (listenerGroup: ListenerGroup): boolean =>
    allows(
      listenerGroup,
      hostsIn(listenerGroup),
      listenerGroup.servers.map(({ traffic }) => useOf(traffic === "tcp")),
    );
  const allowsRoute = (route: Route): boolean =>
    allows(
      route,
      route.hosts,
      route.destinations.map(({ isTcp }) => useOf(isTcp)),
      route.destinations,
    );
  return (
    listening(served).every(allowsListenerGroup) &&
    served.routes.every(allowsRoute) &&
    areGuarded(listening(served).filter(needsFilter), request, served, read)
  );
}

/** For the brake. It may hold routes that lack only their profile's permission: any other reason to go does not wait. */
export function permissionOf(
  request: Request,
  served: Served,
  permitted: boolean,
  read: Reader,
): Permission | undefined {
  const isUnderIt = served.routes.every((route) => profileNameOn(route, request) === request.profile);
  const profile = served.routes.length > 0 && isUnderIt ? profileIfKnown(request.profile, read) : undefined;
  if (!profile) return undefined;
  if (permitted) return permissionBy(profile);
  const destinations = served.routes.flatMap((route) => route.destinations);
  const isOtherwiseSound =
    listening(served)
      .flatMap(hostsIn)
      .every((host) => request.hosts.includes(host)) &&
    destinations.every(({ service }) => !backendRefusal(undefined, request, service, read)) &&
    (!hasOwnList(request) || areGuarded(listening(served), request, served, read));
  return isOtherwiseSound ? withdrawalBy(profile, "Exposure", request.metadata, read) : permissionBy(profile);
}

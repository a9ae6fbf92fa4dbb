// From what an Exposure serves now to what it may serve. What is live stays until its successor serves.
import { distinctOutputs, equal, groupOf, nameKey } from "../../runtime/index.js";
import type { Output, Problem, Reader, Ref } from "../../runtime/index.js";
import { boundOf, ownListOf, type AllowList } from "./access/allow-list.js";
import { filterFor, filterName, isBefore, liveFilters, type Filter } from "./access/filter.js";
import { listening, type Rendering, type Served } from "./backend.js";
import { backendFor, BACKENDS, servedBy } from "./backends.js";
import { copiesInUse } from "./certificate-copy.js";
import { lastingCollisions } from "./claims.js";
import { hasBeenPushed } from "./handover.js";
import { hostsIn, mayBeRefused, refsTo } from "./observe/index.js";
import { blocks } from "./problems.js";
import { socketOf } from "./profile/api.js";
import { intersection } from "./profile/lists/ranges.js";
import { profileIfKnown } from "./profile/permission.js";
import type { Context, Publication, Request, Routed } from "./publication.js";
import { isPermitted, permissionOf, profileNameOn, routedAt } from "./served.js";
import { hiddenPolicyWarnings } from "./upstream/checks.js";
import { isRule, surroundingsOf } from "./upstream/rules.js";
import { upstreamServiceOf } from "./upstream/settings.js";

const WAITS_FOR_FILTER = "New hosts wait for the gateway pods to have their allow-list";
const WAITS_FOR_ROUTE = "The former route stays until the gateway pods have the new one";

export interface Change {
  request: Routed<Request>;
  /** Undefined while it is refused. */
  publication?: Routed<Publication>;
  served: Served;
  allowList?: AllowList;
}

/**
 * The filters before live listener groups, with the current lists: a revocation does not wait for the rest of the Exposure.
 * Where a profile that a list rests on is missing, what the filter admits now stands in for what that would say.
 */
function filtersInUse({ request, served }: Change, written: readonly Output[], read: Reader): Output[] {
  const isWritten = (filter: Filter): boolean =>
    written.some(({ object }) => nameKey(object.metadata) === nameKey(filterName(request, filter)));
  return liveFilters(read).flatMap((filter) => {
    const listenerGroup = listening(served).find((one) => isBefore(filter, one));
    if (!listenerGroup || isWritten(filter)) return [];
    const named = profileIfKnown(request.profile, read);
    const asked = !named && request.route.allowFrom?.sources?.length ? filter : ownListOf(request, named, read);
    const profile = profileIfKnown(profileNameOn(listenerGroup, request), read);
    const bound = profile ? read.memo(boundOf, profile.metadata.name) : filter;
    const cidrs = asked && bound ? intersection(asked.cidrs, bound.cidrs) : (asked ?? bound)?.cidrs;
    // Only the profile of these very pods can say which address to test. Without it, the filter goes on as it began.
    const isOfThesePods = profile && equal(socketOf(profile).selector, filter.selector);
    const clientAddress = isOfThesePods ? profile.spec.clientAddress : filter.clientAddress;
    // A filter that admits nobody tests no address, and so stays closed.
    return cidrs ? filterFor(request, { ...filter, clientAddress }, clientAddress ? cidrs : [], read) : [];
  });
}

/** A first rule is not written while it would take TLS from others' routes, with no copied rule to stand in for that. */
function policiesToBeHidden(
  publication: Routed<Publication>,
  { objects = [] }: Rendering,
  context: Context,
): Problem[] {
  if (!objects.some(isRule)) return [];
  if (surroundingsOf(context, upstreamServiceOf(publication, context)).sources.length > 0) return [];
  return hiddenPolicyWarnings(publication, context.read).map((problem) => ({ ...problem, severity: "Error" }));
}

/** The next step towards a publication. A host with a list is routed only behind a filter that the pods have. */
function render(
  publication: Routed<Publication>,
  change: Change,
  permitted: boolean,
  mayStay: boolean,
  context: Context,
): Rendering {
  const { served, allowList } = change;
  const { socket, clientAddress } = publication;
  const { read } = context;
  const collisions = allowList ? lastingCollisions(publication, socket, read) : [];
  const filterOf = (host: string, { cidrs }: AllowList): Output =>
    filterFor(publication, { ...socket, host, clientAddress }, cidrs, read);
  const filters = new Map(allowList && publication.hosts.map((host) => [host, filterOf(host, allowList)]));
  const routedHere = listening(served).flatMap((listenerGroup) =>
    equal(listenerGroup.reach.selector, socket.selector) ? routedAt(listenerGroup, served) : [],
  );
  const hosts = publication.hosts.filter((host) => {
    const filter = filters.get(host);
    if (!filter) return true;
    // istiod hears of the two kinds apart, and a connection keeps the chain that it began with.
    if (collisions.length === 0) return routedHere.includes(host) || hasBeenPushed(filter, context);
    return (
      routedHere.includes(host) &&
      liveFilters(read).some((one) => one.host === host && !mayBeRefused(one.narrowedAt, collisions))
    );
  });
  const waits = hosts.length < publication.hosts.length;
  const backend = backendFor(socket);
  const routing = {
    publication: { ...publication, hosts },
    served: servedBy(backend, served),
    filters: hosts.flatMap((host) => filters.get(host) ?? []),
    revokes: !permitted,
  };
  const rendering: Rendering = hosts.length === 0 || (waits && mayStay) ? {} : backend.hostRoute(routing, context);
  const hidden = served.routes.length === 0 ? policiesToBeHidden(publication, rendering, context) : [];
  if (hidden.length > 0) return { reason: "its rule would hide a policy", problems: hidden };
  const frozen = waits && !rendering.route ? collisions.map(({ problem }) => problem) : [];
  return {
    ...rendering,
    objects: [...filters.values(), ...(rendering.objects ?? [])],
    pending: waits ? WAITS_FOR_FILTER : rendering.pending,
    problems: [...frozen, ...(rendering.problems ?? [])],
  };
}

export function advance(change: Change, context: Context): Rendering {
  const { request, publication, served } = change;
  const { read } = context;
  const permitted = isPermitted(request, served, read);
  const permission = permissionOf(request, served, permitted, read);
  // A host that is no longer asked for is let go, or two Exposures could never swap theirs.
  const liveHosts = listening(served)
    .flatMap(hostsIn)
    .filter((host) => request.hosts.includes(host));
  const mayStay = permitted && liveHosts.length > 0;
  // A move to pods where one of the hosts is taken must not end that host's service where it is now.
  const isStuck = !publication || (mayStay && liveHosts.some((host) => !publication.hosts.includes(host)));
  const { pendingAfter, ...next }: Rendering = isStuck ? {} : render(publication, change, permitted, mayStay, context);
  const { route, objects = [], pending, problems = [] } = next;

  const former = refsTo([...served.listenerGroups, ...served.routes]).filter(
    (ref) => !objects.some((one) => isOutputFor(one, ref)),
  );
  const hasArrived = (): boolean => !!route && !pending && !problems.some(blocks) && hasBeenPushed(route, context);
  const stays = isStuck || route ? mayStay && former.length > 0 && !hasArrived() : permitted;
  // The brake may hold routes that have lost their permission, and their lists must follow changes meanwhile.
  const isInUse = route ?? (stays || permission?.withdrawnFrom);
  const upkeep = (): Output[] => [
    ...(route ? [] : copiesInUse(request, served.listenerGroups, context)),
    ...BACKENDS.flatMap((backend) => backend.rulesInUse(request, servedBy(backend, served), context)),
    ...filtersInUse(change, objects, read),
  ];
  const handover = route && stays ? WAITS_FOR_ROUTE : undefined;
  return {
    ...next,
    pending: pending ?? pendingAfter ?? handover,
    objects: isInUse ? distinctOutputs([...objects, ...upkeep()]) : objects,
    keep: stays ? former : [],
    permission,
  };
}

const isOutputFor = ({ object }: Output, { apiVersion, kind, ...name }: Ref): boolean =>
  object.kind === kind &&
  groupOf(object.apiVersion) === groupOf(apiVersion) &&
  nameKey(object.metadata) === nameKey(name);

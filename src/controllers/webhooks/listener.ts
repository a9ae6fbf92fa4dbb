// What stands in front of all of a WebhookIngress's routes.
import type { Result } from "../../runtime/index.js";
import {
  admit,
  backendFor,
  blocks,
  copiesInUse,
  listenerGroupKey,
  ownListenerGroups,
  refsTo,
  WEBHOOKS,
} from "../gateway/index.js";
import type { Context, GatewayProfile, Publication, Request } from "../gateway/index.js";
import { livePlacements } from "./placement.js";

interface Listening extends Result {
  /** Set while new routes may be added. */
  publication?: Publication;
  profile?: GatewayProfile;
}

export function listenerOf(request: Request, context: Context): Listening {
  const { read } = context;
  const existing = ownListenerGroups(read);
  const { profile, publication, certificateProblem, problems } = admit(context, WEBHOOKS, request.metadata.name);
  const held = { profile, problems, objects: copiesInUse(request, existing, context), keep: refsTo(existing) };
  if (!publication || problems.some((problem) => problem !== certificateProblem && blocks(problem))) return held;
  const { metadata, socket, gateway, certificate } = publication;
  // A Gateway that exists goes on with its last good certificate.
  if (certificateProblem)
    return existing.some(({ key }) => key === listenerGroupKey(socket, gateway)) ? { ...held, publication } : held;

  // A former Gateway stays while routes use it, and so must its reservation.
  const inUse = livePlacements(metadata.name, gateway.namespace, read).map((at) => listenerGroupKey(at, at.gateway));
  const keep = refsTo(existing.filter(({ reserves }) => reserves && inUse.includes(reserves)));
  if (!certificate) return { profile, publication, problems, objects: [], keep };
  const { objects = [], problems: refusals = [], pending } = backendFor(socket).listeners(publication, read);
  return {
    profile,
    publication,
    objects: [certificate, ...objects],
    keep,
    pending,
    problems: [...problems, ...refusals],
  };
}

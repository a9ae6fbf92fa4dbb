// Whether a request could be served as things stand, before those who wait for the same hosts are considered.
import { nameKey, refTo, type Kind, type Problem, type Reader } from "../../runtime/index.js";
import { isBounded } from "./access/allow-list.js";
import { whyUnguardable } from "./access/filter.js";
import {
  besideExposures,
  besideWebhooks,
  webhookPolicyConflict,
  tcpServerConflict,
  reservedPodsConflict,
} from "./access/sharing.js";
import { PROFILE_ANNOTATION } from "./backend.js";
import { backendFor } from "./backends.js";
import { certificateFor } from "./certificate-copy.js";
import { hostOwnershipOf, type IsMine, type Listener, type HostOwnership } from "./claims.js";
import {
  carriesTcp,
  listenerGroupKey,
  listenerGroups,
  moveToNoPods,
  plainServerOn,
  selectsWithin,
} from "./observe/index.js";
import { blocks, errorAbout } from "./problems.js";
import { socketOf, type GatewayProfile } from "./profile/api.js";
import { backendRefusal, hostRefusal, profileNamed, refusalBy } from "./profile/permission.js";
import { isRouted, type Admission, type Context, type Publication, type Request, type Routed } from "./publication.js";
import { caCopyFor } from "./upstream/ca.js";

export interface Eligibility extends Admission {
  /** The hosts for which it keeps its place in line: a failed read alone must not give them to someone younger. */
  bids: Listener[];
  /** Those that it holds already. */
  held: string[];
}

const refused = (problem: Problem, profile?: GatewayProfile): Eligibility => ({
  profile,
  problems: [problem],
  bids: [],
  held: [],
});

/** A foreign Gateway of the wanted name is no rival: it is either adopted, or reported as a Conflict. */
export function isOwnListenerGroup(publication: Publication): IsMine {
  const { controller, metadata, socket, gateway } = publication;
  return ({ owner, key }) =>
    (owner?.controller === controller && nameKey(owner) === nameKey(metadata)) ||
    (key === listenerGroupKey(socket, gateway) && !(owner && gateway.isOurs));
}

/** Known before anything is written, so that a request which cannot have its objects changes no traffic. */
function nameConflicts({ metadata, use, socket, route }: Routed<Publication>, read: Reader): Problem[] {
  const conflictIn = (kind: Kind): Problem[] => {
    const existing = read.get(kind, route.name);
    const owner = existing && read.ownerOf(kind, existing);
    if (!existing || (owner ? nameKey(owner) === nameKey(metadata) : route.adopt)) return [];
    const object = refTo(kind, existing.metadata);
    const conflict = (fault: string, remedy: string): Problem[] => [errorAbout(object, "Conflict", fault, remedy)];
    if (owner) return conflict(`is held by ${nameKey(owner)}`, "Change spec.objectName.");
    if (!existing.metadata.annotations?.[PROFILE_ANNOTATION])
      return conflict("already exists and is not ours", "Delete it, or set spec.adopt.");
    const remedy =
      "Label the Exposure for that instance, or delete the object. If it has no owner now, set spec.adopt.";
    return conflict("belongs to another instance of this operator, or did", remedy);
  };
  return backendFor(socket).namedKinds(use).flatMap(conflictIn);
}

/** Webhook policies and passthrough exclude each other on a set of pods. Whichever serves already goes on. */
function sharingProblem({ use, socket, gateway }: Publication, read: Reader): { problem?: Problem; stays?: boolean } {
  if (use === "Terminate") return { problem: besideWebhooks(socket, read) };
  if (use === "Webhooks")
    return {
      problem:
        tcpServerConflict(socket, read) ??
        reservedPodsConflict(socket, "passthrough", read) ??
        besideExposures(socket, read),
    };
  const problem = webhookPolicyConflict(socket, read);
  const listenerGroup = problem && listenerGroups.get(listenerGroupKey(socket, gateway), read);
  return {
    problem,
    stays: listenerGroup && selectsWithin(socket.selector, listenerGroup.reach.selector) && carriesTcp(listenerGroup),
  };
}

/** Permission comes first, so that no Secret is read for one who is refused, and no such read delays a withdrawal. */
export function eligibilityOf(request: Request, context: Context): Eligibility {
  const { read, publishers } = context;
  const { metadata, use, route } = request;
  const { value: profile, problem } = profileNamed(request.profile, read);
  if (!profile) return refused(problem);
  const refusal =
    refusalBy(profile, metadata.namespace, use, read) ??
    (route && backendRefusal(profile, request, route.service, read));
  if (refusal && !refusal.failedRead) return refused(refusal);

  const socket = socketOf(profile);
  const backend = backendFor(socket);
  const publisher = publishers[request.controller];
  for (const kind of backend.kindsFor(use)) read.require(kind);
  const { gateway, problem: mismatch } = backend.gatewayFor(request, profile, read);
  if (mismatch && blocks(mismatch)) return refused(mismatch, profile);
  const wanted: Publication = { ...request, socket, gateway, clientAddress: profile.spec.clientAddress };
  const hindrance =
    (route && (route.allowFrom ?? isBounded(profile)) ? whyUnguardable(read) : undefined) ??
    (gateway.isOurs ? plainServerOn(socket, read) : undefined) ??
    moveToNoPods(profile.metadata.name, socket, publisher?.livePods(wanted, read) ?? [], read);
  if (hindrance) return refused(hindrance, profile);

  const problems = mismatch ? [mismatch] : [];
  const hosts: string[] = [];
  const held: string[] = [];
  for (const host of request.hosts) {
    const forbidden = hostRefusal(profile, metadata.namespace, host);
    const { is, problem }: HostOwnership = forbidden
      ? { is: "taken", problem: forbidden }
      : hostOwnershipOf({ ...socket, host }, isOwnListenerGroup(wanted), request, read);
    if (problem) problems.push(problem);
    if (is !== "taken") hosts.push(host);
    if (is === "mine") held.push(host);
  }
  if (hosts.length === 0) return { profile, problems, bids: [], held };

  const sharing = sharingProblem(wanted, read);
  const certificate = certificateFor({ ...request, hosts }, profile, context);
  const ca = caCopyFor(request, socket, read);
  const publication = { ...wanted, hosts, certificate: certificate?.copy, ca: ca?.value };
  const found = [
    sharing.problem,
    refusal,
    certificate?.problem,
    ca?.problem,
    ...(isRouted(publication) ? nameConflicts(publication, read) : []),
    ...(publisher?.obstacles(publication, read) ?? []),
  ].filter((one) => one !== undefined);
  const obstacles = found.filter((one) => blocks(one) && !(sharing.stays && one === sharing.problem));
  const certificateProblem = obstacles.find((one) => one === certificate?.problem);
  return {
    profile,
    publication: obstacles.every((one) => one === certificateProblem) ? publication : undefined,
    certificateProblem,
    problems: [...problems, ...found],
    bids: obstacles.every(({ failedRead }) => failedRead) ? hosts.map((host) => ({ ...socket, host })) : [],
    held,
  };
}

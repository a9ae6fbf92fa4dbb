// Exposures and WebhookIngresses wait for a host, and for the use of pods, in one line.
import { byAge, nameKey, type Problem } from "../../runtime/index.js";
import { webhookPolicyConflict, sharedGateway } from "./access/sharing.js";
import { isSameListener, outranking, type Contender, type Listener } from "./claims.js";
import { eligibilityOf, type Eligibility } from "./eligibility.js";
import { arePodsShared, EXPOSURE, type Socket } from "./observe/index.js";
import { GatewayProfile, socketOf } from "./profile/api.js";
import { indexRequests, memoInContext, requestNamed } from "./publication.js";
import type { Admission, Context, Request } from "./publication.js";

/** It reads nothing else: one entry that waited for a Secret would suspend every request. */
const requesting = indexRequests("requests by host and use", ({ hosts, use, profile }) => [
  ...hosts,
  `${use} ${profile}`,
]);

/** While neither is serving, an Exposure that passes TLS through comes before a WebhookIngress. */
const passthroughWaiting = memoInContext("passthrough Exposure waiting for pods", (context, socket: Socket) => {
  const { read } = context;
  if (!read.isRunning(EXPOSURE) || webhookPolicyConflict(socket, read)) return undefined;
  const profiles = read.list(GatewayProfile).filter((profile) => arePodsShared(socket, socketOf(profile), read));
  const keys = profiles.flatMap(({ metadata }) => requesting(EXPOSURE, `Passthrough ${metadata.name}`, context));
  const key = keys.find((one) => bidsOf(context, EXPOSURE, one).length > 0);
  return key === undefined ? undefined : sharedGateway(`Exposure ${key} asks for passthrough`);
});

function eligibilityInLine(request: Request, context: Context): Eligibility {
  const eligibility = eligibilityOf(request, context);
  const { profile, publication, bids, problems } = eligibility;
  const isAsking = profile && request.use === "Webhooks" && (publication ?? bids.length > 0);
  const rival = isAsking ? passthroughWaiting(context, socketOf(profile)) : undefined;
  return rival ? { profile, problems: [...problems, rival], bids: [], held: [] } : eligibility;
}

const bidsOf = memoInContext("hosts open to", (context, controller: string, key: string): Listener[] => {
  const request = requestNamed(controller, key, context);
  if (!request) return [];
  const { value, problem } = context.read.attempt(() => eligibilityInLine(request, context).bids);
  // One whose API is not installed will not be served. Any other failure is thrown, by reading again.
  return value ?? (problem.failedRead ? eligibilityInLine(request, context).bids : []);
});

/** Who goes first for a host, on each set of pods. One who could not serve it does not hold up the others. */
const leadersFor = memoInContext("first in line for", (context, host: string): Contender[] => {
  const parents = Object.keys(context.publishers).flatMap((controller) =>
    requesting(controller, host, context).map((key) => ({ controller, key })),
  );
  if (parents.length < 2) return [];
  const requests = parents.flatMap(({ controller, key }) => requestNamed(controller, key, context) ?? []);
  const leaders: Contender[] = [];
  for (const { controller, metadata, via } of requests.sort(byAge)) {
    const bid = bidsOf(context, controller, nameKey(metadata)).find((listener) => listener.host === host);
    if (bid && !leaders.some((leader) => isSameListener(leader.bid, bid, context.read)))
      leaders.push({ controller, metadata, via, bid });
  }
  return leaders;
});

/** What a parent may serve. A memo, since the rules that Exposures share ask it too. */
export const admit = memoInContext("admission of", (context, controller: string, key: string): Admission => {
  const { read } = context;
  const request = requestNamed(controller, key, context);
  if (!request) return { problems: [] };
  // What is live is still judged when the profile's API is not there.
  const { value, problem } = read.attempt(() => eligibilityInLine(request, context));
  if (!value) return { problems: [problem] };
  const { profile, publication, certificateProblem, problems, held } = value;
  if (!publication) return { profile, certificateProblem, problems };

  const lost: Problem[] = [];
  const hosts = publication.hosts.filter((host) => {
    if (held.includes(host)) return true;
    const self = { ...request, bid: { ...publication.socket, host } };
    const { value: conflict, problem } = read.attempt(() => outranking(self, leadersFor(context, host), read));
    const cause = problem ?? conflict;
    if (cause) lost.push(cause);
    return !cause;
  });
  const won = hosts.length > 0 ? { ...publication, hosts } : undefined;
  return { profile, publication: won, certificateProblem, problems: [...problems, ...lost] };
});

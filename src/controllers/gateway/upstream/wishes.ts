// What each Exposure asks of its backend's connections, for the rules that Exposures share.
import { digest, nameKey } from "../../../runtime/index.js";
import { EXPOSURE, shortHost, written } from "../observe/index.js";
import { indexRequests, isRouted, type Context, type Publication, type Request, type Routed } from "../publication.js";
import type { UpstreamService } from "./settings.js";

export const shardOf = ({ metadata }: Request): string => `subsets-${digest(nameKey(metadata), 1)}`;

const leadingTo = indexRequests("Exposures by Service", (request) => {
  const { namespace, name } = request.route?.service ?? {};
  return [`${name}.${namespace} shard ${shardOf(request)}`, `${name}.${namespace} profile ${request.profile}`];
});

/** Nothing for one that is refused or suspended. Nor until its CA is there, since Envoy would wait for that. */
function wishOf(key: string, context: Context): Routed<Publication> | undefined {
  const { publication, certificateProblem } = context.admit(context, EXPOSURE, key);
  if (!publication || certificateProblem || !isRouted(publication) || publication.isSuspended) return undefined;
  return !publication.ca || written(publication.ca, context.read) ? publication : undefined;
}

/** The publications that lead to a Service, among those of a shard or a profile. One that cannot be judged is left out. */
export function wishesFor(
  { host }: UpstreamService,
  among: `${"shard" | "profile"} ${string}`,
  context: Context,
): Routed<Publication>[] {
  const keys = leadingTo(EXPOSURE, `${shortHost(host)} ${among}`, context);
  // eslint-disable-next-line attempts/take-problem -- Its own derivation reports it.
  return keys.flatMap((key) => context.read.attempt(() => wishOf(key, context)).value ?? []);
}

// Publishes TLS Services through gateway pods.
import { defineController, failing, nameKey } from "../../runtime/index.js";
import type { Controller, Evidence, ParentResult, Problem } from "../../runtime/index.js";
import { EXPIRY_GAUGE } from "../certificates/expiry.js";
import {
  admit,
  advance,
  allowListOf,
  asErrors,
  backendEvidence,
  backendWarnings,
  blocks,
  certificateFor,
  clientAddressWarnings,
  durationProblems,
  EXPOSURE,
  EXPOSURE_KINDS,
  gatewayEvidence,
  gatewayFacts,
  hiddenPolicyWarnings,
  Ingress,
  isPermitted,
  lastingCollisions,
  notKnown,
  peerWarnings,
  permissionOf,
  preventsService,
  profileIfKnown,
  protocolOf,
  servedNow,
  upstreamServiceOf,
  surroundingsOf,
  unservedEvidence,
  urlsOf,
} from "../gateway/index.js";
import type { Context, Publication, Rendering, Routed, Served } from "../gateway/index.js";
import { Exposure } from "./api.js";
import { replacementFor } from "./ingress.js";
import { requestOf } from "./publisher.js";

/** What is worth saying about a route that is written, and whether its backend is out of reach. */
function findingsOn(
  publication: Routed<Publication>,
  { hasRule }: Rendering,
  served: Served,
  context: Context,
): {
  unreachable: Problem[];
  others: Problem[];
  notes: string[];
} {
  const { read } = context;
  const unreachable = backendWarnings(publication, context);
  const others = lastingCollisions(publication, publication.socket, read).map(({ problem }) => problem);
  if (!hasRule) return { unreachable, others, notes: [] };
  const around = surroundingsOf(context, upstreamServiceOf(publication, context));
  return {
    unreachable: [...unreachable, ...peerWarnings(publication, context)],
    others: [...hiddenPolicyWarnings(publication, read), ...durationProblems(publication, served, around), ...others],
    notes: around.sources.map((source) => `DestinationRule ${source} is copied beside the pods`),
  };
}

/** One that is refused and still serves an earlier version is not judged: the spec does not say what that leads to. */
function evidenceOf(
  publication: Routed<Publication> | undefined,
  urls: string[],
  problems: Problem[],
  context: Context,
): Evidence[] {
  const { read } = context;
  if (urls.length === 0) return unservedEvidence(problems, read);
  if (!publication) return [];
  const ofBackend = problems.filter(preventsService).filter(blocks).map(failing);
  const doubts = problems
    .filter(({ reason }) => reason === "BackendMayLackSidecar")
    .map(({ message }) => notKnown(message));
  return [
    ...gatewayEvidence(publication, problems, context),
    ...ofBackend,
    ...doubts,
    ...backendEvidence(publication.route.service, read),
  ];
}

function derive(exposure: Exposure, served: Served, context: Context): ParentResult<never> {
  const { read } = context;
  const request = requestOf(exposure);
  const { profile, certificateProblem, ...admission } = admit(context, EXPOSURE, nameKey(exposure.metadata));
  const admitted =
    admission.publication && !certificateProblem ? { ...admission.publication, route: request.route } : undefined;
  const { protocol, problems: unmet = [] } = admitted ? protocolOf(admitted, read) : {};
  const allowList = allowListOf(request, profileIfKnown(request.profile, read), read);
  const isPartial = admitted?.hosts.length !== request.hosts.length;
  const hasFault = isPartial || [...unmet, ...(allowList?.problems ?? [])].some(blocks);
  const replacement = replacementFor(exposure, admitted, hasFault, context);
  const { publication } = replacement;
  const { route, hasRule, ...result } = advance({ request, publication, served, allowList }, context);

  const findings = publication && route && findingsOn(publication, { hasRule }, served, context);
  const { unreachable = [], others = [], notes = [] } = findings ?? {};
  const problems = [
    admission.problems,
    unmet,
    allowList?.problems,
    unreachable,
    result.problems,
    others,
    replacement.problems,
  ].flatMap((some) => some ?? []);
  // While the backend is out of reach, or Istio ignores the server, the Ingress may be all that works.
  const isServing = route && unreachable.length === 0 && !result.pending && !problems.some(blocks);
  const urls = urlsOf(served);
  const gateway = gatewayFacts(profile, profile && certificateFor(request, profile, context)?.certificate, read);
  const lost = admitted && allowList ? read.memo(clientAddressWarnings, admitted.socket, admitted.clientAddress) : [];
  const all = [...asErrors(problems, read), ...gateway.problems, ...lost];
  return {
    ...result,
    reason: publication ? result.reason : `refused: ${problems[0]?.reason}`,
    remove: isServing && replacement.ingress ? [{ kind: Ingress, object: replacement.ingress, needs: [route] }] : [],
    problems: all,
    evidence: evidenceOf(publication, urls, all, context),
    status: { ...gateway.status, urls, upstreamProtocol: protocol },
    notes: [
      ...urls,
      ...gateway.notes,
      ...(protocol ? [`upstream protocol ${protocol}`] : []),
      ...(allowList && urls.length > 0 ? [`address ranges allowed: ${allowList.cidrs.length}`] : []),
      ...notes,
    ],
    times: gateway.times,
  };
}

/** A read that fails leaves everything as it is, unless what is live is known to have lost its permission. */
function deriveOrWithdraw(exposure: Exposure, context: Context): ParentResult<never> {
  const { read } = context;
  const served = servedNow(read);
  const { value, problem } = read.attempt(() => derive(exposure, served, context));
  if (value) return value;
  const request = requestOf(exposure);
  // The failure is thrown, by reading again.
  if (isPermitted(request, served, read)) return derive(exposure, served, context);
  const permission = permissionOf(request, served, false, read);
  return { objects: [], permission, problems: [problem], reason: "its permission was withdrawn" };
}

export const exposureController = (setting: Omit<Context, "read">): Controller =>
  defineController({
    name: EXPOSURE,
    for: Exposure,
    reads: EXPOSURE_KINDS.reads,
    writes: EXPOSURE_KINDS.writes,
    // Each is a door, or serves only one. A filter that outstayed its route would bind the host's next owner.
    doors: EXPOSURE_KINDS.writes,
    deletes: [Ingress],
    gauges: EXPIRY_GAUGE,
    derive: ({ parent, read }) => deriveOrWithdraw(parent, { ...setting, read }),
  });

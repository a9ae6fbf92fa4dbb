// How a Gateway talks to an Exposure's backend: by a DestinationRule on Istio's class, and by a BackendTLSPolicy on others.
import { generatedName, output, type Output, type Problem, type Reader } from "../../../runtime/index.js";
import { asText, createdAt, EXPOSURE, portOfService } from "../observe/index.js";
import type { Context, Publication, Routed } from "../publication.js";
import { hasTls, upstreamShared, type PortWish } from "../upstream/ports.js";
import {
  canHaveRules,
  portsIn,
  rivalryAt,
  rulesAt,
  setsTls,
  settingsSince,
  surroundingsOf,
} from "../upstream/rules.js";
import { upstreamServiceOf } from "../upstream/settings.js";
import { BackendTLSPolicy } from "./kinds.js";

export interface UpstreamObjects {
  objects: Output[];
  needs: NonNullable<Output["needs"]>;
  /** Since when they have been stored. Infinity if they are not. */
  since: number;
  problems: Problem[];
  /** The port keeps the TLS of a former route for now. */
  keepsTls?: boolean;
}

const NOTHING_TO_SAY: UpstreamObjects = { objects: [], needs: [], since: 0, problems: [] };

const TOP_LEVEL_TAKEN: Problem = {
  severity: "Error",
  reason: "RuleConflict",
  message: "Another DestinationRule has the trafficPolicy for this Service and these pods, and Istio uses only one",
  remedy: "Remove its trafficPolicy, or its workloadSelector so that it is copied.",
};

export function asRule(publication: Routed<Publication>, wish: PortWish, context: Context): UpstreamObjects {
  const { read } = context;
  if (wish.isPlain && !canHaveRules(read)) return NOTHING_TO_SAY;
  const upstreamService = upstreamServiceOf(publication, context);
  const objects = rulesAt(context, upstreamService, "");
  const rule = objects.at(-1);
  const settings = portsIn(rule?.object).get(wish.port);
  if (!rule || !settings) return { ...NOTHING_TO_SAY, objects };
  const around = surroundingsOf(context, upstreamService);
  const { problems, needs } = rivalryAt(upstreamService, context);
  if (around.hasTopLevelPolicy) problems.push(TOP_LEVEL_TAKEN);
  // To give someone's route other settings is a nuisance. To take its TLS away would be a leak.
  const shared = upstreamShared(publication, read);
  if (shared) problems.push(!hasTls(wish.policy) && setsTls(around) ? { ...shared, severity: "Error" } : shared);
  const keepsTls = hasTls(settings) && !hasTls(wish.policy);
  // A route that is to do without the rule must not go when that does.
  return {
    objects,
    needs: keepsTls ? [] : needs(rule),
    keepsTls,
    since: settingsSince(rule, settings, read),
    problems,
  };
}

export function asPolicy({ route, ca }: Routed<Publication>, read: Reader): UpstreamObjects {
  if (!ca) return NOTHING_TO_SAY;
  // A policy names its port, and one that names none demands TLS on all of them.
  const { value: port, problem } = portOfService(route.service, read);
  if (problem) return { ...NOTHING_TO_SAY, problems: [{ ...problem, severity: "Error" }] };
  const { namespace, name } = route.service;
  const hostname = route.tls.serverName;
  const spec = {
    targetRefs: [{ group: "", kind: "Service", name, sectionName: asText(port.name) || undefined }],
    validation: {
      hostname,
      // Some gateways only send the hostname, and check no name without this.
      subjectAltNames: [{ type: "Hostname", hostname }],
      caCertificateRefs: [{ group: "", kind: ca.kind.kind, name: ca.object.metadata.name }],
    },
  };
  const metadata = { namespace, name: generatedName([name, String(route.service.port)], EXPOSURE) };
  const policy = output(BackendTLSPolicy, { metadata, spec }, { shared: true, needs: [ca] });
  const live = read.output(BackendTLSPolicy, metadata);
  return { objects: [policy], needs: [policy], since: live ? createdAt(live) : Infinity, problems: [] };
}

import {
  byAge,
  ConfigMap,
  defineController,
  equal,
  generatedName,
  Namespace,
  output,
  refTo,
} from "../../runtime/index.js";
import type { Controller, ControllerGroup, Output, Problem, Reader, Ref, Result } from "../../runtime/index.js";
import { ISTIO_NAMESPACE } from "../istio/flags.js";
import { InferenceMTLS, InferenceService, PeerAuthentication } from "./api.js";
import { canonicalMode, modeOf, type Mode } from "./modes.js";
import { activatorOutsideMesh, outsideMesh, servingPortOpen, shadowedBy } from "./warnings.js";

interface Census {
  /** The modes of the services that count. */
  served: Mode[];
  skipped: number;
  unknown: Problem[];
}

function censusOf({ spec }: InferenceMTLS, namespace: string, read: Reader): Census {
  const wanted = spec.deploymentModes.map(canonicalMode);
  const census: Census = { served: [], skipped: 0, unknown: [] };
  for (const service of read.list(InferenceService, { namespace })) {
    const reading = modeOf(service, spec.kserveNamespace, read);
    if (!reading.mode) {
      const message = `InferenceService ${namespace}/${service.metadata.name}: ${reading.unknown}`;
      const remedy = "Use Knative, Standard or ModelMesh. Existing protection stays meanwhile.";
      census.unknown.push({ severity: "Warning", reason: "UnknownMode", object: refTo(service), message, remedy });
    } else if (wanted.includes(reading.mode)) census.served.push(reading.mode);
    else census.skipped++;
  }
  return census;
}

function policyName({ metadata, spec }: InferenceMTLS, component: string): string {
  const name = spec.policyName ?? `${metadata.name}-${component}`;
  return name.length <= 253 ? name : generatedName([metadata.name, component]);
}

function peerAuthentication(parent: InferenceMTLS, namespace: string, component: string): Output {
  const { mode, plaintextPorts, adopt } = parent.spec;
  const selector = { matchLabels: { component } };
  const ports = Object.fromEntries(plaintextPorts.map((port) => [port, { mode: "PERMISSIVE" }]));
  return output(
    PeerAuthentication,
    {
      metadata: { namespace, name: policyName(parent, component) },
      spec: { selector, mtls: { mode }, portLevelMtls: plaintextPorts.length > 0 ? ports : undefined },
    },
    // Narrowing someone's namespace-wide policy would unprotect all their other pods.
    { adopt: (existing) => adopt && equal(existing.spec?.selector, selector) },
  );
}

/** The older InferenceMTLS that already covers these pods. */
function olderRival(
  parent: InferenceMTLS,
  namespace: string,
  component: string,
  read: Reader,
): InferenceMTLS | undefined {
  const covers = (rival: InferenceMTLS): boolean =>
    !rival.metadata.deletionTimestamp &&
    rival.spec.components.some((theirs) => theirs === component) &&
    read.selectsNamespace(rival.spec.namespaceSelectors, namespace) &&
    censusOf(rival, namespace, read).served.length > 0;
  return read
    .list(InferenceMTLS)
    .filter((rival) => byAge(rival, parent) < 0 && covers(rival))
    .sort(byAge)[0];
}

function protect(parent: InferenceMTLS, namespace: string, census: Census, read: Reader): Result {
  const [objects, keep, problems] = [[] as Output[], [] as Ref[], outsideMesh(namespace, read)];
  const existing = read.outputs(PeerAuthentication);
  for (const component of new Set(parent.spec.components)) {
    const rival = olderRival(parent, namespace, component, read);
    const name = policyName(rival ?? parent, component);
    const successor = read.output(PeerAuthentication, { namespace, name });
    const former = existing.filter((p) => p.spec?.selector?.matchLabels?.component === component && p !== successor);
    // A policy that is renamed or outranked stays until the one that replaces it exists.
    if (!successor || !read.ownerOf(PeerAuthentication, successor)) keep.push(...former.map((policy) => refTo(policy)));
    if (rival) {
      const message = `The older InferenceMTLS ${rival.metadata.name} already covers the ${component} pods of Namespace ${namespace}`;
      const object = refTo(Namespace, { name: namespace });
      problems.push({
        severity: "Error",
        reason: "Conflict",
        object,
        message,
        remedy: "Narrow or delete one of the two.",
      });
    } else {
      objects.push(peerAuthentication(parent, namespace, component));
      problems.push(...shadowedBy(namespace, name, component, read));
    }
  }
  if (parent.spec.mode === "STRICT" && census.served.includes("Knative")) problems.push(...activatorOutsideMesh(read));
  return { objects, keep, problems };
}

function controller(rootNamespace: string): Controller {
  return defineController({
    name: "mtls",
    for: InferenceMTLS,
    each: Namespace,
    reads: [InferenceService, ConfigMap, PeerAuthentication],
    writes: [PeerAuthentication],
    prepare: ({ parent }) => ({ shared: null, problems: servingPortOpen(parent.spec.plaintextPorts) }),

    derive({ parent, item: { metadata }, read }): Result {
      const { name } = metadata;
      if (!read.selectsNamespace(parent.spec.namespaceSelectors, name)) return { reason: "namespace not selected" };
      if (metadata.deletionTimestamp) return { keep: true, reason: "namespace terminating" };
      const census = censusOf(parent, name, read);
      const { served, skipped, unknown } = census;
      const counts = { services: served.length, skippedByMode: skipped, unknownMode: unknown.length };
      // A service of unknown mode may be one that counts: what is there stays, and is still repaired.
      if (served.length === 0 && (unknown.length === 0 || read.outputs(PeerAuthentication).length === 0)) {
        return { counts, problems: unknown, reason: "no InferenceService in a selected deployment mode" };
      }
      if (name === rootNamespace) {
        const message = `Namespace ${name} is Istio's root namespace, where a policy with a selector is ignored, so none is written`;
        const [object, remedy] = [refTo(Namespace, { name }), "Move the InferenceServices to another namespace."];
        const problems: Problem[] = [
          ...unknown,
          { severity: "Warning", reason: "RootNamespace", object, message, remedy },
        ];
        return { counts, problems, reason: "Istio's root namespace" };
      }
      const result = protect(parent, name, census, read);
      return { ...result, counts, problems: [...unknown, ...(result.problems ?? [])] };
    },

    status: ({ status }) => ({
      ...status,
      counts: { services: 0, skippedByMode: 0, unknownMode: 0, ...status.counts },
    }),
  });
}

export const mtls: ControllerGroup = {
  name: "mtls",
  flags: [ISTIO_NAMESPACE],
  controllers: (settings) => [controller(settings.flag(ISTIO_NAMESPACE))],
};

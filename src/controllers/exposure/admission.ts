import {
  describeRef,
  generatedName,
  nameKey,
  refTo,
  type Kind,
  type ObjectName,
  type Problem,
  type Reader,
} from "../../runtime/index.js";
import type { GatewayProfile } from "../gateway/api.js";
import { Backend, isAlias } from "../gateway/backend.js";
import { EXPOSURE, tenureOf, type Listener, type Tenure } from "../gateway/hosts.js";
import type { Holder } from "../gateway/listeners.js";
import { allowsBackend, allowsHost, hostPatterns, namespaceRefusal, profileNamed } from "../gateway/profile.js";
import { selectorOf, selectsWithin, serversOf } from "../gateway/servers.js";
import { livePolicies } from "../gateway/sharing.js";
import { Gateway, VirtualService } from "../istio/traffic.js";
import { backendOf, namespaceOf, PROFILE_ANNOTATION, wantedHosts, type Exposure } from "./api.js";
import { credentialsFor, type Credentials } from "./credentials.js";

/** What an Exposure may serve as things stand, before those who wait for the same hosts are considered. */
export interface Admission {
  /** Undefined if it is missing, or refuses the Exposure as a whole. */
  profile?: GatewayProfile;
  /** The hosts that are allowed, and that nobody else holds. Empty while anything else is in the way. */
  listeners: (Listener & Pick<Tenure, "is">)[];
  /** The hosts for which it keeps its place in line: a failed read alone must not give them to someone younger. */
  bids: Listener[];
  credentials?: Credentials;
  problems: Problem[];
}

/** Where the Gateway and the VirtualService go. */
export const routeName = (exposure: Exposure): { namespace: string; name: string } => ({
  namespace: namespaceOf(exposure),
  name: exposure.spec.objectName ?? generatedName([exposure.metadata.name], EXPOSURE),
});

/** Known before anything is written, so that an Exposure which cannot have its objects changes no traffic. */
export function nameConflicts(exposure: Exposure, read: Reader): Problem[] {
  return [Gateway, VirtualService].flatMap((kind: Kind): Problem[] => {
    const existing = read.get(kind, routeName(exposure));
    const owner = existing && read.ownerOf(kind, existing);
    if (!existing || (owner ? nameKey(owner) === nameKey(exposure.metadata) : exposure.spec.adopt)) return [];
    const object = refTo(kind, existing.metadata);
    if (!owner && existing.metadata.annotations?.[PROFILE_ANNOTATION]) {
      const message = `${describeRef(object)} belongs to another instance of this operator, or did`;
      const remedy =
        "Label the Exposure for that instance, or delete the object. If it has no owner now, set spec.adopt.";
      return [{ severity: "Error", reason: "Conflict", object, message, remedy }];
    }
    const message = `${describeRef(object)} ${owner ? `is held by ${nameKey(owner)}` : "already exists and is not ours"}`;
    const remedy = owner ? "Change spec.objectName." : "Delete it, or set spec.adopt.";
    return [{ severity: "Error", reason: "Conflict", object, message, remedy }];
  });
}

/**
 * Why the profile does not let this namespace point at a Service. Without a profile, only an alias is refused.
 * A Service that cannot be read gives a problem with `failedRead`.
 */
export function backendRefusal(
  profile: GatewayProfile | undefined,
  namespace: string,
  backend: Required<ObjectName>,
  read: Reader,
): Problem | undefined {
  const refuse = (message: string, remedy: string): Problem => {
    return { severity: "Error", reason: "BackendNotAllowed", message, remedy };
  };
  if (profile && !allowsBackend(profile, namespace, backend.namespace)) {
    return refuse(
      `GatewayProfile ${profile.metadata.name} does not allow backends in the namespace ${backend.namespace}`,
      "Use a Service in the Exposure's own namespace, or have that one added to spec.allow.backendNamespaces.",
    );
  }
  const { value: service, problem } = read.attempt(() => read.get(Backend, backend));
  if (!isAlias(service)) return problem;
  return refuse(
    `Service ${nameKey(backend)} is an ExternalName, which could lead out of the allowed namespaces`,
    "Name the Service that it stands for in spec.service.",
  );
}

const hostRefusal = (profile: GatewayProfile, namespace: string, host: string): Problem => ({
  severity: "Error",
  reason: "HostNotAllowed",
  message: `GatewayProfile ${profile.metadata.name} does not allow the host ${host} in the namespace ${namespace}`,
  remedy: `Use a host that matches ${hostPatterns(profile, namespace).join(" or ")}, or have it added to spec.allow.hosts.`,
});

/** A foreign Gateway of the wanted name is no rival: it is either adopted, or reported as a Conflict. */
const speaksFor =
  (exposure: Exposure) =>
  ({ owner, metadata }: Holder): boolean =>
    owner
      ? owner.controller === EXPOSURE && nameKey(owner) === nameKey(exposure.metadata)
      : nameKey(metadata) === nameKey(routeName(exposure));

function alreadyPassesThrough(exposure: Exposure, profile: GatewayProfile, read: Reader): boolean {
  const gateway = read.get(Gateway, routeName(exposure));
  if (!gateway || !selectsWithin(profile.spec.selector, selectorOf(gateway))) return false;
  return serversOf(gateway).some(({ traffic }) => traffic === "tcp");
}

/** Permission comes first, so that no Secret is read for one who is refused, and no such read delays a withdrawal. */
export function admit(exposure: Exposure, read: Reader): Admission {
  const namespace = namespaceOf(exposure);
  const { value: profile, problem } = profileNamed(exposure.spec.gatewayProfile, read);
  if (!profile) return { listeners: [], bids: [], problems: [problem] };
  const refusal =
    namespaceRefusal(profile, namespace, read) ?? backendRefusal(profile, namespace, backendOf(exposure), read);
  if (refusal && !refusal.failedRead) return { listeners: [], bids: [], problems: [refusal] };

  const { port, selector } = profile.spec;
  const socket = { namespace: profile.spec.namespace, selector, port };
  const { listeners, problems }: Omit<Admission, "bids"> = { listeners: [], problems: [] };
  for (const host of wantedHosts(exposure)) {
    const { is, problem }: Tenure = allowsHost(profile, namespace, host)
      ? tenureOf({ ...socket, host }, speaksFor(exposure), read)
      : { is: "taken", problem: hostRefusal(profile, namespace, host) };
    if (problem) problems.push(problem);
    if (is !== "taken") listeners.push({ ...socket, host, is });
  }
  if (listeners.length === 0) return { profile, listeners, bids: [], problems };

  const lockout = exposure.spec.tls.mode === "Passthrough" ? livePolicies(selector, read) : undefined;
  if (lockout) problems.push(lockout);
  const hosts = listeners.map(({ host }) => host);
  const credentials = credentialsFor(exposure, profile, hosts, read);
  const obstacles = [...(refusal ? [refusal] : []), ...credentials.problems];
  problems.push(...obstacles);
  if (lockout && !alreadyPassesThrough(exposure, profile, read)) obstacles.push(lockout);
  return {
    profile,
    credentials,
    listeners: obstacles.length > 0 ? [] : listeners,
    bids: obstacles.every(({ failedRead }) => failedRead) ? hosts.map((host) => ({ ...socket, host })) : [],
    problems,
  };
}

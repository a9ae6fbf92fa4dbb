import { matchesSelector, own, type Labels } from "../../runtime/index.js";
import type { Gateway, VirtualService } from "../istio/traffic.js";
import { asFields, asLabels, asText, fieldsIn, textsIn } from "./unchecked.js";

/** One server of an Istio Gateway. */
export interface Server {
  port: number;
  portName: string;
  /** In lower case. `namespace` is whose routes may attach, or `*`. */
  hosts: { namespace: string; host: string }[];
  /** `tcp` includes passthrough: the gateway sees no request there, so a policy cannot test hosts or paths. */
  traffic: "http" | "redirect" | "tcp";
  /** Whether TLS ends at the gateway or passes it. Undefined for plain text. */
  tls?: "ends" | "passes";
  bind: string;
  credentialName: string;
}

const HTTP_PROTOCOLS = ["HTTP", "HTTP2", "GRPC", "GRPC-WEB", "HTTPS"];

export function serversOf({ metadata, spec }: Gateway): Server[] {
  return fieldsIn(spec?.servers).map((server) => {
    const [port, tls] = [asFields(server.port), asFields(server.tls)];
    const protocol = asText(port.protocol).toUpperCase();
    // PASSTHROUGH is the zero value, so Go clients store it as `tls: {}`.
    const isTls = protocol === "HTTPS" || protocol === "TLS";
    const passesThrough = isTls && (asText(tls.mode) || "PASSTHROUGH").endsWith("PASSTHROUGH");
    const redirects = protocol !== "HTTPS" && tls.httpsRedirect === true;
    const hosts = textsIn(server.hosts).map((entry) => {
      const slash = entry.indexOf("/");
      const prefix = slash < 0 ? "*" : entry.slice(0, slash);
      return {
        namespace: prefix === "." ? (metadata.namespace ?? "") : prefix,
        host: entry.slice(slash + 1).toLowerCase(),
      };
    });
    const traffic = passesThrough || !HTTP_PROTOCOLS.includes(protocol) ? "tcp" : redirects ? "redirect" : "http";
    const number = typeof port.number === "number" ? port.number : 0;
    const [bind, credentialName] = [asText(server.bind), asText(tls.credentialName)];
    return {
      port: number,
      portName: asText(port.name),
      hosts,
      traffic,
      tls: passesThrough ? "passes" : isTls ? "ends" : undefined,
      bind,
      credentialName,
    };
  });
}

export const selectorOf = ({ spec }: Gateway): Labels => asLabels(spec?.selector);

export const hostsOf = (gateway: Gateway): string[] =>
  serversOf(gateway).flatMap(({ hosts }) => hosts.map(({ host }) => host));

export const routedHostsOf = ({ spec }: VirtualService): string[] =>
  textsIn(spec?.hosts).map((host) => host.toLowerCase());

/** Istio reads a name without a slash as `name`, or as `name.namespace` and whatever follows. */
function gatewayKey(reference: string, ownNamespace: string): string {
  if (reference.includes("/")) return reference.replace(/^\.\//, `${ownNamespace}/`);
  const [name, namespace = ownNamespace] = reference.split(".");
  return `${namespace}/${name}`;
}

/** The Gateways that a VirtualService is bound to, as `namespace/name`. */
export const gatewaysOf = ({ metadata, spec }: VirtualService): string[] =>
  textsIn(spec?.gateways)
    .filter((name) => name !== "mesh")
    .map((name) => gatewayKey(name, metadata.namespace ?? ""));

/** Whether pods in a namespace can see an Istio object, going by its own `exportTo`. */
export function isExportedTo(
  { metadata, spec }: { metadata: { namespace?: string }; spec?: { exportTo?: unknown } },
  namespace: string,
): boolean {
  const audience = textsIn(spec?.exportTo).map((entry) => (entry === "." ? metadata.namespace : entry));
  return audience.length === 0 || audience.includes("*") || audience.includes(namespace);
}

/** The wildcards that match a host, the narrowest first. */
export function wildcardsOver(host: string): string[] {
  const labels = host.split(".");
  return labels.map((_, index) => ["*", ...labels.slice(index + 1)].join("."));
}

/** Pods are not watched, so two selectors are taken to share some unless they contradict. */
export const mayOverlap = (a: Labels, b: Labels): boolean =>
  Object.entries(a).every(([key, value]) => (own(b, key) ?? value) === value);

/** Whether `outer` selects every pod that `inner` does. */
export const selectsWithin = (inner: Labels, outer: Labels): boolean => matchesSelector({ matchLabels: outer }, inner);

export const describeSelector = (selector: Labels): string =>
  Object.entries(selector)
    .map((label) => label.join("="))
    .sort()
    .join(",");

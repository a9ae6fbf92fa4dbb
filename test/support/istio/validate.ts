// What istiod's validation rejects, beyond what Istio's CRDs do, for the fields that Meshwright can write.
import { isIP } from "node:net";
import type { AnyObject } from "../../../src/runtime/index.js";

const LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/i;

/** Whether `pattern`, which may begin with a wildcard, covers `host`. */
export const hostMatches = (pattern: string, host: string) =>
  pattern.startsWith("*")
    ? host.toLowerCase().endsWith(pattern.slice(1).toLowerCase())
    : pattern.toLowerCase() === host.toLowerCase();

function isHost(host: string) {
  const labels = host.replace(/^\*\./, "").split(".");
  return host === "*" || (host.length <= 255 && labels.every((l) => LABEL.test(l)) && !/^\d+$/.test(labels.at(-1)!));
}

function isCidr(text: string) {
  const [address, length, ...rest] = text.split("/");
  const bits = { 4: 32, 6: 128 }[isIP(address)];
  return !!bits && rest.length === 0 && (length === undefined || (/^\d+$/.test(length) && Number(length) <= bits));
}

function* exportFaults({ metadata, spec: { exportTo = [], workloadSelector } }) {
  const names = exportTo.map((entry) => (entry === "." ? metadata.namespace : entry));
  if (new Set(names).size < names.length) yield "exportTo names a namespace twice";
  if (names.includes("*") && names.length > 1) yield "exportTo mixes * with namespaces";
  if (workloadSelector && names.some((name) => name !== metadata.namespace)) {
    yield "a rule with a workloadSelector is exported beyond its namespace";
  }
}

function* gatewayFaults({ metadata, spec: { servers = [] } }) {
  if (!LABEL.test(metadata.name)) yield "the name is no DNS label";
  if (servers.length === 0) yield "no server";
  if (new Set(servers.map(({ port }) => port?.name)).size < servers.length) yield "port names repeat";
  for (const { hosts = [], port = {}, tls } of servers) {
    if (hosts.length === 0) yield "a server has no host";
    for (const host of hosts) if (!isHost(host.replace(/^(\*|\.|[-a-z0-9]+)\//, ""))) yield `bad host ${host}`;
    if (!port.name || !(port.number > 0 && port.number < 65536)) yield "a port lacks a name or a number";
    if (["HTTPS", "TLS"].includes(port.protocol) && !tls) yield `${port.protocol} without tls`;
    if (tls?.mode === "SIMPLE" && !tls.credentialName && !tls.serverCertificate) yield "SIMPLE without a certificate";
  }
}

function* routeFaults(object) {
  const { hosts = [], http = [], tls = [], tcp = [] } = object.spec;
  yield* exportFaults(object);
  if (hosts.length === 0) yield "no host";
  for (const name of object.spec.gateways ?? []) if (/\/.*\./.test(name)) yield `bad gateway ${name}`;
  if (new Set(hosts).size < hosts.length) yield "hosts repeat";
  for (const host of hosts) if (!isHost(host)) yield `bad host ${host}`;
  if (http.length + tls.length + tcp.length === 0) yield "no route";
  for (const { route, directResponse, redirect, rewrite } of http) {
    if ([route?.length, directResponse, redirect].filter(Boolean).length !== 1) yield "a rule needs exactly one action";
    if (rewrite && !route) yield "a rewrite without a route";
  }
  for (const { sniHosts = [] } of tls.flatMap(({ match = [{}] }) => match)) {
    if (sniHosts.length === 0) yield "a TLS match without sniHosts";
    for (const sni of sniHosts) if (!hosts.some((host) => hostMatches(host, sni))) yield `SNI ${sni} is not a host`;
  }
  for (const { destination } of [...http, ...tls, ...tcp].flatMap(({ route = [] }) => route)) {
    if (!isHost(destination.host)) yield `bad destination ${destination.host}`;
    if (destination.subset !== undefined && !LABEL.test(destination.subset)) yield "bad subset name";
  }
}

function* ruleFaults(object) {
  const { host, trafficPolicy, subsets = [] } = object.spec;
  yield* exportFaults(object);
  if (!isHost(host)) yield `bad host ${host}`;
  for (const { name } of subsets) if (!LABEL.test(name)) yield "bad subset name";
  for (const policy of [trafficPolicy, ...subsets.map((subset) => subset.trafficPolicy)]) {
    const { tls = {}, loadBalancer, outlierDetection } = policy ?? {};
    if (tls.insecureSkipVerify && (tls.credentialName || tls.caCertificates || tls.subjectAltNames)) {
      yield "insecureSkipVerify with something to verify";
    }
    if (tls.credentialName && tls.caCertificates) yield "credentialName with caCertificates";
    if (loadBalancer?.localityLbSetting?.failoverPriority && !outlierDetection)
      yield "failover without outlierDetection";
  }
}

function* policyFaults({ spec: { action, rules = [] } }) {
  if (action === "DENY" && rules.length === 0) yield "DENY without rules";
  for (const { source = {} } of rules.flatMap(({ from = [] }) => from)) {
    if (Object.values<string[]>(source).flat().length === 0) yield "an empty source";
    const blocks = Object.entries<string[]>(source).flatMap(([key, list]) => (/ipBlocks$/i.test(key) ? list : []));
    for (const block of blocks) if (!isCidr(block)) yield `bad CIDR ${block}`;
  }
  for (const { operation = {} } of rules.flatMap(({ to = [] }) => to)) {
    if (Object.values<string[]>(operation).flat().length === 0) yield "an empty operation";
    for (const path of operation.paths ?? []) {
      if (path === "" || /[{}]/.test(path.replace(/\{\*\*?\}/g, ""))) yield `bad path ${path}`;
    }
  }
}

const FAULTS = {
  Gateway: gatewayFaults,
  VirtualService: routeFaults,
  DestinationRule: ruleFaults,
  AuthorizationPolicy: policyFaults,
};

/** Why istiod would reject an object. Empty for one that it accepts, and for other kinds. */
export const faultsIn = (object: AnyObject): string[] => [...(FAULTS[object.kind]?.({ spec: {}, ...object }) ?? [])];

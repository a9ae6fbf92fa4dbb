// allowFrom: a filter on each host's own chain. An AuthorizationPolicy would cut every other host's connections at each edit.
import { equal, generatedName, isRecord, nameKey, output } from "../../../runtime/index.js";
import type { ObjectName, Output, Problem, Reader } from "../../../runtime/index.js";
import { EnvoyFilter } from "../../istio/traffic.js";
import { asFields, asLabels, asText, createdAt, recordsIn, hostsIn } from "../observe/index.js";
import type { ListenerGroup, Fields, Pods } from "../observe/index.js";
import type { ClientAddress } from "../profile/api.js";
import type { Request } from "../publication.js";
import { oncePer, oncePerPair } from "./once.js";
import { losesRange } from "./policy-rules.js";
import { NARROWED_AT, stampAt } from "./stamps.js";

export interface Filter extends Pick<Pods, "namespace" | "selector"> {
  host: string;
  /** Which address it tests. One that admits nobody tests none. */
  clientAddress?: ClientAddress;
}

export interface LiveFilter extends Filter {
  cidrs: readonly string[];
  /** When it was made, or last lost a range. */
  narrowedAt: number;
}

export function whyUnguardable(read: Reader): Problem | undefined {
  const { problem } = read.attempt(() => read.require(EnvoyFilter));
  return (
    problem && {
      ...problem,
      failedRead: undefined,
      reason: "AllowListNotEnforced",
      message: `allowFrom cannot be enforced, so nothing is served. ${problem.message}`,
    }
  );
}

const patchOf = ({ spec }: EnvoyFilter): Fields => recordsIn(spec?.configPatches)[0] ?? {};

const at = (value: unknown, path: string): unknown =>
  path.split(".").reduce((parent, key) => asFields(parent)[key], value);

const NO_PRINCIPALS: readonly unknown[] = [];

function principalsIn(filter: EnvoyFilter): readonly unknown[] {
  const principals = at(patchOf(filter), "patch.value.typed_config.rules.policies.listed.principals");
  return Array.isArray(principals) ? principals : NO_PRINCIPALS;
}

function addressTestedBy(filter: EnvoyFilter): ClientAddress | undefined {
  const principal = principalsIn(filter).find(isRecord);
  if (!principal) return undefined;
  return "remote_ip" in principal ? "Forwarded" : "Peer";
}

const cidrsOf = oncePer((principals: readonly unknown[]): readonly string[] => {
  const ranges = recordsIn(principals).map((principal) => asFields(principal.remote_ip ?? principal.direct_remote_ip));
  return ranges.map(({ address_prefix, prefix_len }) => `${asText(address_prefix)}/${Number(prefix_len)}`);
});

const cidrsIn = (filter: EnvoyFilter): readonly string[] => cidrsOf(principalsIn(filter));

const principalsUnder = (field: string): ((cidrs: readonly string[]) => object[]) =>
  oncePer((cidrs) =>
    cidrs.map((cidr) => ({
      [field]: { address_prefix: cidr.replace(/\/\d+$/, ""), prefix_len: Number(/\d+$/.exec(cidr)) },
    })),
  );

const PRINCIPALS = { Forwarded: principalsUnder("remote_ip"), Peer: principalsUnder("direct_remote_ip") };

const isNarrowed = oncePerPair(losesRange);

const filterIn = (filter: EnvoyFilter): LiveFilter => ({
  namespace: filter.metadata.namespace ?? "",
  selector: asLabels(filter.spec?.workloadSelector?.labels),
  host: asText(at(patchOf(filter), "match.listener.filterChain.sni")),
  clientAddress: addressTestedBy(filter),
  cidrs: cidrsIn(filter),
  narrowedAt: Date.parse(filter.metadata.annotations?.[NARROWED_AT] ?? "") || createdAt(filter),
});

export function filterName({ metadata }: Request, { namespace, selector, host }: Filter): Required<ObjectName> {
  return { namespace, name: generatedName(["allow", host], nameKey(metadata), selector) };
}

export function filterFor(request: Request, filter: Filter, cidrs: readonly string[], read: Reader): Output {
  const { selector, host, clientAddress } = filter;
  const principals = PRINCIPALS[clientAddress ?? "Peer"](cidrs);
  const rules = {
    action: "ALLOW",
    ...(principals.length > 0 && { policies: { listed: { permissions: [{ any: true }], principals } } }),
  };
  const typed_config = {
    "@type": "type.googleapis.com/envoy.extensions.filters.network.rbac.v3.RBAC",
    stat_prefix: "allow_from.",
    rules,
  };
  const patch = {
    applyTo: "NETWORK_FILTER",
    // The port is left out: a filter that missed its listener would admit everyone.
    match: { context: "GATEWAY", listener: { filterChain: { sni: host } } },
    patch: { operation: "INSERT_FIRST", value: { name: "envoy.filters.network.rbac", typed_config } },
  };
  const content = {
    metadata: filterName(request, filter),
    spec: { workloadSelector: { labels: selector }, configPatches: [patch] },
  };
  const live = read.output(EnvoyFilter, content.metadata);
  const testsOther = live && (addressTestedBy(live) ?? clientAddress) !== clientAddress;
  const revokes = !!live && (testsOther || isNarrowed(cidrsIn(live), cidrsIn(content as EnvoyFilter)));
  const stamp = revokes ? stampAt(read.now()) : live?.metadata.annotations?.[NARROWED_AT];
  const metadata = { ...content.metadata, annotations: stamp ? { [NARROWED_AT]: stamp } : undefined };
  return output(EnvoyFilter, { ...content, metadata }, { revokes, urgent: !live || revokes });
}

export const liveFilters = (read: Reader): LiveFilter[] => read.outputs(EnvoyFilter).map(filterIn);

export const isBefore = ({ selector, host }: Filter, listenerGroup: ListenerGroup): boolean =>
  equal(selector, listenerGroup.reach.selector) && hostsIn(listenerGroup).includes(host);

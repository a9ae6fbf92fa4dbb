// istiod copies all of a Service's subsets for each rule that it merges, so a rule per Exposure costs their number
// squared. The Exposures of a Service therefore share sixteen rules, and each one's name decides which it is in.
import {
  byAge,
  compareText,
  defineIndex,
  digest,
  equal,
  generatedName,
  output,
  refTo,
  timestamp,
} from "../../../runtime/index.js";
import type { Output, Problem, Reader, Ref } from "../../../runtime/index.js";
import { DestinationRule } from "../../istio/traffic.js";
import { isRoutedTo, upstreamsUsedBy } from "../handover.js";
import { createdAt, lacksCrd, shortHost, type Route } from "../observe/index.js";
import { memoInContext, type Context } from "../publication.js";
import { durationsAt } from "./duration.js";
import { inheritanceAt, podsOf, subsetsIn, type Inheritance, type RuleContent } from "./inherited.js";
import { hasTls, mayHaveFormerRequests, winnersAt } from "./ports.js";
import {
  podsAt,
  upstreamServiceOf,
  subsetFor,
  type UpstreamService,
  type Subset,
  type TrafficPolicy,
} from "./settings.js";
import { wishesFor } from "./wishes.js";

/** When a subset, or a port, was last added. */
const ADDED_AT = "meshwright.dev/subset-added-at";
/** The ports whose settings are ours, and not copied. */
const PORTS = "meshwright.dev/ports";

export const isRule = ({ kind }: Output): boolean => kind === DestinationRule;

const ruleName = ({ host, selector }: UpstreamService, part: string): string =>
  generatedName([...host.split(".", 2).reverse(), part], host, selector);

/** Each is filed under its subsets, and under its upstream service. */
const ourRules = defineIndex({
  name: "our rules",
  over: DestinationRule,
  entries(rule, read) {
    const { namespace = "", name, creationTimestamp } = rule.metadata;
    if (!read.ownerOf(DestinationRule, rule)) return [];
    const upstreamService = { namespace, selector: podsOf(rule) ?? {}, host: rule.spec?.host ?? "" };
    const keys = podsOf(rule) ? [digest(upstreamService), ...subsetsIn(rule).map((subset) => subset.name)] : [];
    return keys.map((key) => [key, { upstreamService, metadata: { namespace, name, creationTimestamp } }] as const);
  },
});

export interface Surroundings extends Inheritance {
  /** For passthrough routes, where it can be set. */
  maxDuration?: string;
}

export const surroundingsOf = memoInContext(
  "others' rules and routes for",
  ({ read, mesh }, upstreamService: UpstreamService): Surroundings => {
    const inheritance = inheritanceAt(upstreamService, mesh.istioNamespace, read);
    const durations = durationsAt(upstreamService, read);
    const isAgreed = durations.length === 1 && !inheritance.hasTopLevelPolicy;
    return { ...inheritance, maxDuration: (isAgreed && durations[0]) || undefined };
  },
);

/** Whether someone's rule for the Service says anything of TLS to these pods. */
export const setsTls = ({ selected }: Surroundings): boolean =>
  JSON.stringify(selected?.trafficPolicy ?? {}).includes('"tls"');

/** A subset stays while a route leads to it. */
function subsetsOf(
  upstreamService: UpstreamService,
  shard: string,
  live: DestinationRule | undefined,
  context: Context,
): Subset[] {
  const wanted = wishesFor(upstreamService, `shard ${shard}`, context)
    .filter(
      (publication) => !publication.socket.parent && equal(upstreamServiceOf(publication, context), upstreamService),
    )
    .map((publication) => subsetFor(publication, upstreamService));
  const isWanted = (name: string): boolean => wanted.some((subset) => subset.name === name);
  const kept = subsetsIn(live).filter(({ name }) => !isWanted(name) && isRoutedTo(name, context.read));
  return [...kept, ...wanted].sort((a, b) => compareText(a.name, b.name));
}

type PortPolicy = NonNullable<TrafficPolicy["portLevelSettings"]>[number];

/** Our settings in a rule, by port. */
export function portsIn(rule: DestinationRule | undefined): Map<number, PortPolicy> {
  const ours = rule?.metadata.annotations?.[PORTS]?.split(",").map(Number) ?? [];
  const entries = rule?.spec?.trafficPolicy?.portLevelSettings ?? [];
  return new Map(
    entries.flatMap((entry) => (ours.includes(entry.port?.number ?? 0) ? [[entry.port?.number ?? 0, entry]] : [])),
  );
}

/** Whether a rule has a subset, or our settings for a port, with TLS if `wanted` has that. */
function has(rule: DestinationRule, wanted: Subset | PortPolicy): boolean {
  if ("name" in wanted) return subsetsIn(rule).some(({ name }) => name === wanted.name);
  const present = portsIn(rule).get(wanted.port?.number ?? 0);
  return !!present && (!hasTls(wanted) || hasTls(present));
}

/** For routes of Gateway API. A port keeps its settings while a route leads to it, and its TLS while a request may count on that. */
function portsOf(upstreamService: UpstreamService, live: DestinationRule | undefined, context: Context): PortPolicy[] {
  const ports = new Map(
    [...portsIn(live)].filter(([port]) => isRoutedTo(`${shortHost(upstreamService.host)}:${port}`, context.read)),
  );
  // Someone's rule for the Service could wrap a plain connection in TLS.
  const inheritsTls = setsTls(surroundingsOf(context, upstreamService));
  for (const wish of winnersAt(context, upstreamService, digest(upstreamService))) {
    const { port, policy, isPlain } = wish;
    const losesTls = hasTls(ports.get(port)) && !hasTls(policy);
    if (losesTls && mayHaveFormerRequests(upstreamService, wish, context)) continue;
    if (isPlain && !inheritsTls) ports.delete(port);
    else ports.set(port, { port: { number: port }, ...policy });
  }
  return [...ports].sort(([a], [b]) => a - b).map(([, entry]) => entry);
}

function withOurs({ selected, maxDuration }: Surroundings, ports: PortPolicy[]): RuleContent | undefined {
  if (!maxDuration && ports.length === 0) return selected;
  const trafficPolicy = { ...selected?.trafficPolicy };
  const { connectionPool: pool, portLevelSettings: theirs = [] } = trafficPolicy;
  if (maxDuration)
    trafficPolicy.connectionPool = { ...pool, tcp: { ...pool?.tcp, maxConnectionDuration: maxDuration } };
  const isReplaced = ({ port }: PortPolicy): boolean => ports.some((ours) => ours.port?.number === port?.number);
  if (ports.length > 0) trafficPolicy.portLevelSettings = [...ports, ...theirs.filter((entry) => !isReplaced(entry))];
  return { ...selected, trafficPolicy };
}

/**
 * The copies of what ours would hide, and then the rule of a shard. Each needs those before it. With no shard they are
 * for Gateway API, and end with the rule that has the ports.
 */
export const rulesAt = memoInContext(
  "rules for",
  (context, upstreamService: UpstreamService, shard: string): Output[] => {
    const { read, mesh } = context;
    const { namespace, selector, host } = upstreamService;
    const liveRule = (part: string): DestinationRule | undefined =>
      read.output(DestinationRule, { namespace, name: ruleName(upstreamService, part) });
    const liveShard = shard ? liveRule(shard) : undefined;
    const subsets = shard ? subsetsOf(upstreamService, shard, liveShard, context) : [];
    const hasPorts = podsAt(upstreamService).parent !== undefined;
    const liveBase = hasPorts ? liveRule("base") : undefined;
    const ports = hasPorts ? portsOf(upstreamService, liveBase, context) : [];
    if ((shard ? subsets : ports).length === 0) return [];

    const rules: Output[] = [];
    const add = (part: string, content: object, annotations?: Record<string, string>): void => {
      const metadata = { namespace, name: ruleName(upstreamService, part), annotations };
      rules.push(
        output(DestinationRule, { metadata, spec: { host, ...content } }, { shared: true, needs: rules.slice(-1) }),
      );
    };
    const stamp = (
      live: DestinationRule | undefined,
      wanted: (Subset | PortPolicy)[],
    ): Record<string, string> | undefined => {
      const isGrowing = live && wanted.some((entry) => !has(live, entry));
      const time = isGrowing ? timestamp(read.now()) : live?.metadata.annotations?.[ADDED_AT];
      return time && mesh.drainMs > 0 ? { [ADDED_AT]: time } : undefined;
    };
    const forOurPods = { exportTo: ["."], workloadSelector: { matchLabels: selector } };
    const around = surroundingsOf(context, upstreamService);
    // Spelt as ".", Istio would merge it into the rules with a selector, and drop it.
    if (around.others) add("others", { ...around.others, exportTo: [namespace] });
    const base = withOurs(around, ports);
    const record = { [PORTS]: ports.map(({ port }) => port?.number).join(), ...stamp(liveBase, ports) };
    if (base) add("base", { ...base, ...forOurPods }, ports.length > 0 ? record : undefined);
    if (shard) add(shard, { subsets, ...forOurPods }, stamp(liveShard, subsets));
    return rules;
  },
);

/** The rules of a shard that hold a subset which a route uses. */
export const rulesBehind = (route: Route, shard: string, context: Context): Output[] =>
  upstreamsUsedBy(route)
    .flatMap((subset) => context.read.lookup(ourRules, subset))
    .filter(
      ({ metadata, upstreamService }) =>
        metadata.name === ruleName(upstreamService, shard) && route.isVisibleIn(upstreamService.namespace),
    )
    .flatMap(({ upstreamService }) => rulesAt(context, upstreamService, shard));

/** Since when a live rule has had a subset or a port, at the latest. Infinity if it has not. */
export function settingsSince(rule: Output, wanted: Subset | PortPolicy, read: Reader): number {
  const live = read.output(DestinationRule, rule.object.metadata);
  if (!live || !has(live, wanted)) return Infinity;
  return Date.parse(live.metadata.annotations?.[ADDED_AT] ?? "") || createdAt(live);
}

/** Among rivals, the age of our oldest rule decides. So a route `needs` that one, beside its own. */
export function rivalryAt(
  upstreamService: UpstreamService,
  context: Context,
): { problems: Problem[]; needs: (rule: Output) => (Output | Ref)[] } {
  const { rivals } = surroundingsOf(context, upstreamService);
  const ours = rivals.length > 0 ? context.read.lookup(ourRules, digest(upstreamService)) : [];
  const oldest = ours.filter(({ metadata }) => metadata.creationTimestamp).sort(byAge)[0]?.metadata;
  const problems = rivals.map(({ rule, createdAt, selectsOurPods }): Problem => {
    const isHidden = selectsOurPods && createdAt < (oldest?.creationTimestamp ?? "~");
    const effect = isHidden
      ? "hides this Exposure's rule from the pods"
      : "may select the same pods, and they use only the older of the two";
    const message = `DestinationRule ${rule} is for the same Service with another workloadSelector, and ${effect}`;
    return {
      severity: isHidden ? "Error" : "Warning",
      reason: "RuleConflict",
      message,
      remedy: "Give it the profile's selector.",
    };
  });
  return {
    problems,
    needs: (rule) =>
      oldest && oldest.name !== rule.object.metadata.name ? [rule, refTo(DestinationRule, oldest)] : [rule],
  };
}

export const canHaveRules = (read: Reader): boolean => !lacksCrd(DestinationRule, read);

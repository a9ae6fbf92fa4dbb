// Gateway API's listeners and routes, in the model's terms.
import { nameKey, own, type Kind, type ObjectName, type Reader } from "../../../runtime/index.js";
import { NAMESPACE_NAME_LABEL } from "../../selectors.js";
import { GROUP, GRPCRoute, HTTPRoute, ListenerSet, ParentGateway, TLSRoute } from "../gateway-api/kinds.js";
import type { ApiObject } from "../gateway-api/kinds.js";
import { pathsOf, podsOfGateway, portUpstream, reachOf } from "./model.js";
import type { Destination, ListenerGroup, PathMatch, Pods, Reading, Route, Server } from "./model.js";
import { asFields, asLabels, asText, recordsIn, textsIn, type Fields } from "../../unchecked.js";

const prefixOf = ({ kind }: Pick<Kind, "kind">): string => `${kind} `;

/** The key of the Istio Gateway, or the ListenerSet, of that name. */
export const listenerGroupKey = ({ parent }: Pods, name: ObjectName): string =>
  (parent ? prefixOf(ListenerSet) : "") + nameKey(name);

const placeOf = ({ namespace, name }: Fields, { metadata }: ApiObject): { namespace: string; name: string } => ({
  namespace: asText(namespace) || (metadata.namespace ?? ""),
  name: asText(name),
});

/** A selector that is not for one name may take in any namespace. */
function routesFrom({ allowedRoutes }: Fields, home: string): string {
  const { from = "Same", selector } = asFields(asFields(allowedRoutes).namespaces);
  if (from === "Same") return home;
  return (from === "Selector" && own(asLabels(asFields(selector).matchLabels), NAMESPACE_NAME_LABEL)) || "*";
}

function serversOf({ metadata, spec }: ApiObject): Server[] {
  return recordsIn(spec?.listeners)
    .filter(({ protocol }) => protocol !== "UDP")
    .map((listener) => {
      const { protocol, port, name, hostname } = listener;
      const { mode, certificateRefs } = asFields(listener.tls);
      const isTls = protocol === "HTTPS" || protocol === "TLS";
      const tlsHandling = mode === "Passthrough" ? "passes" : "ends";
      return {
        port: typeof port === "number" ? port : 0,
        portName: asText(name),
        bind: "",
        hosts: [
          { namespace: routesFrom(listener, metadata.namespace ?? ""), host: asText(hostname).toLowerCase() || "*" },
        ],
        traffic: protocol === "HTTP" || protocol === "HTTPS" ? "http" : "tcp",
        tls: isTls ? tlsHandling : undefined,
        credentialName: asText(recordsIn(certificateRefs)[0]?.name),
      };
    });
}

export function allowsListenersFrom({ metadata, spec }: ApiObject, namespace: string, read: Reader): boolean {
  const { from, selector } = asFields(asFields(spec?.allowedListeners).namespaces);
  if (from === "Selector") return read.selectsNamespace([asFields(selector)], namespace);
  return from === "All" || (from === "Same" && namespace === metadata.namespace);
}

export const parentGateways: Reading<ListenerGroup> = {
  kind: ParentGateway,
  prefix: prefixOf(ParentGateway),
  of(gateway: ApiObject) {
    const pods = podsOfGateway(placeOf({ name: gateway.metadata.name }, gateway));
    return { reach: reachOf(pods, false), servers: serversOf(gateway) };
  },
};

export const listenerSets: Reading<ListenerGroup> = {
  kind: ListenerSet,
  prefix: prefixOf(ListenerSet),
  of(set: ApiObject, read) {
    const parent = placeOf(asFields(set.spec?.parentRef), set);
    const { namespace = "" } = set.metadata;
    // Anyone may name any Gateway, and must hold no host by that. Beside the Gateway, only its administrator writes.
    const isAllowed = (): boolean => {
      const gateway = read.get(ParentGateway, parent);
      return !!gateway && allowsListenersFrom(gateway, namespace, read);
    };
    const { value, problem } = read.attempt(() => namespace === parent.namespace || isAllowed());
    const reach = reachOf(podsOfGateway(parent), read.ownerOf(ListenerSet, set) !== undefined);
    return { reach, servers: (value ?? problem.failedRead) ? serversOf(set) : [] };
  },
};

function pathIn({ path }: Fields): PathMatch {
  const { type = "PathPrefix", value = "/" } = asFields(path);
  // A prefix of /a/ matches /a too.
  const text = type === "Exact" ? asText(value) : asText(value).replace(/(?<=.)\/$/, "");
  return type === "RegularExpression" ? undefined : { path: text, isExact: type === "Exact" };
}

const routesOf = (kind: Kind): Reading<Route> => ({
  kind,
  prefix: prefixOf(kind),
  of(route: ApiObject) {
    const rules = recordsIn(route.spec?.rules);
    const hosts = textsIn(route.spec?.hostnames).map((host) => host.toLowerCase());
    const parents = recordsIn(route.spec?.parentRefs).filter(({ group = GROUP }) => group === GROUP);
    const destinations = rules
      .flatMap(({ backendRefs }) => recordsIn(backendRefs))
      .map((backend): Destination => {
        const service = placeOf(backend, route);
        return { service, upstream: portUpstream(service, backend.port), isTcp: kind === TLSRoute };
      });
    const matches = rules.flatMap((rule) =>
      kind === HTTPRoute && recordsIn(rule.matches).length > 0 ? recordsIn(rule.matches).map(pathIn) : undefined,
    );
    return {
      hosts: hosts.length > 0 ? hosts : ["*"],
      listenerGroups: parents.map(
        (ref) => prefixOf({ kind: asText(ref.kind) || ParentGateway.kind }) + nameKey(placeOf(ref, route)),
      ),
      sections: parents.map(({ sectionName }) => asText(sectionName)),
      destinations,
      paths: kind === TLSRoute ? [] : pathsOf(matches),
      isVisibleIn: () => true,
    };
  },
});

export const apiRoutes = [HTTPRoute, TLSRoute, GRPCRoute].map(routesOf);

// Kubernetes' Ingresses, in the model's terms. Istio makes a Gateway and routes of those of its class, and stores neither.
import { defineKind, defineMemo, type AnyObject, type Labels, type Reader } from "../../../runtime/index.js";
import { ISTIO_NAMESPACE, MESH_CONFIG } from "../../istio/flags.js";
import { meshConfigIn } from "./mesh-config.js";
import {
  pathsOf,
  portUpstream,
  type ListenerGroup,
  type PathMatch,
  type Reading,
  type Route,
  type Server,
} from "./model.js";
import { asFields, asText, recordsIn, textsIn, type Fields } from "../../unchecked.js";

const NETWORKING = { group: "networking.k8s.io", version: "v1" };

export const Ingress = defineKind<AnyObject>({
  ...NETWORKING,
  kind: "Ingress",
  plural: "ingresses",
  shortNames: ["ing"],
  namespaced: true,
  ignoreStatus: true,
});

export const IngressClass = defineKind<AnyObject>({
  ...NETWORKING,
  kind: "IngressClass",
  plural: "ingressclasses",
  namespaced: false,
  fields: ["spec.controller"],
});

const PREFIX = "Ingress ";

export const ingressKey = (namespace: string, name: string): string => `${PREFIX}${namespace}/${name}`;

export const isIngressKey = (key: string): boolean => key.startsWith(PREFIX);

const ingressSettings = defineMemo({
  name: "the mesh's settings for Ingresses",
  compute(read): { mode: string; className: string; selector: Labels } {
    const config = meshConfigIn(ISTIO_NAMESPACE.default, MESH_CONFIG.default, read);
    const service = config?.ingressService === "istio-ingressgateway" ? undefined : config?.ingressService;
    return {
      mode: config?.ingressControllerMode ?? "STRICT",
      className: config?.ingressClass ?? "istio",
      selector: { istio: config?.ingressSelector || service || "ingressgateway" },
    };
  },
});

/** The annotation outranks the IngressClass, and one with neither is Istio's only in the mode DEFAULT. */
function isServedByIstio({ metadata, spec }: AnyObject, read: Reader): boolean {
  const { mode, className } = read.memo(ingressSettings);
  const annotated = metadata.annotations?.["kubernetes.io/ingress.class"];
  if (annotated !== undefined) return mode !== "OFF" && annotated === className;
  const name = asText(asFields(spec).ingressClassName);
  const ingressClass = name ? read.get(IngressClass, { name }) : undefined;
  if (ingressClass) return asFields(ingressClass.spec).controller === "istio.io/ingress-controller";
  // Files seldom hold the cluster's classes.
  return mode === "DEFAULT" || (read.fromFiles && name === className);
}

/** Port 443 for each entry of `tls` that has a Secret, and port 80 for every host. */
function serversOf({ spec }: AnyObject): Server[] {
  const serverFor = (hosts: string[], credentialName: string): Server => ({
    port: credentialName ? 443 : 80,
    portName: "",
    hosts: (hosts.length > 0 ? hosts : ["*"]).map((host) => ({ namespace: "*", host: host.toLowerCase() })),
    traffic: "http",
    tls: credentialName ? "ends" : undefined,
    bind: "",
    credentialName,
  });
  const secured = recordsIn(asFields(spec).tls).filter(({ secretName }) => asText(secretName));
  return [...secured.map(({ hosts, secretName }) => serverFor(textsIn(hosts), asText(secretName))), serverFor([], "")];
}

export const ingressListenerGroups: Reading<ListenerGroup> = {
  kind: Ingress,
  alsoReads: [IngressClass],
  prefix: PREFIX,
  of: (ingress: AnyObject, read) => ({
    reach: { selector: read.memo(ingressSettings).selector, isOurs: false },
    servers: isServedByIstio(ingress, read) ? serversOf(ingress) : [],
  }),
};

export const pathsInRule = ({ http }: Fields): Fields[] => recordsIn(asFields(http).paths);

/** A prefix of /a/ matches /a too. Without a type, a path is exact unless it ends in `/*` or `.*`. */
function matchOf({ path, pathType }: Fields): PathMatch {
  const text = asText(path);
  if (pathType === "Exact") return { path: text, isExact: true };
  const prefix = text.replace(pathType === "Prefix" ? /\/$/ : /[/.]\*$/, "");
  return { path: prefix, isExact: pathType !== "Prefix" && prefix === text };
}

export const ingressRoutes: Reading<Route> = {
  kind: Ingress,
  prefix: PREFIX,
  of(ingress: AnyObject, read) {
    const { namespace = "", name } = ingress.metadata;
    const allRules = isServedByIstio(ingress, read) ? recordsIn(asFields(ingress.spec).rules) : [];
    const rules = allRules.filter((rule) => pathsInRule(rule).length > 0);
    const paths = rules.flatMap(pathsInRule);
    const destinations = paths.map(({ backend }) => {
      const { name: serviceName, port } = asFields(asFields(backend).service);
      const service = { namespace, name: asText(serviceName) };
      return { service, upstream: portUpstream(service, asFields(port).number), isTcp: false };
    });
    return {
      hosts: rules.map(({ host }) => asText(host).toLowerCase() || "*"),
      listenerGroups: [ingressKey(namespace, name)],
      destinations,
      paths: pathsOf(paths.map(matchOf)),
      isVisibleIn: () => true,
    };
  },
};

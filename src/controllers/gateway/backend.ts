import { defineKind, describeRef, refTo, Service, type ObjectName, type Problem } from "../../runtime/index.js";
import type { VirtualService } from "../istio/traffic.js";
import { asFields, asText, fieldsIn, type Fields } from "./unchecked.js";

/** A Service, with only what routing needs. */
export const Backend = defineKind<Service>({ ...Service, fields: ["spec.ports", "spec.type", "spec.selector"] });

const EXPORT_TO = "networking.istio.io/exportTo";

export const serviceHost = ({ namespace, name }: ObjectName, clusterDomain: string): string =>
  `${name}.${namespace}.svc.${clusterDomain}`;

/** The Services that a route of ours leads to. */
export const backendsOf = ({ spec }: VirtualService): Required<ObjectName>[] =>
  [...fieldsIn(spec?.http), ...fieldsIn(spec?.tls)]
    .flatMap(({ route }) => fieldsIn(route))
    .map(({ destination }) => asText(asFields(destination).host).split("."))
    .flatMap(([name, namespace]) => (name && namespace ? { namespace, name } : []));

/** An ExternalName could lead anywhere, to another tenant's Service too. */
export const isAlias = (service: Service | undefined): boolean => service?.spec?.type === "ExternalName";

export const tcpPortsOf = ({ spec }: Service): Fields[] =>
  fieldsIn(spec?.ports).filter(({ protocol = "TCP" }) => protocol === "TCP");

/** Istio has no route to a Service that the gateway's namespace cannot see. */
export function exportWarning(service: Service, gatewayNamespace: string): Problem | undefined {
  const { annotations, namespace } = service.metadata;
  const audience = (annotations?.[EXPORT_TO] || "*").split(",").map((entry) => entry.trim());
  if (audience.some((entry) => ["*", gatewayNamespace].includes(entry === "." ? (namespace ?? "") : entry))) {
    return undefined;
  }
  return {
    severity: "Warning",
    reason: "ServiceNotExported",
    object: refTo(service),
    message: `${describeRef(refTo(service))} is not exported to the gateway's namespace, ${gatewayNamespace}`,
    remedy: `Add ${gatewayNamespace} to its annotation ${EXPORT_TO}.`,
  };
}

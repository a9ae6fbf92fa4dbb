import { defineKind, Service, type ObjectName } from "../../runtime/index.js";
import type { VirtualService } from "../istio/traffic.js";
import { asFields, asText, fieldsIn, type Fields } from "./unchecked.js";

/** A Service, with only what routing needs. */
export const Backend = defineKind<Service>({ ...Service, fields: ["spec.ports", "spec.type", "spec.selector"] });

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

// The administrator's Gateway, for a profile with a gatewayRef.
import { conditionsIn, defineMemo, refTo, type Problem, type Reader } from "../../../runtime/index.js";
import { GATEWAY_NAME, GatewayClass, ParentGateway, type ApiObject } from "../gateway-api/kinds.js";
import { errorAbout } from "../problems.js";
import { allowsListenersFrom } from "./gateway-api.js";
import type { Pods } from "./model.js";
import { labelsIn } from "./pods.js";
import { BackendService } from "./services.js";
import { asLabels, asText, recordsIn } from "../../unchecked.js";

const ISTIO_CONTROLLER = "istio.io/gateway-controller";

export interface ParentFacts {
  /** Why nothing can be served through it. */
  problem?: Problem;
  isIstio: boolean;
  /** Why Istio's policies, rules and filters would not hold on its pods. It completes a sentence. */
  unbound?: string;
  addresses: string[];
  /** Why its controller does not serve it at present. */
  notProgrammed?: Problem;
}

const ISTIO_KINDS: ParentFacts = { isIstio: true, addresses: [] };

/** Istio labels the pods that it deploys. A Gateway that names a Service is deployed by hand, and may lack the label. */
function unlabelled({ metadata: { namespace = "", name }, spec }: ApiObject, read: Reader): string | undefined {
  const hostnames = recordsIn(spec?.addresses).flatMap(({ type, value }) => (type === "Hostname" ? asText(value) : []));
  const isLabelled = (hostname: string): boolean => {
    const [serviceName = "", home = namespace] = hostname.split(".");
    const selector = asLabels(read.get(BackendService, { namespace, name: serviceName })?.spec?.selector);
    if (home !== namespace || Object.keys(selector).length === 0) return home === namespace && read.fromFiles;
    const labels = GATEWAY_NAME in selector ? [selector] : labelsIn({ namespace, selector }, read);
    return labels.length > 0 ? labels.every((one) => one[GATEWAY_NAME] === name) : read.fromFiles;
  };
  const stray = hostnames.find((hostname) => !isLabelled(hostname));
  return stray && `the pods of ${stray} are not known to be in ${namespace} with the label ${GATEWAY_NAME}=${name}`;
}

const factsOfGateway = defineMemo({
  name: "state of Gateway",
  compute(read, namespace: string, name: string): ParentFacts {
    const object = refTo(ParentGateway, { namespace, name });
    const about = (reason: string, fault: string, remedy: string): Problem => errorAbout(object, reason, fault, remedy);
    const gateway = read.get(ParentGateway, object);
    if (!gateway && read.assume(object)) return ISTIO_KINDS;
    if (!gateway) {
      const problem = about("GatewayMissing", "does not exist", "Create it, or correct the profile's spec.gatewayRef.");
      return { problem, isIstio: false, unbound: "it does not exist", addresses: [] };
    }
    const className = asText(gateway.spec?.gatewayClassName);
    const controller = read.get(GatewayClass, { name: className })?.spec?.controllerName;
    // Istio makes its class itself, so files do not have it.
    const isIstio = controller ? controller === ISTIO_CONTROLLER : read.fromFiles && className === "istio";
    const failure = conditionsIn(gateway.status).find(
      ({ type, status, reason }) => type === "Programmed" && status === "False" && reason !== "Pending",
    );
    return {
      problem: allowsListenersFrom(gateway, namespace, read)
        ? undefined
        : about(
            "GatewayMismatch",
            "allows no ListenerSet from its own namespace",
            "Set its spec.allowedListeners.namespaces.from to Same.",
          ),
      isIstio,
      unbound: isIstio ? unlabelled(gateway, read) : `its class, ${className}, is not Istio's`,
      addresses: recordsIn(gateway.status?.addresses).map(({ value }) => asText(value)),
      notProgrammed:
        failure &&
        about("NotAccepted", `is not programmed: ${asText(failure.message).slice(0, 500)}`, "Ask its administrator."),
    };
  },
});

export const parentOf = ({ namespace, parent }: Pods, read: Reader): ParentFacts =>
  parent ? read.memo(factsOfGateway, namespace, parent) : ISTIO_KINDS;

import { defineMemo, describeRef, generatedName, nameKey, refTo } from "../../runtime/index.js";
import type { Labels, ObjectName, Problem, Reader } from "../../runtime/index.js";
import { passthroughContender } from "../exposure/contenders.js";
import type { GatewayProfile } from "../gateway/api.js";
import { checkCertificate, profileCertificate, type ServerCertificate } from "../gateway/certificate.js";
import { tenureOf, WEBHOOKS, type Holder, type Listener, type Tenure } from "../gateway/hosts.js";
import { describeSelector, selectorOf, selectsWithin, serversOf, wildcardsOver } from "../gateway/servers.js";
import { livePolicies, liveTcpServer, sharedGateway } from "../gateway/sharing.js";
import { Gateway } from "../istio/traffic.js";
import { hostOf, type WebhookIngress } from "./api.js";
import type { Placement } from "./objects.js";

/** Whether a WebhookIngress may serve as things stand, before those who wait for the same host are considered. */
export interface Admission {
  listener: Listener;
  tenure: Tenure["is"];
  placement: Placement;
  /** For a Gateway of our own. */
  certificate?: ServerCertificate;
  certificateProblem?: Problem;
  /** Any Error among them refuses it. */
  problems: Problem[];
}

function namedGatewayProblem(
  at: Required<ObjectName>,
  { host, selector }: Listener,
  read: Reader,
): Problem | undefined {
  const [gateway, object] = [read.get(Gateway, at), refTo(Gateway, at)];
  const refuse = (reason: string, fault: string, remedy: string): Problem => {
    return { severity: "Error", reason, object, message: `${describeRef(object)} ${fault}`, remedy };
  };
  if (!gateway)
    return refuse("GatewayMissing", "does not exist", "Create it, or remove spec.gateway to have one made.");
  if (!selectsWithin(selectorOf(gateway), selector)) {
    const fault = "selects pods other than the profile's, which the policies would not protect";
    return refuse("GatewayMismatch", fault, `Give its selector the labels ${describeSelector(selector)}.`);
  }
  const forms = [host, ...wildcardsOver(host)];
  const servesHost = serversOf(gateway)
    .flatMap(({ traffic, hosts }) => (traffic === "http" ? hosts : []))
    .some((entry) => forms.includes(entry.host) && ["*", at.namespace].includes(entry.namespace));
  if (servesHost) return undefined;
  const fault = `has no HTTP or HTTPS server for ${host} that takes routes from its own namespace`;
  return refuse("GatewayMismatch", fault, `Add ./${host} to the hosts of such a server.`);
}

/** While neither is serving, an Exposure comes before a WebhookIngress. */
const waitingPassthrough = defineMemo({
  name: "passthrough Exposure waiting for pods",
  compute(read, selectorJson: string): Problem | undefined {
    const selector = JSON.parse(selectorJson) as Labels;
    const exposure = passthroughContender(selector, read);
    return exposure ? sharedGateway(`${exposure} asks for passthrough`) : undefined;
  },
});

function sharingProblem(selector: Labels, read: Reader): Problem | undefined {
  const live = liveTcpServer(selector, read);
  return live ?? (livePolicies(selector, read) ? undefined : read.memo(waitingPassthrough, JSON.stringify(selector)));
}

export function admit(ingress: WebhookIngress, profile: GatewayProfile, read: Reader): Admission {
  const { namespace, selector, port, clientAddress } = profile.spec;
  const { name } = ingress.metadata;
  const named = ingress.spec.gateway;
  const listener = { host: hostOf(ingress), port, selector };
  // Editing a Gateway in place would carry live routes to pods that have no policy yet, so such a change renames it.
  const gateway = { ...(named ?? { namespace, name: generatedName([name], WEBHOOKS, listener) }), isOurs: !named };
  const placement = {
    profile: profile.metadata.name,
    host: listener.host,
    namespace,
    selector,
    clientAddress,
    gateway,
  };

  const isMine = ({ owner, metadata }: Holder): boolean =>
    nameKey(metadata) === nameKey(gateway) || (owner?.controller === WEBHOOKS && owner.name === name);
  const { is: tenure, problem: conflict } = tenureOf(listener, isMine, read);
  const problems = [named && namedGatewayProblem(named, listener, read), conflict, sharingProblem(selector, read)];
  const admission = { listener, tenure, placement, problems: problems.filter((problem) => problem !== undefined) };
  if (named) return admission;
  const { value: certificate, problem } = profileCertificate(profile, read);
  return {
    ...admission,
    certificate,
    certificateProblem: problem ?? checkCertificate(certificate, [listener.host], read),
  };
}

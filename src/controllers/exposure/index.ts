import { ConfigMap, defineController, describeRef, nameKey, Namespace, refTo, Secret } from "../../runtime/index.js";
import type { Controller, ControllerGroup, Problem, Reader, Result } from "../../runtime/index.js";
import { EXPIRY_GAUGE } from "../certificates/expiry.js";
import { GatewayProfile } from "../gateway/api.js";
import { Backend, exportWarning, tcpPortsOf } from "../gateway/backend.js";
import { certificateFacts } from "../gateway/certificate.js";
import { collisionsOn } from "../gateway/collisions.js";
import { blocks, EXPOSURE } from "../gateway/hosts.js";
import { profileController } from "../gateway/profile.js";
import { olderClaim } from "../gateway/queue.js";
import { reservationFor } from "../gateway/reservation.js";
import { hostsOf } from "../gateway/servers.js";
import { besideWebhooks } from "../gateway/sharing.js";
import { CLUSTER_DOMAIN } from "../istio/flags.js";
import { AuthorizationPolicy, DestinationRule, Gateway, VirtualService } from "../istio/traffic.js";
import { admit, routeName, type Admission } from "./admission.js";
import { backendOf, Exposure, wantedHosts } from "./api.js";
import { titleOf } from "./contenders.js";
import { Ingress, replaceIngress } from "./ingress.js";
import { objectsFor, type Plan } from "./objects.js";
import { isPermitted, liveFor, mayStay, refsTo, renewedCopies, urlsOf, type Serving } from "./serving.js";

function backendWarning({ exposure, profile }: Plan, read: Reader): Problem | undefined {
  const backend = backendOf(exposure);
  const object = refTo(Backend, backend);
  const warn = (reason: string, fault: string, remedy: string): Problem => {
    return { severity: "Warning", reason, object, message: `${describeRef(object)} ${fault}`, remedy };
  };
  const service = read.get(Backend, backend);
  if (!service) return warn("ServiceMissing", "does not exist", "Create it, or correct spec.service.");
  if (tcpPortsOf(service).some(({ port }) => port === backend.port))
    return exportWarning(service, profile.spec.namespace);
  return warn("ServicePortMissing", `has no TCP port ${backend.port}`, "Add the port, or correct spec.service.port.");
}

function serve(plan: Plan, live: Serving, read: Reader): Result {
  const { exposure, profile, hosts } = plan;
  const { objects, route } = objectsFor(plan);
  const warning = backendWarning(plan, read);
  // While the backend is out of reach, the Ingress may be all that works.
  const { remove, problems = [] } = warning
    ? { remove: [], problems: [warning] }
    : replaceIngress(exposure, hosts, route, read);
  // After a change of objectName, the old pair serves until the new one is there.
  const isRenaming = !live.routes.some(({ metadata }) => metadata.name === routeName(exposure).name);
  const keep = isRenaming && mayStay(exposure, live, read) ? refsTo(live) : [];
  const reservation = reservationFor(refTo(Gateway, routeName(exposure)), { ...profile.spec, hosts }, read);
  const neighbours = exposure.spec.tls.mode === "Terminate" ? besideWebhooks(profile.spec.selector, read) : undefined;
  const frozen = collisionsOn(profile.spec, read).map(({ problem }) => problem);
  return {
    objects: [...objects, ...reservation.objects],
    keep,
    remove,
    problems: [...problems, ...reservation.problems, ...frozen, neighbours ?? []].flat(),
  };
}

/** The hosts that are this Exposure's already, or that nobody older is waiting for. */
function hostsWon(exposure: Exposure, { listeners }: Admission, read: Reader): { hosts: string[]; lost: Problem[] } {
  const [hosts, lost] = [[] as string[], [] as Problem[]];
  const self = { title: titleOf(nameKey(exposure.metadata)) };
  for (const listener of listeners) {
    const conflict = listener.is === "free" ? olderClaim(listener, self, read) : undefined;
    if (conflict) lost.push(conflict);
    else hosts.push(listener.host);
  }
  return { hosts, lost };
}

function controller(clusterDomain: string): Controller {
  return defineController({
    name: EXPOSURE,
    for: Exposure,
    reads: [GatewayProfile, Namespace, Backend, Secret, ConfigMap, Gateway, VirtualService, AuthorizationPolicy],
    writes: [Secret, DestinationRule, Gateway, VirtualService],
    deletes: [Ingress],
    gauges: EXPIRY_GAUGE,

    derive({ parent: exposure, read }) {
      const admission = admit(exposure, read);
      const { profile, credentials } = admission;
      const { hosts, lost } = hostsWon(exposure, admission, read);
      const problems = [...admission.problems, ...lost];
      const live = liveFor(read);

      // A move to pods where one of the hosts is taken must not end that host's service where it is now.
      const wanted = wantedHosts(exposure);
      const dropsLiveHost = live.gateways.flatMap(hostsOf).some((h) => wanted.includes(h) && !hosts.includes(h));
      let result: Result = { reason: `refused: ${problems[0]?.reason}` };
      if ((hosts.length === 0 || dropsLiveHost) && mayStay(exposure, live, read)) {
        result = { ...result, keep: refsTo(live), objects: renewedCopies(live, credentials, read) };
      } else if (profile && hosts.length > 0) {
        const revokes = !isPermitted(exposure, live, read);
        result = serve({ exposure, profile, hosts, credentials, clusterDomain, revokes }, live, read);
        // Istio ignores a server that an older one shadows, and a webhook's policy locks passthrough clients out.
        if ([...problems, ...(result.problems ?? [])].some(blocks)) result.remove = [];
      }

      const urls = urlsOf(live);
      const { status, notes, times } = certificateFacts(credentials?.certificate);
      return {
        ...result,
        problems: [...problems, ...(result.problems ?? [])],
        status: { ...status, urls },
        notes: [...urls, ...notes],
        times,
      };
    },
  });
}

export const exposure: ControllerGroup = {
  name: EXPOSURE,
  flags: [CLUSTER_DOMAIN],
  controllers: (settings) => [profileController, controller(settings.flag(CLUSTER_DOMAIN))],
};

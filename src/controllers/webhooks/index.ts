import { ConfigMap, defineController, Namespace, Secret } from "../../runtime/index.js";
import type { Controller, ControllerGroup } from "../../runtime/index.js";
import { EXPIRY_GAUGE } from "../certificates/expiry.js";
import { GatewayProfile } from "../gateway/api.js";
import { Backend } from "../gateway/backend.js";
import { certificateFacts } from "../gateway/certificate.js";
import { WEBHOOKS } from "../gateway/hosts.js";
import { originOf, profileController } from "../gateway/profile.js";
import { CLUSTER_DOMAIN } from "../istio/flags.js";
import { AuthorizationPolicy, Gateway, VirtualService } from "../istio/traffic.js";
import { hostOf, WebhookIngress } from "./api.js";
import { EventSource } from "./event-source.js";
import { frontOf } from "./front.js";
import { leftoverReport } from "./leftovers.js";
import { currentLists, webhookState } from "./lists.js";
import { publish } from "./publish.js";

function controller(clusterDomain: string): Controller {
  return defineController({
    name: WEBHOOKS,
    for: WebhookIngress,
    each: EventSource,
    reads: [GatewayProfile, Namespace, Backend, Secret, ConfigMap, Gateway, VirtualService, AuthorizationPolicy],
    writes: [Secret, Gateway, AuthorizationPolicy, VirtualService],
    state: webhookState,
    goesOnWithoutState: true,
    counts: ["eventSources", "publishedEndpoints", "refusedEndpoints"],
    gauges: {
      ...EXPIRY_GAUGE,
      ip_list_age_seconds: { help: "How long ago the oldest list of sender addresses was fetched.", as: "age" },
    },

    // There are always items, even when the WebhookIngress is refused: lists and permissions go on changing.
    prepare({ parent, state, stateLost = false, read }) {
      const { front, certificate, objects, keep, problems } = frontOf(parent, read);
      const lists = currentLists(parent, state, stateLost, read);
      const { leftovers, problems: migration } = leftoverReport(hostOf(parent), read);
      const facts = certificateFacts(certificate);
      const url = front && originOf(front.placement.host, front.port);
      return {
        shared: { allowed: lists.allowed, front, clusterDomain },
        state: lists.state,
        objects,
        keep,
        reason: objects.length > 0 ? undefined : front ? "it uses an existing Gateway" : "refused",
        problems: [...problems, ...lists.problems, ...migration],
        status: { ...facts.status, url, sources: lists.statuses, leftovers },
        notes: [...(url ? [url] : []), ...facts.notes, ...lists.notes],
        times: { ...facts.times, ...lists.times },
      };
    },

    derive: ({ parent, item, shared, read }) => publish(parent, item, shared, read),
  });
}

export const webhooks: ControllerGroup = {
  name: WEBHOOKS,
  flags: [CLUSTER_DOMAIN],
  controllers: (settings) => [profileController, controller(settings.flag(CLUSTER_DOMAIN))],
};

// WebhookIngresses as their rivals see them.
import { defineIndex, nameKey, type Reader } from "../../runtime/index.js";
import { blocks, WEBHOOKS, whileRunning, type Contender, type Listener } from "../gateway/hosts.js";
import { profileNamed } from "../gateway/profile.js";
import { admit } from "./admission.js";
import { hostOf, WebhookIngress } from "./api.js";

const byHost = defineIndex({
  name: "WebhookIngresses by host",
  over: WebhookIngress,
  entries: (ingress) => (ingress.metadata.deletionTimestamp ? [] : [[hostOf(ingress), ingress] as const]),
});

export const identityOf = ({ metadata, spec }: WebhookIngress): Pick<Contender, "title" | "via"> => ({
  title: `WebhookIngress ${metadata.name}`,
  via: spec.gateway && nameKey(spec.gateway),
});

function bidOf(ingress: WebhookIngress, read: Reader): Listener | undefined {
  const profile = profileNamed(ingress.spec.gatewayProfile, read).value;
  const admission = profile && read.attempt(() => admit(ingress, profile, read)).value;
  return !admission || admission.certificateProblem || admission.problems.some(blocks) ? undefined : admission.listener;
}

export const ingressesWanting = (host: string, read: Reader): Contender[] =>
  whileRunning(WEBHOOKS, read, () => read.lookup(byHost, host)).map((ingress) => ({
    ...identityOf(ingress),
    metadata: ingress.metadata,
    bid: () => bidOf(ingress, read),
  }));

// Webhooks whose backend answers everyone, so that only the gateway can refuse.
import http from "node:http";
import { eventSource, hook, webhookIngress } from "../../support/gateways.js";
import { listenAs } from "./backends.js";
import type { Lab } from "./lab.js";

export const BOTH_LISTED = ["192.0.2.0/24", "198.51.100.0/24"];

/** The WebhookIngress `name`, on `name.example.org`, whose one source is also `name`. */
export const ingressFor = (name: string, spec: object = {}, cidrs = BOTH_LISTED) =>
  webhookIngress({ host: `${name}.example.org`, sources: { [name]: { cidrs } }, ...spec }, name);

let nextPort = 12000;

/** Gives a function that makes the EventSource, which asks for `/<ns>/<name>/push`. */
export async function webhookBackend(lab: Lab, ns: string, name: string) {
  const server = http.createServer((request, response) => response.end(`${name} ${request.url}`));
  const port = { name: "http", port: 80, targetPort: nextPort++ };
  await listenAs(lab, ns, `${name}-eventsource-svc`, server, port, { "eventsource-name": name });
  const spec = { webhook: { push: hook("/push", `${port.targetPort}`) }, service: { ports: [port] } };
  return (source: string) => eventSource(ns, name, spec, source);
}

export async function openWebhook(lab: Lab, ns: string, name: string, source: string) {
  await lab.cluster.apply((await webhookBackend(lab, ns, name))(source));
}

// Real Argo Events, and the bus that it publishes on.
import { once } from "node:events";
import net from "node:net";
import { createInterface } from "node:readline";
import { eventually } from "../../support/operator.js";
import { PROGRAMS, type Lab } from "./lab.js";
import { BRIDGE } from "./network.js";

/** The value of the key `k` of the Secret `s`, which is the only one that event sources have. */
export const SECRET = "a-secret-of-enough-length";
const base64 = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64");

/** Gives the list that published events are added to. */
export async function startBus(lab: Lab) {
  lab.run("nats", lab.folder("nats", {}), {}, [
    "nats-server",
    "--jetstream",
    "--store_dir=.",
    `--addr=${BRIDGE}`,
    "--http_port=8222",
  ]);
  await lab.untilAnswers("nats", `http://${BRIDGE}:8222/healthz`);
  const events: { source: string; subject: string; data: string }[] = [];
  const socket = net
    .connect(4222, BRIDGE)
    .unref()
    .on("error", () => {});
  const lines = createInterface({ input: socket }).on("error", () => {});
  lines.on("line", (line) => {
    if (line === "PING") socket.write("PONG\r\n");
    if (line === "PONG") lines.emit("subscribed");
    if (!line.startsWith('{"specversion"')) return;
    const { source, subject, data, data_base64: encoded } = JSON.parse(line);
    events.push({ source, subject, data: encoded ? atob(encoded) : JSON.stringify(data) });
  });
  socket.write('CONNECT {"verbose":false}\r\nSUB default.> 1\r\nPING\r\n');
  await once(lines, "subscribed");
  return events;
}

/** Does what Argo's controller would: runs the EventSource in a pod, behind a Service. */
export async function startEventSource(
  lab: Lab,
  eventSource,
  endpoints: number,
  moreKeys: Record<string, string> = {},
) {
  const { namespace, name } = eventSource.metadata;
  const ports = eventSource.spec.service.ports.map((port) => ({ name: `p${port.port}`, ...port }));
  const labels = { "eventsource-name": name };
  const pod = await lab.pod(namespace, `${name}-eventsource-svc`, { labels, serviceLabels: labels, ports });
  const files = Object.entries({ k: SECRET, ...moreKeys }).map(([key, value]) => [
    `argo-events/secrets/s/${key}`,
    value,
  ]);
  const folder = lab.folder(pod.name, { ...Object.fromEntries(files), program: "" });
  const streamConfig =
    "{maxMsgs: 100000, maxAge: 1h, maxBytes: -1, replicas: 1, duplicates: 1s, retention: 0, discard: 0}";
  const settings = {
    POD_NAME: pod.name,
    EVENTBUS_SUBJECT: "events",
    EVENTSOURCE_OBJECT: base64(eventSource),
    EVENTBUS_CONFIG: base64({ jetstream: { url: `nats://${BRIDGE}:4222`, streamConfig } }),
  };
  // It looks for Secrets at an absolute path.
  const script = 'mount --bind "$0" program && exec chroot . /program eventsource-service';
  lab.run(pod.name, folder, settings, [...pod.enter, "unshare", "--mount", "sh", "-c", script, PROGRAMS.argo]);
  for (const { targetPort } of ports) await lab.untilAnswers(pod.name, `http://${pod.address}:${targetPort}/health`);
  await eventually(() => {
    if (lab.log(pod.name).split("route is activated").length <= endpoints)
      throw new Error(lab.log(pod.name).slice(-1500));
  });
  return pod;
}

// What the webhook policies cost a real gateway. It needs the mesh tests' lab, so vitest runs it, for gateway.ts.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { beforeAll, it } from "vitest";
import { send } from "../test/mesh/lab/client.js";
import { useMesh } from "../test/mesh/lab/index.js";
import { SENDERS } from "../test/mesh/lab/network.js";
import { openWebhook } from "../test/mesh/lab/webhooks.js";
import { issue } from "../test/support/certificates.js";
import { argoService, eventSource, exposure, POD, profile, service, takeWrites } from "../test/support/gateways.js";
import { tlsSecret, webhookIngress } from "../test/support/gateways.js";
import { configMap } from "../test/support/manifests.js";
import { timed, until } from "./measure.js";

const { eventSources, ranges, exposures, resultFile } = JSON.parse(process.env.GATEWAY_RUN!);
const BYTES = { B: 1, kB: 1e3, MB: 1e6 };
const lab = useMesh({ controllers: "trust,exposure,webhooks", flags: { "gateway-drain": "5s" } });
const times = <T>(count: number, make: (i: number) => T) => Array.from({ length: count }, (_, i) => make(i));
// Spaced, so that no two can be joined.
const filler = times(ranges - 2, (i) => `100.${64 + (i >> 7)}.${(i & 127) * 2}.0/24`);
const list = (...senders: string[]) => configMap("ips", "list", { list: [...senders, ...filler].join("\n") });

function envoyPeakMiB() {
  const statuses = readdirSync("/proc").flatMap((pid) =>
    /^\d+$/.test(pid) ? readFileSync(`/proc/${pid}/status`, "utf8") : [],
  );
  return Number(/VmHWM:\s*(\d+)/.exec(statuses.find((status) => /^Name:\s*envoy\n/.test(status))!)![1]) / 1024;
}

const listenerPushesMB = () =>
  [...lab.log("istiod").matchAll(/LDS: PUSH.* size:([\d.]+)(\w+)/g)].map(
    ([, size, unit]) => (Number(size) * BYTES[unit]) / 1e6,
  );

let gateway;
beforeAll(async () => void (gateway = await lab.gateway(POD.namespace, "gateway", POD.labels)));

it("measures", async () => {
  const { cluster, operator } = lab;
  const status = async (from: string) =>
    (await send({ address: gateway.address, sni: "hooks.example.org", from }, { path: "/shop/probe/push" })).status;
  const sources = { partner: { configMap: { namespace: "ips", name: "list", key: "list" } } };
  const terminated = { tls: { mode: "Terminate" }, upstreamTLS: { mode: "None" } };
  const others = times(eventSources - 1, (i) => eventSource("shop", `n${i}`));
  await cluster.apply(
    profile(),
    tlsSecret(await issue("wildcard", { hosts: ["*.example.org"] })),
    service("blue", "api"),
  );
  await cluster.apply(times(exposures, (i) => exposure("blue", `e${i}`, terminated)));
  await cluster.apply(
    list(SENDERS.listed, SENDERS.revoked),
    webhookIngress({ sources }),
    others,
    others.map(argoService),
  );
  await operator.settled();
  await openWebhook(lab, "shop", "probe", "partner");
  await until(async () => (await status(SENDERS.revoked)) === 200, "the last route", 50);
  const quiet = async () => {
    await operator.settled();
    let [seen, since] = [-1, 0];
    await until(
      () => {
        if (listenerPushesMB().length !== seen) [seen, since] = [listenerPushesMB().length, Date.now()];
        return Date.now() - since > 3000;
      },
      "istiod to be quiet",
      200,
    );
    return seen;
  };

  const before = await quiet();
  takeWrites(operator.proxy);
  const revocation = await timed(async () => {
    await cluster.apply(list(SENDERS.listed));
    await until(async () => (await status(SENDERS.revoked)) === 403, "the revocation", 20);
  });
  const pushes = (await quiet()) - before;
  const result = {
    revocation,
    pushes,
    writes: takeWrites(operator.proxy).length,
    memory: envoyPeakMiB(),
    listener: listenerPushesMB().at(-1),
  };
  writeFileSync(resultFile, JSON.stringify(result));
}, 1_800_000);

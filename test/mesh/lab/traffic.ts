// Clients that must not notice a change.
import { expect, onTestFinished } from "vitest";
import { istioObject, POD } from "../../support/gateways.js";
import { eventually } from "../../support/operator.js";
import { Connection, keepSending, send, type Dial } from "./client.js";
import type { Lab } from "./lab.js";
import type { Proxy } from "./proxy.js";

/** For a gateway that cuts connections after 2 s, where Istio's default is 45. */
export const SHORT_DRAIN = { drainDuration: "2s", proxyStatsMatcher: { inclusionRegexps: [".*"] } };
let marks = 0;

/** Waits until the proxy has all that was written so far, and has cut whatever connections that dooms. */
export async function untilDrained(lab: Lab, gateway: Proxy) {
  const host = `mark-${++marks}.example.org`;
  const ports = [{ number: 80, name: "http", protocol: "HTTP" }];
  await lab.cluster.apply(istioObject("ServiceEntry", POD.namespace, "mark", { hosts: [host], ports }));
  await eventually(async () => expect(await gateway.admin("/clusters")).toContain(host));
  await eventually(async () =>
    expect(await gateway.stat("total_filter_chains_draining|total_listeners_warming|warming_clusters")).toBe(0),
  );
}

/** Holds a watch, and sends requests on new connections. The returned function says what they lost. */
export async function underTraffic(lab: Lab, gateway: Proxy, dial: Dial) {
  const connection = new Connection(dial);
  onTestFinished(() => connection.close());
  const watch = await connection.watch();
  const senders = [1, 2].map(() => keepSending(() => send(dial)));
  return async () => {
    await untilDrained(lab, gateway);
    const counts = (await Promise.all(senders.map((stop) => stop()))).flatMap(Object.entries);
    expect(counts.map(([status]) => status)).toContain("200");
    return {
      failed: counts.filter(([status]) => status !== "200").map((count) => count.join(" × ")),
      isCut: !watch.isOpen,
    };
  };
}

export const NO_LOSS = { failed: [], isCut: false };
export const ONLY_CUT = { failed: [], isCut: true };
/** When an HTTPS server goes, istiod empties its routes before Envoy has its successor. A request may fall between. */
export const CUT_AND_RACE = {
  failed: expect.toSatisfy((failed) => failed.every((count) => /^404 × \d$/.test(count)), "under ten 404s per client"),
  isCut: true,
};
/** On Gateway API both modes share the port's one cluster, so requests fail for the 5 s in which it has TLS and the route passes through. */
export const CUT_AND_GAP = {
  failed: expect.toSatisfy(
    (failed) => failed.every((count) => / × \d{1,3}$/.test(count)),
    "under 1,000 failures per client",
  ),
  isCut: true,
};

import http2 from "node:http2";
import { beforeAll, expect, it } from "vitest";
import { issue } from "../support/certificates.js";
import { exposure, POD, TERMINATE, tlsSecret, writesTo } from "../support/gateways.js";
import { configMap } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { listenAs, tlsBackend } from "./lab/backends.js";
import { keepSending, send } from "./lab/client.js";
import { GARDENER, gardener } from "./lab/gardener.js";
import { IS_GATEWAY_API, onGatewayApi, profile } from "./lab/backend.js";
import { untilStatus, useMesh } from "./lab/index.js";
import type { Proxy } from "./lab/proxy.js";
import {
  CUT_AND_GAP,
  CUT_AND_RACE,
  NO_LOSS,
  ONLY_CUT,
  SHORT_DRAIN,
  underTraffic,
  untilDrained,
} from "./lab/traffic.js";

const lab = useMesh({ controllers: "trust,exposure", flags: { "gateway-drain": "2s" } });
const ca = await issue("ca");
const wildcard = await issue("wildcard", { hosts: ["*.example.org"] });

const ROUTES = IS_GATEWAY_API ? ["HTTPRoute", "TLSRoute"] : ["VirtualService"];

let gateway: Proxy;
beforeAll(async () => {
  gateway = await lab.gateway(POD.namespace, "gateway", POD.labels, SHORT_DRAIN);
  await lab.cluster.apply(profile(), profile({}, { backendNamespaces: ["far"] }, "twin"), tlsSecret(wildcard));
});
const dial = (ns: string) => ({ address: gateway.address, sni: `${ns}.example.org` });

/** Gardener has written nothing on Gateway API, so there the Exposure is new. */
async function begin(ns: string, terminates: boolean) {
  const certificate = await issue("api", { hosts: [`api.${ns}.svc`, `of-${ns}.far.svc`, "alias"], issuer: ca });
  await tlsBackend(lab, "far", `of-${ns}`, certificate, [6443]);
  for (const name of ["api", "next"]) await tlsBackend(lab, ns, name, certificate, [443, 6443]);
  const authorities = ["ca", "same-ca"].map((name) => configMap(ns, name, { "ca.crt": ca.cert }));
  await lab.cluster.apply(
    authorities,
    tlsSecret(wildcard, "edge", `wild-${ns}`),
    tlsSecret(wildcard, ns, "own"),
    IS_GATEWAY_API ? exposure(ns, ns, terminates ? TERMINATE : {}) : gardener(ns, terminates),
  );
  await untilStatus(200, dial(ns));
}

/** What clients lose between a change and the end of its last step. */
async function lossFrom(ns: string, change: () => Promise<unknown>) {
  const finish = await underTraffic(lab, gateway, dial(ns));
  await change();
  await lab.operator.settled();
  await eventually(async () => {
    if (await lab.cluster.get("Exposure", `${ns}/${ns}`)) await lab.cluster.untilReason("Exposure", `${ns}/${ns}`);
    expect(
      JSON.stringify(
        (await Promise.all(ROUTES.map((kind) => lab.cluster.list(kind, ns))))
          .flat()
          .map(({ metadata }) => Object.keys(metadata.annotations ?? {})),
      ),
    ).not.toContain("moved");
  });
  await lab.operator.settled();
  return finish();
}

const editsOfBoth = (ns: string) => ({
  "a host added": [{ hosts: [`${ns}.example.org`, `more-${ns}.example.org`] }, NO_LOSS],
  "that host removed": [{ hosts: [`${ns}.example.org`] }, NO_LOSS],
  gatewayProfile: [{ gatewayProfile: "twin" }, NO_LOSS],
  commonMetadata: [{ commonMetadata: { labels: { team: "a" } } }, NO_LOSS],
  adopt: [{ adopt: false }, NO_LOSS],
  replacesIngress: [{ replacesIngress: "old" }, NO_LOSS],
});
const editsOfConnection = {
  maxConnections: [{ connection: { maxConnections: 4000 } }, NO_LOSS],
  keepalive: [{ connection: { keepalive: { time: "600s", interval: "10s" } } }, NO_LOSS],
};

async function editInTurn(ns: string, edits: Record<string, object[]>) {
  const losses = {};
  for (const [field, [spec]] of Object.entries(edits)) {
    losses[field] = await lossFrom(ns, () => lab.cluster.patch("Exposure", `${ns}/${ns}`, { spec }));
  }
  expect(losses).toEqual(Object.fromEntries(Object.entries(edits).map(([field, [, loss]]) => [field, loss])));
}

it("Terminate: adopting Gardener's objects and editing each field fails no request", async () => {
  const ns = "ended";
  await begin(ns, true);
  if (!IS_GATEWAY_API) {
    const adopter = exposure(ns, ns, { ...TERMINATE, objectName: GARDENER, adopt: true });
    expect(await lossFrom(ns, () => lab.cluster.apply(adopter))).toEqual(NO_LOSS);
    expect(await lossFrom(ns, () => lab.cluster.delete("DestinationRule", `${ns}/${GARDENER}`))).toEqual(NO_LOSS);
    expect(await lossFrom(ns, () => lab.cluster.delete("Secret", `edge/wild-${ns}`))).toEqual(ONLY_CUT);
  }
  await editInTurn(ns, {
    ...editsOfBoth(ns),
    ...editsOfConnection,
    maxDuration: [{ connection: { maxDuration: "1h" } }, NO_LOSS],
    "upstreamTLS.ca": [{ upstreamTLS: { ca: { configMap: { name: "same-ca" } } } }, NO_LOSS],
    "upstreamTLS.serverName": [{ upstreamTLS: { serverName: "alias" } }, NO_LOSS],
    upstreamProtocol: [{ upstreamProtocol: "MatchClient" }, NO_LOSS],
    "service.port": [{ service: { port: 6443 } }, NO_LOSS],
    "service.name": [{ service: { name: "next" } }, NO_LOSS],
    "service.namespace": [{ service: { namespace: "far", name: `of-${ns}` } }, NO_LOSS],
    "upstreamTLS.mode": [{ upstreamTLS: { mode: "InsecureSkipVerify", ca: null } }, NO_LOSS],
    "tls.secretName": [{ tls: { secretName: "own" } }, ONLY_CUT],
    objectName: [{ objectName: "renamed" }, IS_GATEWAY_API ? NO_LOSS : CUT_AND_RACE],
    "tls.mode": [
      { tls: { mode: "Passthrough", secretName: null }, upstreamTLS: null, upstreamProtocol: null },
      IS_GATEWAY_API ? CUT_AND_GAP : CUT_AND_RACE,
    ],
  });
  expect(await untilStatus(200, dial(ns))).toMatch(/^of-/);
}, 600_000);

it("Passthrough: adopting Gardener's objects and editing each field fails no request", async () => {
  const ns = "passed";
  await begin(ns, false);
  if (!IS_GATEWAY_API) {
    expect(
      await lossFrom(ns, () => lab.cluster.apply(exposure(ns, ns, { objectName: GARDENER, adopt: true }))),
    ).toEqual(NO_LOSS);
    expect(await lossFrom(ns, () => lab.cluster.delete("DestinationRule", `${ns}/${GARDENER}`))).toEqual(ONLY_CUT);
  }
  await editInTurn(ns, {
    ...editsOfBoth(ns),
    ...editsOfConnection,
    maxDuration: [{ connection: { maxDuration: "1h" } }, ONLY_CUT],
    "service.port": [{ service: { port: 6443 } }, ONLY_CUT],
    "service.name": [{ service: { name: "next" } }, ONLY_CUT],
    "service.namespace": [{ service: { namespace: "far", name: `of-${ns}` } }, ONLY_CUT],
    objectName: [{ objectName: "renamed" }, NO_LOSS],
    "tls.mode": [TERMINATE, IS_GATEWAY_API ? CUT_AND_GAP : ONLY_CUT],
  });
  expect(await untilStatus(200, dial(ns))).toMatch(/^of-/);
}, 600_000);

onGatewayApi("a change of mode sends no request to the backend in plain text", async () => {
  const ns = "sniffed";
  const secure = http2.createSecureServer({ cert: wildcard.cert, key: wildcard.key, allowHTTP1: true }, (_, response) =>
    response.end(),
  );
  const plainText: string[] = [];
  secure.on(
    "tlsClientError",
    ({ code }: NodeJS.ErrnoException) => code === "ERR_SSL_HTTP_REQUEST" && plainText.push(code),
  );
  await listenAs(lab, ns, "api", secure);
  // With settings of its own, the port has an entry in the rule in both modes.
  const connection = { maxConnections: 100 };
  const ended = { tls: { mode: "Terminate" }, upstreamTLS: { mode: "InsecureSkipVerify" } };
  await lab.cluster.apply(exposure(ns, ns, { ...ended, connection }));
  await untilStatus(200, dial(ns));
  const senders = [1, 2, 3, 4].map(() => keepSending(() => send(dial(ns))));
  for (const spec of [{ tls: { mode: "Passthrough" }, upstreamTLS: null }, ended]) {
    // While the listener cannot follow, the moment between the writes lasts long enough for requests to fall into it.
    const heal = lab.operator.proxy.inject(writesTo("listenersets"), { answer: 403 });
    await lab.cluster.patch("Exposure", `${ns}/${ns}`, { spec });
    await lab.cluster.untilReason("Exposure", `${ns}/${ns}`, "Forbidden");
    await untilDrained(lab, gateway);
    await send(dial(ns));
    heal();
    await lab.cluster.untilReason("Exposure", `${ns}/${ns}`);
    await untilDrained(lab, gateway);
    await untilStatus(200, dial(ns));
  }
  await Promise.all(senders.map((stop) => stop()));
  expect(plainText).toEqual([]);
});

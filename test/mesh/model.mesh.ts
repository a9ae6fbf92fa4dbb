// The fast tests trust test/support/istio. Here it must give the answers that Istio and Envoy give.
import fc from "fast-check";
import { beforeAll, expect, it } from "vitest";
import { issue } from "../support/certificates.js";
import { exposure, foreignGateway, istioObject, meshObjectsIn, POD, profile } from "../support/gateways.js";
import { tlsSecret, webhookIngress } from "../support/gateways.js";
import { Mesh, type Answer } from "../support/istio/index.js";
import { objectsIn } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { plainBackend, tlsBackend } from "./lab/backends.js";
import { send } from "./lab/client.js";
import { useMesh } from "./lab/index.js";
import { SENDERS } from "./lab/network.js";
import type { Proxy } from "./lab/proxy.js";
import { webhookBackend } from "./lab/webhooks.js";

const [WORLDS, REQUESTS, SEED] = [25, 60, 15];
const lab = useMesh({ controllers: "trust,exposure,webhooks" });
const certificate = await issue("wildcard", { hosts: ["*.example.org"] });
const [TEAMS, NAMES] = [
  ["blue", "green"],
  ["a", "b", "c"],
];

let gateway: Proxy;
const eventSources: Record<string, (source: string) => object> = {};
beforeAll(async () => {
  gateway = await lab.gateway(POD.namespace, "gateway", POD.labels);
  await lab.cluster.apply(profile(), tlsSecret(certificate), tlsSecret(certificate, "edge", "c"));
  await plainBackend(lab, "theirs", "site");
  for (const team of TEAMS) {
    await tlsBackend(lab, team, `api-${team}`, certificate);
    eventSources[team] = await webhookBackend(lab, team, `hook-${team}`);
  }
});

const one = fc.constantFrom;
const host = one(...NAMES.map((name) => `${name}.example.org`));
const anExposure = (team: string) =>
  fc
    .record({ hosts: fc.uniqueArray(host, { minLength: 1, maxLength: 2 }), isPassed: one(true, false, false) })
    .map(({ hosts, isPassed }) =>
      exposure(team, "e", {
        hosts,
        service: { name: `api-${team}` },
        ...(!isPassed && { tls: { mode: "Terminate" }, upstreamTLS: { mode: "InsecureSkipVerify" } }),
      }),
    );
const list = one(
  { cidrs: [SENDERS.listed] },
  { cidrs: ["198.51.100.0/24", "192.0.2.0/24"] },
  { any: true },
  { cidrs: [] },
);
const anIngress = fc
  .record({
    host,
    gateway: one(undefined, { namespace: "theirs", name: "gw" }),
    argoslowerPaths: fc.boolean(),
    sources: fc.record({ x: list, y: list }),
  })
  .map((spec) => webhookIngress(spec));
const aGateway = fc
  .tuple(one("", "", "theirs/"), fc.oneof(host, one("*.example.org")))
  .map((parts) => foreignGateway(parts.join(""), { credentialName: "c" }));
const aRoute = fc
  .record({
    name: fc.oneof(host, one("*.example.org")),
    uri: one(undefined, { prefix: "/blog" }, { prefix: "/blue/" }, { exact: "/green/hook-green/x" }),
  })
  .map(({ name, uri }) =>
    istioObject("VirtualService", "theirs", "site", {
      ...{ hosts: [name], gateways: ["gw"] },
      http: [{ match: uri && [{ uri }], route: [{ destination: { host: "site.theirs.svc.cluster.local" } }] }],
    }),
  );
const maybe = (arbitrary, freq = 4) => fc.option(arbitrary, { nil: [], freq });
const aWorld = fc.record({
  theirs: fc.tuple(maybe(aGateway), maybe(aRoute)),
  ours: fc.tuple(maybe(anIngress, 8), ...TEAMS.map((team) => maybe(anExposure(team), 2))),
  sources: fc.tuple(one("x", "y"), one("x", "y", "unknown")),
});
const aRequest = fc.record({
  host,
  port: one("", "", ":443"),
  from: one(...Object.values(SENDERS)),
  path: fc
    .tuple(
      one("", "", "", "/x/..", "/."),
      one("/blue/hook-blue", "/green/hook-green", "/blog"),
      one("/push", "/push", "/push/push", "/x", "", "/push?q"),
    )
    .map((parts) => parts.join("")),
  headers: one({}, {}, { authorization: "Bearer short" }),
});

function predicted(mesh: Mesh, { host, port, ...request }) {
  const answer: Answer = mesh.request({ pod: POD, host: host + port, ...request });
  if (answer.is === "unreachable" && answer.why === "not HTTP") {
    const passed = mesh.connect({ pod: POD, sni: host, from: request.from });
    return passed.is === "forwarded" ? `${passed.host.split(".")[0]} ${request.path}` : "no answer";
  }
  if (answer.is === "forwarded") return `${answer.host.split(".")[0].replace("-eventsource-svc", "")} ${answer.path}`;
  if (answer.is === "unreachable") return answer.why === "no route" ? "404" : "no answer";
  return answer.is === "denied" ? "403" : `${answer["status"]}`;
}

async function observed({ host, port, from, path, headers }) {
  const { status, body } = await send(
    { address: gateway.address, sni: host, from },
    { authority: host + port, path, headers },
  );
  return status === 200 ? body.replace(/ HTTP\S+/, "") : `${status || "no answer"}`;
}

it("gives the same answers as the mesh for seeded random objects and requests", async () => {
  const withoutQuery = (answer: string) => answer.replace(/\?.*/, "");
  const kinds = new Set<string>();
  for (const [index, { theirs, ours, sources }] of fc.sample(aWorld, { seed: SEED, numRuns: WORLDS }).entries()) {
    const objects = objectsIn([ours, TEAMS.map((team, i) => eventSources[team](sources[i]))]);
    // Theirs are there first and go last, so that no moment in between has a duplicate that Envoy would refuse.
    await lab.cluster.apply(theirs);
    await lab.operator.settled();
    await lab.cluster.apply(objects);
    await lab.operator.settled();

    const mesh = new Mesh(await meshObjectsIn(lab.cluster));
    const requests = fc.sample(aRequest, { seed: SEED + index, numRuns: REQUESTS });
    const describe = (answers: string[]) =>
      requests.map((request, i) => `${JSON.stringify(request)} ${withoutQuery(answers[i])}`);
    const expected = requests.map((request) => predicted(mesh, request));
    await eventually(async () => {
      expect(describe(await Promise.all(requests.map(observed))), JSON.stringify([theirs, objects])).toEqual(
        describe(expected),
      );
    });
    for (const answer of expected) kinds.add(answer.split(/[- ]/)[0]);

    for (const batch of [objects, objectsIn(theirs)]) {
      for (const { kind, metadata } of batch)
        await lab.cluster.delete(kind, [metadata.namespace, metadata.name].filter(Boolean).join("/"));
      await lab.operator.settled();
    }
  }
  expect([...kinds].sort()).toEqual(["400", "403", "404", "api", "hook", "no", "site"]);
}, 600_000);

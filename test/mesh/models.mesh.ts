import { expect, it } from "vitest";
import { graph, llm, MESHED, model, mtls, PREDICTOR, serving } from "../mtls/fixture.js";
import { namespace } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { useMesh } from "./lab/index.js";

const lab = useMesh({ controllers: "trust,mtls" });
const METRICS = 8086;

/** Starts a server behind a sidecar, and returns how to call it from outside the mesh. */
async function start(ns: string, name: string, labels: Record<string, string>, port: number) {
  const ports = [port, METRICS].map((number) => ({ name: `http-${number}`, port: number }));
  const { pod, address } = await lab.sidecar(ns, name, { labels, ports });
  const server = `for (const port of [${port}, ${METRICS}]) require("http").createServer((q, r) => r.end("plain")).listen(port)`;
  lab.run(`${name}-server`, lab.folder(`${name}-server`, {}), {}, [...pod.enter, process.execPath, "-e", server]);
  return (to = port) =>
    fetch(`http://${address}:${to}`, { headers: { connection: "close" } }).then(
      (reply) => reply.text(),
      () => "refused",
    );
}

it("a model that serves on a default plaintext port stays closed", async () => {
  await lab.cluster.apply(namespace("closed", MESHED));
  const call = await start("closed", "bento", PREDICTOR, 3000);
  await eventually(async () => expect(await call()).toBe("plain"));
  await lab.cluster.apply({
    apiVersion: "security.istio.io/v1",
    kind: "PeerAuthentication",
    metadata: { namespace: "closed", name: "default" },
    spec: { mtls: { mode: "STRICT" } },
  });
  await eventually(async () => expect([await call(), await call(METRICS)]).toEqual(["refused", "refused"]));

  await lab.cluster.apply(mtls(), model("closed", { predictor: serving(3000) }));
  // The metrics port shows that our policy has reached the proxy.
  await eventually(async () => expect(await call(METRICS)).toBe("plain"));
  expect(await call()).toBe("refused");
});

it("a transformer, a graph's router and an LLM refuse plain text", async () => {
  await lab.cluster.apply(namespace("fraud", MESHED));
  const calls = [
    await start("fraud", "features", { ...PREDICTOR, component: "transformer" }, 8080),
    await start("fraud", "chain", { "serving.kserve.io/inferencegraph": "chain" }, 8080),
    await start("fraud", "chat", { "app.kubernetes.io/part-of": "llminferenceservice" }, 8000),
  ];
  const answers = () => Promise.all(calls.map((call) => call()));
  await eventually(async () => expect(await answers()).toEqual(["plain", "plain", "plain"]));

  await lab.cluster.apply(mtls(), model("fraud", { predictor: {}, transformer: {} }), graph("fraud"), llm("fraud"));
  await eventually(async () => expect(await answers()).toEqual(["refused", "refused", "refused"]));
  for (const call of calls) expect(await call(METRICS)).toBe("plain");
});

import { expect, it } from "vitest";
import { MESHED, mtls, service } from "../mtls/fixture.js";
import { namespace } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { useMesh } from "./lab/index.js";

const lab = useMesh({ controllers: "trust,mtls" });
const [SERVING, METRICS] = [8080, [8086, 3000]];
const SERVER = `for (const port of [${SERVING}, ${METRICS}]) require("http").createServer((q, r) => r.end(q.headers["x-forwarded-client-cert"] ? "mutual" : "plain")).listen(port)`;

it("sidecars start from our copy of the root, and a model takes mutual TLS only, but for its metrics", async () => {
  const { cluster } = lab;
  await cluster.apply(namespace("fraud", MESHED), namespace("shop", MESHED));
  const ports = [SERVING, ...METRICS].map((port) => ({ name: `http-${port}`, port }));
  const model = await lab.sidecar("fraud", "scorer", { labels: { component: "predictor" }, ports });
  const caller = await lab.sidecar("shop", "caller", { labels: { app: "caller" }, ports: ports.slice(0, 1) });
  const { managedFields } = (await cluster.get("ConfigMap", "fraud/our-root")).metadata;
  expect(managedFields.map(({ manager }) => manager)).toEqual(["meshwright"]);

  lab.run("model", lab.folder("model", {}), {}, [...model.pod.enter, process.execPath, "-e", SERVER]);
  const fromOutside = (port: number) =>
    fetch(`http://${model.address}:${port}`, { headers: { connection: "close" } }).then(
      (reply) => reply.text(),
      () => "refused",
    );
  await eventually(async () => expect(await fromOutside(SERVING)).toBe("plain"));

  await cluster.apply(mtls(), service("fraud", "Standard"));
  await eventually(async () => expect(await fromOutside(SERVING)).toBe("refused"));
  for (const port of METRICS) expect(await fromOutside(port)).toBe("plain");
  const { clusterIP } = (await cluster.get("Service", "fraud/scorer")).spec;
  await eventually(async () => expect(await caller.fetch(`http://${clusterIP}:${SERVING}`)).toBe("200 mutual"));
});

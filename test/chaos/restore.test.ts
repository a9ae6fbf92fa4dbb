import { expect, it } from "vitest";
import { issue } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { takeSnapshot } from "../support/etcd.js";
import {
  argoService,
  eventSource,
  hook,
  meshObjectsIn,
  profile,
  tlsSecret,
  webhookIngress,
} from "../support/gateways.js";
import { unguardedUrls } from "../support/istio/index.js";
import { configMap, namespace, ours, secret } from "../support/manifests.js";
import { eventually } from "../support/operator.js";

const cluster = useCluster({ controllers: "trust,exposure,webhooks" });
const [first, second, third] = await Promise.all(["first", "second", "third"].map((name) => issue(name)));
const wildcard = await issue("wildcard", { hosts: ["*.example.org"] });
const root = ({ cert }) => secret("istio-system", "cacerts", { "root-cert.pem": cert });
const revision = async () => Number((await cluster.client.call("GET", "/api/v1/namespaces")).metadata.resourceVersion);

async function advanceTo(target: number) {
  for (let step = 0; (await revision()) < target; step++) {
    await cluster.apply(
      configMap("default", "filler", { step: `${target} ${step}` }),
      namespace("filler", { step: `${target}-${step}` }),
    );
  }
}

it.each([
  ["while its revision is still behind", false],
  ["after its revision has caught up", true],
])("notices a restored etcd %s", async (_, catchesUp) => {
  await cluster.apply(
    namespace("edge"),
    profile(),
    tlsSecret(wildcard),
    webhookIngress(),
    root(first),
    ours("TrustBundle", "mesh"),
  );
  const operator = await cluster.operator();
  const { proxy } = operator;
  await operator.settled();
  const restore = await takeSnapshot(cluster);

  const orders = eventSource("shop", "orders");
  await advanceTo((await revision()) + 100);
  await cluster.apply(orders, argoService(orders), root(second));
  await cluster.until("WebhookIngress", "hooks", { status: { counts: { publishedEndpoints: 1 } } });
  await operator.settled();
  const lost = await revision();

  const reconnect = proxy.inject(() => true, { lose: "request" });
  await restore();
  const fresh = await cluster.namespace("fresh");
  const wider = eventSource("shop", "orders", { webhook: { push: hook(), pull: hook("/pull") } });
  await cluster.apply(wider, argoService(wider), root(third));
  if (catchesUp) await advanceTo(lost + 5);
  const open: unknown[] = [];
  proxy.onWrite = async () => void open.push(...unguardedUrls(await meshObjectsIn(cluster)));
  // The worst order: the policies, which the cache believes to exist, are listed last.
  const listPolicies = proxy.inject(({ path, isWatch }) => isWatch && path.includes("/authorizationpolicies"), {
    lose: "request",
  });
  reconnect();

  await cluster.until("ConfigMap", `${fresh}/istio-ca-root-cert`, { data: { "root-cert.pem": third.cert } });
  listPolicies();
  await cluster.until("WebhookIngress", "hooks", { status: { counts: { publishedEndpoints: 2 } } });
  await operator.settled();
  expect([open, unguardedUrls(await meshObjectsIn(cluster))]).toEqual([[], []]);
  if (!catchesUp) expect(JSON.stringify(operator.logs)).toContain("gone back in time");
});

it("lists again from time to time, and so finds what a watch never told", async () => {
  await cluster.apply(root(first), ours("TrustBundle", "mesh"));
  const operator = await cluster.operator({ watchTimings: { termSeconds: 1, relistMs: 1500 } });
  await cluster.untilReason("TrustBundle", "mesh");
  operator.proxy.dropEvents = ({ path }) => path.includes("/namespaces?");
  await eventually(() => expect(operator.proxy.openWatches.join()).toContain("/namespaces?"));
  await cluster.until("ConfigMap", `${await cluster.namespace("unseen")}/istio-ca-root-cert`);
  expect(JSON.stringify(operator.logs)).not.toContain("broke");
});

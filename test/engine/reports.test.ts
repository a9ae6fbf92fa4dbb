// Statuses that a controller puts on others' objects.
import { expect, it } from "vitest";
import { defineController, Service } from "../../src/runtime/index.js";
import { useCluster } from "../support/cluster.js";
import { eventually } from "../support/operator.js";
import { App, app } from "./fixture.js";

const status = { loadBalancer: { ingress: [{ hostname: "shop.example.org" }] } };
const reporting = defineController({
  ...{ name: "apps", for: App, reads: [Service], reports: { labels: [] } },
  derive({ parent, read }) {
    const { metadata } = read.get(Service, { namespace: parent.metadata.namespace, name: "lb" });
    return { reports: [{ kind: Service, metadata, status }] };
  },
});
const cluster = useCluster({ controllers: [reporting] });

it("stay through a start at which their inputs cannot be read, and go with their parent", async () => {
  const namespace = await cluster.namespace("app");
  const spec = { type: "LoadBalancer", ports: [{ port: 80 }] };
  await cluster.apply({ apiVersion: "v1", kind: "Service", metadata: { namespace, name: "lb" }, spec });
  await cluster.apply(app(namespace, "web", {}));
  const reported = async () => (await cluster.get("Service", `${namespace}/lb`)).status;
  const first = await cluster.operator();
  await eventually(async () => expect(await reported()).toEqual(status));
  await first.settled();
  await first.stop();

  const proxy = await cluster.proxy();
  const permit = proxy.inject(({ path }) => path.includes("/services") && !path.includes("reported-by"), {
    answer: 403,
  });
  const second = await cluster.operator({ proxy });
  await cluster.untilReason("App", `${namespace}/web`, "Forbidden");
  await second.settled();
  expect([await reported(), proxy.writes.filter(({ path }) => path.includes("/services"))]).toEqual([status, []]);

  permit();
  await cluster.delete("App", `${namespace}/web`);
  await eventually(async () => expect(await reported()).toEqual({ loadBalancer: {} }));
});

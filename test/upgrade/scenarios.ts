// What a release is made to store. `npm run record` plays these, and the upgrade test starts on the result.
import { expect } from "vitest";
import { operator as website } from "../../examples/website/src/website.js";
import { issue } from "../support/certificates.js";
import type { TestCluster } from "../support/cluster.js";
import { examples } from "../support/examples.js";
import { argoService, eventSource, tlsSecret } from "../support/gateways.js";
import { configMap, namespace, secret } from "../support/manifests.js";
import type { OperatorChoice } from "../support/operator.js";
import { deployment, policy } from "../support/placement.js";

export interface Scenario {
  choice: OperatorChoice;
  /** Has a member cluster, registered as `cluster-1`. */
  hasMember?: boolean;
  play(hub: TestCluster): Promise<unknown>;
}

/** Fixtures must not age. */
const notAfter = new Date("2200-01-01T00:00:00Z");
const root = async (name: string) =>
  secret("istio-system", "cacerts", { "root-cert.pem": (await issue(name, { notAfter })).cert });

async function allFive(hub: TestCluster) {
  const objects = examples();
  const specOf = (kind: string) => objects.find((object) => object.kind === kind)!.spec;
  specOf("TrustBundle").retainPrevious = "1000000h";
  specOf("WebhookIngress").sources.office = { configMap: { namespace: "shop", name: "office", key: "list" } };
  const wildcard = await issue("wildcard", { hosts: ["*.example.org", "*.apps.example.org"], notAfter });
  const tickets = eventSource("shop", "tickets", undefined, "office");
  await hub.apply(
    objects.filter(({ kind }) => kind !== "Secret"),
    [await root("former"), tlsSecret(wildcard, "istio-ingress"), tickets, argoService(tickets)],
    configMap("shop", "office", { list: "198.51.100.0/24" }),
  );
  await hub.until("TrustBundle", "mesh", { status: { roots: [{ distributed: true }] } });
  await hub.until("WebhookIngress", "hooks", { status: { counts: { publishedEndpoints: 2 } } });

  // From here on, only the saved state knows the former root and the list.
  await hub.apply(await root("current"));
  await hub.delete("ConfigMap", "shop/office");
  await hub.until("TrustBundle", "mesh", { status: { roots: [{ distributed: true }, { distributed: true }] } });
  await hub.until("WebhookIngress", "hooks", { status: { sources: [{}, {}, { state: "Stale" }] } });
  for (const name of ["api", "public"]) await hub.untilReason("Exposure", `blue/${name}`);
  await hub.untilReason("InferenceMTLS", "models");
  await hub.untilReason("BindingPolicy", "shop");
}

async function delivering(hub: TestCluster) {
  const clauses = [{ resources: ["namespaces"], objectNames: ["shop"] }, { namespaces: ["shop"] }];
  await hub.apply(
    [
      namespace("shop"),
      deployment("shop", "web"),
      configMap("shop", "seed", { a: "b" }),
      secret("shop", "s", { a: "b" }),
    ],
    policy("shop", [...clauses, { objectNames: ["seed"], createOnly: true }]),
  );
  const synced = { type: "Synced", status: "True", message: "5 of 5 objects are in step" };
  await hub.until("BindingPolicy", "shop", {
    status: { conditions: expect.arrayContaining([expect.objectContaining(synced)]) },
  });
}

const placement = (delivery: string) => ({ controllers: "placement", instance: "hub", flags: { delivery } });

export const SCENARIOS: Record<string, Scenario> = {
  "all-five": { choice: { controllers: "trust,mtls,exposure,webhooks,placement" }, play: allFive },
  ocm: { choice: placement("ocm"), hasMember: true, play: delivering },
  direct: { choice: placement("direct"), hasMember: true, play: delivering },
  website: {
    choice: { name: website.name, controllers: website.controllers },
    async play(hub) {
      const metadata = { namespace: "sites", name: "hello" };
      await hub.apply({ apiVersion: "example.org/v1", kind: "Website", metadata, spec: { html: "Hi" } });
      await hub.until("Website", "sites/hello", { status: { objects: { inStep: 3 } } });
    },
  },
};

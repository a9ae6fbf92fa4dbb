import { expect, it } from "vitest";
import { issue } from "../support/certificates.js";
import { exposure, POD, profile, TERMINATE, tlsSecret } from "../support/gateways.js";
import { configMap } from "../support/manifests.js";
import { tlsBackend } from "./lab/backends.js";
import { untilStatus, useMesh } from "./lab/index.js";
import { NO_LOSS, SHORT_DRAIN, underTraffic } from "./lab/traffic.js";
// What `render` of format 1 prints for the two Exposures below, less the Secrets' data.
import released from "./released-exposures.json" with { type: "json" };

const lab = useMesh({ controllers: "trust,exposure" });

it("an upgrade from a rule per Exposure fails no request and cuts no watch", async () => {
  const gateway = await lab.gateway(POD.namespace, "gateway", POD.labels, SHORT_DRAIN);
  await lab.operator.stop();
  const ca = await issue("ca");
  const wildcard = tlsSecret(await issue("wildcard", { hosts: ["*.example.org"] }));
  await tlsBackend(lab, "blue", "api", await issue("api", { hosts: ["api.blue.svc"], issuer: ca }));
  const modes = { passed: {}, ended: TERMINATE };
  const dataOf = ({ type }) => (type === "Opaque" ? { "ca.crt": btoa(ca.cert) } : wildcard.data);
  await lab.cluster.apply(
    [profile(), wildcard, configMap("blue", "ca", { "ca.crt": ca.cert })],
    Object.entries(modes).map(([name, mode]) =>
      exposure("blue", name, { ...mode, hosts: [`${name}.example.org`, `${name}-too.example.org`] }),
    ),
    released.map((object) => (object.kind === "Secret" ? { ...object, data: dataOf(object) } : object)),
  );
  const finishes = [];
  for (const name of Object.keys(modes)) {
    const dial = { address: gateway.address, sni: `${name}.example.org` };
    await untilStatus(200, dial);
    finishes.push(await underTraffic(lab, gateway, dial));
  }

  const operator = await lab.cluster.operator({ controllers: "exposure", flags: { "gateway-drain": "45s" } });
  for (const name of Object.keys(modes)) await lab.cluster.untilReason("Exposure", `blue/${name}`);
  for (const { kind, metadata } of released)
    if (kind === "DestinationRule") await lab.cluster.untilGone(kind, `edge/${metadata.name}`);
  await operator.settled();
  for (const finish of finishes) expect(await finish()).toEqual(NO_LOSS);
});

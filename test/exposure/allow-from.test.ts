// No slip opens an Exposure that has a list.
import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { cli } from "../support/command.js";
import { converge, exposure, profile, service } from "../support/gateways.js";
import { namespace } from "../support/manifests.js";

const cluster = useCluster({ controllers: "exposure" });
const backend = service("blue", "api");
const edge = (spec: object = {}, name?: string) => profile({ certificate: undefined, ...spec }, {}, name);
const a = (allowFrom?: object | null, spec: object = {}) => exposure("blue", "a", { allowFrom, ...spec });
const LIST = { cidrs: ["10.0.0.0/8"] };
const filtersIn = ({ live }) => live.filter(({ kind }) => kind === "EnvoyFilter");
const principalsIn = (result) =>
  filtersIn(result)[0].spec.configPatches[0].patch.value.typed_config.rules.policies?.listed.principals;

it("any: true removes the filter and keeps the route", async () => {
  const { changes, live } = await converge(
    [edge(), backend, a({ any: true })],
    await converge([edge(), backend, a(LIST)]),
  );
  expect(changes.filter(({ after }) => !after).map(({ ref }) => ref.kind)).toEqual(["EnvoyFilter"]);
  expect(live.map(({ kind }) => kind)).toContain("VirtualService");
});

it.each([
  [null, "spec.allowFrom has no value"],
  [{ any: true, ...LIST }, "takes no sources or cidrs"],
])("render refuses allowFrom: %j", async (allowFrom, message) => {
  const { code, stdout, stderr } = await cli(["render", "-f-"], {
    input: JSON.stringify([edge(), backend, a(allowFrom)]),
  });
  expect(stderr).toContain(message);
  expect(stdout).not.toContain("VirtualService");
  expect(code).not.toBe(0);
});

it("the server and diff let a list go only by any: true", async () => {
  await cluster.apply(namespace("edge"), edge(), backend, a(LIST));
  const diff = (object: object) =>
    cli(["diff", "-f-", "--controllers=exposure", `--kubeconfig=${cluster.plane.kubeconfig}`], {
      input: JSON.stringify(object),
    });
  const edit = (allowFrom: object | null) => cluster.patch("Exposure", "blue/a", { spec: { allowFrom } });
  const lastApplied = { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(a(LIST)) };
  await cluster.patch("Exposure", "blue/a", { metadata: { annotations: lastApplied } });
  expect(await diff(a())).toMatchObject({ code: 2, stderr: expect.stringContaining("allowFrom: {any: true}") });
  expect(await diff(a({ any: true }))).toMatchObject({ code: 1 });

  await expect(edit(null)).rejects.toThrow("allowFrom: {any: true}");
  await expect(edit({ any: true })).rejects.toThrow("takes no sources or cidrs");
  await edit({ cidrs: null });
  await expect(edit(null)).rejects.toThrow("allowFrom: {any: true}");
  await edit({ any: true });
  await edit(null);
});

it.each([
  ["is deleted", [], {}],
  ["is deleted, and another named", [edge({ selector: { istio: "other" } }, "other")], { gatewayProfile: "absent" }],
])("a filter goes on testing the forwarded address when its profile %s", async (_, profiles, spec) => {
  const before = await converge([edge({ clientAddress: "Forwarded" }), backend, a(LIST)]);
  const after = await converge([profiles, backend, a({ cidrs: ["10.1.0.0/16"] }, spec)], before);
  expect(principalsIn(after)).toEqual([{ remote_ip: { address_prefix: "10.1.0.0", prefix_len: 16 } }]);
});

it("a filter that admits nobody stays so while no profile says which address to test", async () => {
  const before = await converge([edge({ clientAddress: "Forwarded" }), backend, a({})]);
  expect(principalsIn(await converge([backend, a(LIST)], before))).toBeUndefined();
});

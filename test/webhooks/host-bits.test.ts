// A newly typed range with host bits is refused by the API server and by previews alike, and a stored one is not.
import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { cli, folderWith } from "../support/command.js";
import { exposure, profile, webhookIngress } from "../support/gateways.js";
import { CHART, helm } from "../support/helm.js";
import { render } from "../support/manifests.js";
import { eventually } from "../support/operator.js";

const cluster = useCluster({ controllers: "exposure,webhooks" });
const HOLDERS = [
  (cidrs: string[], name = "new") => exposure("default", name, { allowFrom: { cidrs } }),
  (cidrs: string[], name = "new") => profile({ sources: { all: { any: true }, office: { cidrs } } }, {}, name),
  (cidrs: string[], name = "new") => webhookIngress({ sources: { office: { cidrs } } }, name),
];
const TYPO = "198.51.100.7/2";
const READINGS = "Write 198.51.100.7 for the one address, or 192.0.0.0/2 for the whole range";
const REFUSED = [
  [TYPO, READINGS],
  [` ${TYPO} # office`, READINGS],
  ["2001:DB8::1/12", "Write 2001:DB8::1 for the one address, or 2000::/12 for the whole range"],
  ["::ffff:198.51.100.7/12", "Write ::ffff:198.51.100.7 for the one address, or "],
];
const PLAIN = [
  "198.51.100.7",
  "198.51.100.7/32",
  "0.0.0.0/0",
  "2001:ffff::/32",
  "::ffff:192.0.2.0/120",
  "# 10.0.0.1/8",
  "",
];

it.each(HOLDERS)("render refuses it (%#)", async (holder) => {
  const refusals = async (cidrs: string[]) =>
    (await render(holder(cidrs))).problems.filter(({ reason }) => reason === "Invalid");
  for (const [range, readings] of REFUSED) {
    expect(await refusals([...PLAIN, range])).toMatchObject([
      { severity: "Error", remedy: expect.stringContaining(readings) },
    ]);
  }
  expect(await refusals(PLAIN)).toEqual([]);
});

it("the API server and diff refuse it, and let a stored one be", async () => {
  const stored = "192.0.2.7/24";
  await cluster.apply(HOLDERS.map((holder) => holder([stored], "old")));
  expect(await helm(["install", "mesh", CHART, "--skip-crds"], cluster.plane.kubeconfig)).toMatchObject({ code: 0 });
  const trial = { body: HOLDERS[1]([TYPO]), query: { dryRun: "All" } };
  await eventually(() =>
    expect(cluster.client.call("POST", "/apis/meshwright.dev/v1alpha1/gatewayprofiles", trial)).rejects.toThrow(
      READINGS,
    ),
  );

  const many = Array.from({ length: 4998 }, (_, i) => `10.${i >> 8}.${i & 255}.0/24`);
  for (const holder of HOLDERS) {
    for (const [range, readings] of REFUSED) await expect(cluster.apply(holder([range]))).rejects.toThrow(readings);
    await cluster.apply(holder([...PLAIN, `${stored} # moved`], "old"));
    await expect(cluster.apply(holder([stored, TYPO], "old"))).rejects.toThrow(READINGS);
  }
  await expect(cluster.apply(HOLDERS[2]([...many, stored, TYPO], "old"))).rejects.toThrow(READINGS);

  const diff = async (cidrs: string[]) => {
    const input = JSON.stringify(HOLDERS.map((holder) => holder(cidrs, "old")));
    return cli(["diff", "-f", "-"], { input, env: { KUBECONFIG: cluster.plane.kubeconfig } });
  };
  const refused = await diff([stored, TYPO]);
  expect([refused.code, refused.stderr.split(READINGS).length - 1]).toEqual([2, 3]);
  const edited = await diff([stored, "203.0.113.0/24"]);
  expect(edited.code).not.toBe(2);
  expect(edited.stderr).toMatch(/AmbiguousRange.*admits all of 192.0.2.0\/24/);
});

it("diff --offline takes the base for what is stored", async () => {
  const tree = (...cidrs: string[]) => folderWith({ "all.json": JSON.stringify(HOLDERS[2](cidrs)) });
  const diff = (after: string) => cli(["diff", "--offline", "--base", tree("192.0.2.7/24"), "-f", after]);
  expect((await diff(tree("192.0.2.7/24", "203.0.113.1"))).code).toBe(0);
  expect(await diff(tree("192.0.2.7/24", TYPO))).toMatchObject({ code: 2, stderr: expect.stringContaining(READINGS) });
});

import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import path from "node:path";
import { expect, it } from "vitest";
import { Client } from "../../src/kube/client.js";
import { findConnection } from "../../src/kube/kubeconfig.js";
import { Namespace } from "../../src/runtime/index.js";
import { issue } from "../support/certificates.js";
import { cli, folderWith, ROOT, start, startCli } from "../support/command.js";
import { configMap, namespace, ours } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { allIn, deliveryPlan, policy } from "../support/placement.js";

const processes = () =>
  execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/).map(Number));

it.each([
  ["SIGINT", 0],
  ["SIGKILL", null],
] as const)("serves only those with credentials, and leaves no process or folder after %s", async (signal, code) => {
  const TMPDIR = folderWith();
  const sandbox = startCli(["sandbox"], { env: { TMPDIR } });
  const kubeconfig = await eventually(() => /KUBECONFIG=(.+)/.exec(sandbox.output.stdout)[1]);
  const connection = findConnection({ kubeconfig });
  const [admin, stranger] = [new Client(connection), new Client({ ...connection, user: {} })];
  expect(await admin.get(Namespace, { name: "default" })).toBeDefined();
  await expect(stranger.get(Namespace, { name: "default" })).rejects.toMatchObject({ code: 401 });
  for (const client of [admin, stranger]) client.close();

  const children = processes().flatMap(([pid, parent]) => (parent === sandbox.child.pid ? pid : []));
  expect(children.length).toBeGreaterThanOrEqual(3);
  sandbox.child.kill(signal);
  expect((await sandbox.ended).code).toBe(code);
  const isRunning = (pid: number) =>
    processes().some(([other]) => other === pid) &&
    !/^Z/.test(execFileSync("ps", ["-o", "stat=", "-p", `${pid}`], { encoding: "utf8" }));
  await eventually(() => expect([children.filter(isRunning), readdirSync(TMPDIR)]).toEqual([[], []]));
});

it("does not pass with --once when it is interrupted", async () => {
  const sandbox = startCli(["sandbox", "--once"]);
  await eventually(() => expect(sandbox.output.stderr).toContain("Starting etcd"));
  sandbox.child.kill("SIGTERM");
  expect((await sandbox.ended).code).toBe(1);
});

it("installs the CRDs that it is given, and exits 1 with --once when a parent is not ready", async () => {
  const crds = (await cli(["crds"])).stdout.replace("default: istio-ca-root-cert", "default: from-the-folder");
  const bundles = [
    ours("TrustBundle", "good", { sources: [{ inline: (await issue("root")).cert }] }),
    ours("TrustBundle", "bad"),
  ];
  const args = ["sandbox", "--once", "-f", "-", "--crds", folderWith({ "crds.yaml": crds })];
  const { code, stdout, stderr } = await cli(args, { input: JSON.stringify(bundles) });
  expect([code, stderr]).toEqual([1, expect.stringContaining("SourceMissing")]);
  expect(stdout).toMatch(/TrustBundle bad +False.*default\/from-the-folder/s);
});

it("sits out a wait of a few seconds before it sums up", async () => {
  const plan = deliveryPlan("shop", { settle: "0s", stages: [{ name: "all", soak: "4s" }] });
  const objects = [namespace("shop"), configMap("shop", "settings", {}), plan, policy("shop", allIn("shop"))];
  const args = ["sandbox", "--once", "--clusters=1", "-f", "-"];
  const { code, stdout } = await cli(args, { input: JSON.stringify(objects) });
  expect(stdout).toMatch(/DeliveryPlan shop +True.*ConfigMap +shop\/settings +cluster-1/s);
  expect(code).toBe(0);
});

it("runs the demo, which shows all five controllers, a repair, a typo that is held and a bad image that is undone", async () => {
  const { code, stdout, stderr } = await start(process.execPath, [path.join(ROOT, "scripts/demo.js")]).ended;
  expect(code, stdout + stderr).toBe(0);
  for (const kind of ["ConfigMap", "PeerAuthentication", "DestinationRule", "AuthorizationPolicy", "Binding"])
    expect(stdout).toMatch(new RegExp(`^${kind} `, "m"));
  expect(new Set(stdout.match(/^istio-ca-root-cert +\S+$/gm)).size).toBe(2);
  expect(stdout).toMatch(/^DeletionsHeld: \d+ deletions are held/m);
  expect(stderr).toContain("A stand-in for the kubelet");
  expect(stdout + stderr).not.toContain("nothing is served");
  expect(stdout).toMatch(/^Ready: \d+ resources, 0 not ready, \d+ of unknown health/m);
  expect(stdout).toMatch(/^cluster-1 +NO .*\ncluster-2 +yes /m);
  expect(stdout).toMatch(/^RolloutFailed: The rollout has stopped at stage canary/m);
  expect(stdout.match(/(?<=^cluster-\d has nginx:).*/gm)).toEqual(["broken", "1.27", "1.27", "1.27"]);
});

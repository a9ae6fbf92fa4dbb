import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { create } from "tar";
import { expect, it, onTestFinished } from "vitest";
import { findBinaries } from "../../src/sandbox/binaries.js";
import { goPlatform } from "../../src/sandbox/envtest.js";
import { folderWith } from "../support/command.js";

function programs(prefix = "") {
  const names = ["etcd", "kube-apiserver"].map((name) => prefix + name);
  const folder = folderWith(Object.fromEntries(names.map((name) => [name, name])));
  for (const name of names) chmodSync(path.join(folder, name), 0o755);
  return folder;
}

/** An environment with no binaries and no conda, whose envtest index is a local server. */
async function bareMachine(tamper = false) {
  const archive = await create({ cwd: programs("controller-tools/envtest/"), gzip: true }, [
    "controller-tools",
  ]).concat();
  const hash = createHash("sha512")
    .update(archive)
    .update(tamper ? "x" : "")
    .digest("hex");
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    const release = (version: string) => [
      version,
      { [`envtest-${version}-${goPlatform()}.tar.gz`]: { hash, selfLink: `${url}/${version}` } },
    ];
    const releases = Object.fromEntries(["v1.9.0", "v1.34.1", "v1.35.0-alpha.3", "v1.30.0"].map(release));
    response.end(request.url === "/index" ? JSON.stringify({ releases }) : archive);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { requests, env: { PATH: "", MESHWRIGHT_CACHE: folderWith(), MESHWRIGHT_ENVTEST_INDEX: `${url}/index` } };
}

it("prefers KUBEBUILDER_ASSETS to PATH, and says when it is wrong", async () => {
  const [assets, onPath, { env }] = [programs(), programs(), await bareMachine()];
  expect((await findBinaries({ env: { ...env, PATH: onPath } })).etcd).toBe(path.join(onPath, "etcd"));
  expect((await findBinaries({ env: { ...env, PATH: onPath, KUBEBUILDER_ASSETS: assets } })).etcd).toBe(
    path.join(assets, "etcd"),
  );
  await expect(findBinaries({ env: { ...env, KUBEBUILDER_ASSETS: folderWith() } })).rejects.toThrow("lacks etcd");
});

it("downloads the newest stable envtest archive once, with progress", async () => {
  const { env, requests } = await bareMachine();
  const said = [];
  const { apiServer } = await findBinaries({ env, progress: (line) => said.push(line) });
  await findBinaries({ env });
  expect(readFileSync(apiServer, "utf8")).toBe("controller-tools/envtest/kube-apiserver");
  expect([requests, said.at(-1)]).toEqual([["/index", "/v1.34.1"], "  100%"]);
});

it("refuses an archive with the wrong SHA-512, and keeps nothing of it", async () => {
  const { env } = await bareMachine(true);
  await expect(findBinaries({ env })).rejects.toThrow(/No control plane.*SHA-512.*KUBEBUILDER_ASSETS/);
  expect(readdirSync(env.MESHWRIGHT_CACHE)).toEqual([]);
});

import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { create } from "tar";
import { ROOT } from "./command.js";

/** An npm registry on loopback that serves this checkout's node_modules, so that install tests need no network. */
export async function startRegistry() {
  const folders = Object.keys(JSON.parse(readFileSync(path.join(ROOT, "package-lock.json"), "utf8")).packages).filter(
    (folder) => folder && existsSync(path.join(ROOT, folder)),
  );
  const manifests = folders.map((folder) => JSON.parse(readFileSync(path.join(ROOT, folder, "package.json"), "utf8")));
  const server = createServer((request, response) => {
    const name = decodeURIComponent(request.url!.slice(1));
    const tarball = /^-\/(\d+)\.tgz$/.exec(name);
    if (tarball) {
      const filter = (file: string) => !file.includes("node_modules") && !file.endsWith(".map");
      return void create({ cwd: path.join(ROOT, folders[Number(tarball[1])]), prefix: "package", filter }, ["."]).pipe(
        response,
      );
    }
    const versions = manifests.flatMap((manifest, index) =>
      manifest.name === name ? [[manifest.version, { ...manifest, dist: { tarball: `${url}-/${index}.tgz` } }]] : [],
    );
    response.writeHead(versions.length > 0 ? 200 : 404, { "content-type": "application/json" });
    response.end(
      JSON.stringify({ name, versions: Object.fromEntries(versions), "dist-tags": { latest: versions[0]?.[0] } }),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return { url, close: () => server.close().closeAllConnections() };
}

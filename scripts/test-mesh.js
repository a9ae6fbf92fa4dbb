// npm run test:mesh -- [PART OF A FILE'S NAME] [vitest's options]. Each file gets a mesh, and a network, of its own.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { text } from "node:stream/consumers";
import { isolatedVitest, meshPrograms } from "./mesh-programs.js";

/** Much of the time goes in waiting for connections to drain. */
const AT_ONCE = 2;

const env = { ...process.env, MESH_PROGRAMS: JSON.stringify(meshPrograms()) };
const [filter = "", ...options] = process.argv.slice(2);
const files = readdirSync("test/mesh").filter((name) => name.endsWith(".mesh.ts") && name.includes(filter));
if (files.length === 0) throw new Error(`No file in test/mesh matches "${filter}".`);

// The control plane must be installed while there is still a network.
execFileSync(process.execPath, ["dist/cli/main.js", "sandbox", "--once"], { stdio: "inherit" });

const failed = [];
async function work() {
  for (let file; (file = files.shift());) {
    const child = spawn(...isolatedVitest("--mode=mesh", "--reporter=verbose", `test/mesh/${file}`, ...options), {
      env,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const [output, [code]] = await Promise.all([text(child.stdout), once(child, "close")]);
    console.log(output);
    if (code !== 0) failed.push(file);
  }
}
await Promise.all(Array.from({ length: AT_ONCE }, work));
console.log(failed.length > 0 ? `Failed: ${failed.join(", ")}` : "The mesh tests passed.");
process.exitCode = Math.sign(failed.length);

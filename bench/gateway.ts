import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { isolatedVitest, meshPrograms } from "../scripts/mesh-programs.js";
import type { Samples } from "./measure.js";

/** One fresh mesh. Its figures are filed as `<name> memory` and so on. */
export function gatewayRun(samples: Samples, file: string, name: string, load: object) {
  const folder = mkdtempSync(path.join(tmpdir(), "meshwright-bench-"));
  const resultFile = path.join(folder, "result.json");
  const env = { MESH_PROGRAMS: JSON.stringify(meshPrograms()), GATEWAY_RUN: JSON.stringify({ ...load, resultFile }) };
  try {
    execFileSync(...isolatedVitest("--mode=cost", "--reporter=dot", `bench/${file}.cost.ts`), {
      env: { ...process.env, ...env },
      stdio: ["ignore", 2, 2],
    });
    const figures: Record<string, number> = JSON.parse(readFileSync(resultFile, "utf8"));
    for (const [figure, value] of Object.entries(figures)) samples.add(`${name} ${figure}`, value);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

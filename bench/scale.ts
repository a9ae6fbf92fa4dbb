import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { toYamlDocuments } from "../src/manifests/print.js";
import { Arena } from "./arena.js";
import { Program, timed, until, type Samples } from "./measure.js";
import { repository } from "./workloads.js";

/** The operator's CPU time until a workload has converged, and the derivations that one change then costs. */
export const scaleRun = (samples: Samples, name: string, workload) =>
  Arena.use(workload.controllers, async (arena) => {
    await arena.installer.apply(workload.base);
    await arena.create(workload.bulk);
    const seen = await arena.observe((await arena.installer.resourceOf(workload.output))!, () => true);
    const operator = await arena.startOperator(`--controllers=${workload.controllers}`, "--gateway-drain=0s");
    await until(() => seen.size >= workload.outputs, `the outputs of ${name}`, 50);
    await operator.untilQuiet();
    samples.add(name, operator.cpuSeconds);

    const derivations = () => operator.count(/^meshwright_derivations_total/);
    const [before, [type, at, patch]] = [await derivations(), workload.change];
    seen.clear();
    await arena.client.patch((await arena.installer.resourceOf(type))!, at, patch);
    await until(() => seen.size > 0, "the change");
    await operator.untilQuiet();
    samples.add(`${name} derivations`, (await derivations()) - before);
  });

export async function renderRuns(samples: Samples, rounds: number) {
  const folder = mkdtempSync(path.join(tmpdir(), "bench-"));
  const file = path.join(folder, "repository.yaml");
  writeFileSync(file, toYamlDocuments(repository()));
  const commands = {
    render: ["dist/cli/main.js", "render", "-f", file],
    "parse and print": ["bench/parse-and-print.js", file],
  };
  try {
    for (let round = 0; round < rounds; round++) {
      for (const [name, args] of Object.entries(commands)) {
        const succeed = async () => {
          const [code] = await new Program(process.execPath, args).ended;
          if (code !== 0) throw new Error(`${name} exited with ${code}`);
        };
        samples.add(name, await timed(succeed));
      }
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
}

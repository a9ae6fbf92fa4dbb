import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { cacheDirectory, findProgram, installFromConda, searchPath } from "../../src/sandbox/binaries.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = path.join(ROOT, "dist/cli/main.js");

/** No test may reach the cluster that the developer's own environment names. */
const ISOLATED_ENV = { ...process.env, KUBECONFIG: "/nonexistent", KUBERNETES_SERVICE_HOST: "", NO_COLOR: "" };

export interface RunOptions {
  input?: string | Buffer;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** Starts a program, which is killed when the test ends. */
export function start(program: string, args: string[], { input, env, cwd }: RunOptions = {}) {
  const child = spawn(program, args, { env: { ...ISOLATED_ENV, ...env }, cwd });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  child.stdin.on("error", () => {}).end(input);
  const ended = once(child, "close").then(([code]) => ({ ...output, code: code as number | null }));
  onTestFinished(async () => void (child.kill("SIGKILL") && (await ended)));
  return { child, output, ended };
}

/** Starts the built command. */
export const startCli = (args: string[], options?: RunOptions) => start(process.execPath, [BIN, ...args], options);

export const cli = (args: string[], options?: RunOptions) => startCli(args, options).ended;

/** A folder with these files, removed when the test ends. */
export function folderWith(files: Record<string, string | Buffer> = {}) {
  const folder = mkdtempSync(path.join(tmpdir(), "test-files-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content);
  }
  return folder;
}

/** A program that only tests need: from the cache or PATH, or else installed. */
export async function programFromConda(name: string, condaPackage: string) {
  const prefix = path.join(cacheDirectory(), name);
  const find = () => findProgram(name, [path.join(prefix, "bin"), ...searchPath(process.env)]);
  if (!find()) await installFromConda(prefix, [condaPackage], { progress: console.error });
  expect(find(), `This test needs ${name} on PATH, or micromamba to install it`).toBeDefined();
  return find()!;
}

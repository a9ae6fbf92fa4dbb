import path from "node:path";
import { expect } from "vitest";
import { cacheDirectory, findProgram, installFromConda, searchPath } from "../../src/sandbox/binaries.js";
import { folderWith, ROOT, start } from "./command.js";

export const CHART = path.join(ROOT, "deploy/chart");

async function findHelm() {
  const prefix = path.join(cacheDirectory(), "helm");
  const find = () => findProgram("helm", [path.join(prefix, "bin"), ...searchPath(process.env)]);
  if (!find()) await installFromConda(prefix, ["kubernetes-helm"], { progress: console.error });
  expect(find(), "The chart's tests need helm on PATH, or micromamba to install it").toBeDefined();
  return find()!;
}

export async function helm(args: string[], kubeconfig = "/nonexistent") {
  const home = folderWith();
  const env = { KUBECONFIG: kubeconfig, HOME: home, XDG_CACHE_HOME: home, XDG_CONFIG_HOME: home, XDG_DATA_HOME: home };
  return start(await findHelm(), args, { env }).ended;
}

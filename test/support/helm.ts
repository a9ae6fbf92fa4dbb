import path from "node:path";
import { folderWith, programFromConda, ROOT, start } from "./command.js";

export const CHART = path.join(ROOT, "deploy/chart");

export async function helm(args: string[], kubeconfig = "/nonexistent") {
  const home = folderWith();
  const env = { KUBECONFIG: kubeconfig, HOME: home, XDG_CACHE_HOME: home, XDG_CONFIG_HOME: home, XDG_DATA_HOME: home };
  return start(await programFromConda("helm", "kubernetes-helm"), args, { env }).ended;
}

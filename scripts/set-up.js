// Lets the README's commands work straight after cloning: installs what is missing, then builds.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const changedAt = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

try {
  if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
    execFileSync("npm", ["ci", "--ignore-scripts", "--include=dev"], { stdio: "inherit" });
  }
  execFileSync(process.execPath, ["scripts/build.js"], { stdio: "inherit" });
} catch {
  console.error("Set-up failed; the cause is above.");
  process.exit(1);
}

// Starts the sandbox on examples/, shows a repair and a typo that is held, and stops. With --stay, it leaves the sandbox up instead.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const BIN = "dist/cli/main.js";
const [, , ...args] = process.argv;

const flags = ["-f", "examples", ...args.filter((arg) => arg !== "--stay")];
// Detached, so that Ctrl-C reaches it once, through us.
const sandbox = spawn(process.execPath, [BIN, "sandbox", ...flags], {
  stdio: ["ignore", "pipe", "inherit"],
  detached: true,
});
const ended = once(sandbox, "close");
let stopping = false;
const stop = () => void (stopping ||= sandbox.kill());
for (const event of ["SIGINT", "SIGTERM", "SIGHUP", "exit"]) process.on(event, stop);

function show(kubeconfig, kubectl) {
  const run = (name, command, ...words) => {
    console.log(`\n$ ${name} ${words.join(" ")}`);
    execFileSync(command[0], [...command.slice(1), ...words], {
      stdio: "inherit",
      env: { ...process.env, KUBECONFIG: kubeconfig },
    });
  };
  const k = (...words) => run("kubectl", [kubectl, `--cache-dir=${kubeconfig}-cache`], ...words);
  const meshwright = (...words) => run("meshwright", [process.execPath, BIN], ...words);
  const copy = ["configmap/istio-ca-root-cert", "-n", "fraud"];
  const columns = "-o=custom-columns=NAME:.metadata.name,UID:.metadata.uid";
  meshwright("status");
  meshwright("explain", ...copy);
  k("get", ...copy, columns);
  k("delete", ...copy, "--wait=false");
  k("wait", ...copy, "--for=create", "--timeout=60s");
  k("get", ...copy, columns);
  console.log("\nThe copy is back, under a new uid. Now a typo: the label's value should have been enabled.");

  const bundle = "trustbundle/mesh";
  const select = (namespaceSelectors) =>
    k("patch", bundle, "--type=merge", `-p=${JSON.stringify({ spec: { namespaceSelectors } })}`);
  select([{ matchLabels: { "istio-injection": "enable" } }]);
  k("wait", bundle, "--for=condition=Ready=false", "--timeout=60s");
  k("get", bundle, '-o=jsonpath={range .status.problems[*]}{.reason}: {.message}{"\\n"}{end}');
  k("get", ...copy, columns);
  select([]);
  k("wait", bundle, "--for=condition=Ready", "--timeout=60s");
  console.log("\nThe typo was held, and deleted nothing. To try more yourself: npm start");
}

let [kubeconfig, shown] = [undefined, args.includes("--stay")];
for await (const line of createInterface(sandbox.stdout)) {
  if (args.includes("--stay")) console.log(line);
  else if (kubeconfig === undefined && !line.startsWith("The sandbox is running")) console.log(line);
  else {
    kubeconfig = /export KUBECONFIG=(.+)/.exec(line)?.[1] ?? kubeconfig ?? "";
    const kubectl = /^ {2}(.+) get namespaces$/.exec(line)?.[1];
    if (!kubectl) continue;
    try {
      show(kubeconfig, kubectl);
      shown = true;
    } catch (error) {
      console.error(`The demo failed: ${error.message}`);
    }
    stop();
  }
}
const [code] = await ended;
process.exitCode = code || (shown ? 0 : 1);

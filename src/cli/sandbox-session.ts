import type { Command } from "commander";
import { systemClock } from "../kube/time.js";
import { Client } from "../kube/client.js";
import { UserError } from "../kube/errors.js";
import { nameKey, type AnyObject } from "../kube/objects.js";
import { readInputs } from "../manifests/files.js";
import { loadManifests } from "../manifests/load.js";
import { describeRef, refTo } from "../runtime/api/problem.js";
import { isStateItem } from "../runtime/api/mark.js";
import { problemsOf } from "../runtime/problems.js";
import { conditionOf } from "../runtime/report.js";
import { createLogger, Operator } from "../runtime/serve/index.js";
import { findBinaries } from "../sandbox/binaries.js";
import { isCertificate, missingCertificateSecrets } from "../sandbox/certificates.js";
import { ControlPlane, kubeconfigText } from "../sandbox/control-plane.js";
import { Installer } from "../sandbox/install.js";
import { Kubelet, KUBELET_NOTICE, untilQuiet } from "../sandbox/kubelet.js";
import { flagsOf, selectionOf } from "./options.js";
import { knownKinds, type Product } from "./product.js";
import { readCrds, sandboxCrds } from "./sandbox-setup.js";
import { count, interruption, print, printError, problemLine, table } from "./terminal.js";

export interface SandboxFlags {
  filename?: string[];
  crds?: string;
  once?: boolean;
  clusters?: number;
  logLevel: string;
}

const PATIENCE_MS = 120_000;
const MAX_LISTED = 60;

/** Prints the parents and what they led to, and returns whether all are ready and none is unhealthy. */
function summarise({ view }: Operator): boolean {
  const parents = view.controllers().flatMap((running) => running.parents());
  if (parents.length === 0) return true;
  const reports = parents.map((parent) => {
    const problems = problemsOf(parent);
    return {
      ref: refTo(parent.object),
      problems,
      ready: conditionOf(parent, problems, "Ready").status,
      healthy: conditionOf(parent, problems, "Healthy").status,
      totals: parent.totals,
    };
  });
  const parentRows = reports.map(({ ref, ready, healthy, totals }) => [
    describeRef(ref),
    ready,
    healthy,
    `${totals.inStep}/${totals.desired}`,
  ]);
  const written = view.objects().filter(({ mark }) => mark && !isStateItem(mark.item));
  const objectRows = written.map(({ ref }) => [ref.kind, nameKey(ref), ref.cluster ?? ""]).sort();
  print(`\n${table([["RESOURCE", "READY", "HEALTHY", "OBJECTS"], ...parentRows]).join("\n")}`);
  if (written.length > 0) print(`\n${table([["CREATED", "NAME", ""], ...objectRows.slice(0, MAX_LISTED)]).join("\n")}`);
  if (written.length > MAX_LISTED) print(`and ${count(written.length - MAX_LISTED, "more object")}`);
  for (const { ref, problems } of reports) {
    for (const problem of problems.slice(0, 5)) printError(problemLine({ ...problem, object: ref }));
  }
  return reports.every(({ ready, healthy }) => ready === "True" && healthy !== "False");
}

/** A wait that the clock ends within this time is sat out, so that the summary shows what comes of it. */
const BRIEF_WAIT_MS = 5000;

async function untilDone(operator: Operator, signal: AbortSignal): Promise<void> {
  const { view } = operator;
  const isPending = (): boolean =>
    view.controllers().some((running) => running.parents().some(({ waits }) => waits.length > 0));
  await operator.untilIdle(signal);
  const latest = view.now() + BRIEF_WAIT_MS;
  const goesOn = (): boolean => !operator.idle || (isPending() && view.nextDeadline() <= latest);
  while (!signal.aborted && goesOn()) await operator.untilIdle(signal);
}

function printAccess([hub, ...members]: ControlPlane[]): void {
  print(`\nThe sandbox is running. In another terminal:\n\n  export KUBECONFIG=${hub?.kubeconfig}`);
  print(`  ${hub?.binaries.kubectl ?? "kubectl"} get namespaces\n`);
  members.forEach(({ kubeconfig }, index) => print(`cluster-${index + 1}: kubectl --kubeconfig ${kubeconfig}`));
  print("Ctrl-C stops it and removes everything.");
}

export async function runSandbox(command: Command, product: Product, flags: SandboxFlags): Promise<void> {
  const signal = interruption();
  const fleet = flags.clusters ? product.groups.find((group) => group.fleet)?.fleet : undefined;
  const defaults = Object.fromEntries(
    flagsOf(product).flatMap(({ name, inSandbox }) => (inSandbox ? [[name, inSandbox]] : [])),
  );
  const { identity, groups, controllers, settings, brake } = selectionOf(command, product, {
    ...defaults,
    ...fleet?.flags,
  });
  const files = await readInputs(flags.filename ?? []);
  const manifests = loadManifests(files, { kinds: knownKinds(product, controllers), defaultNamespace: "default" });
  const crds = sandboxCrds(groups, controllers, flags.crds ? await readCrds(flags.crds) : [], manifests.objects);
  for (const problem of manifests.problems) printError(problemLine(problem));
  if (manifests.problems.some(({ severity }) => severity === "Error")) {
    process.exitCode = 1;
    return;
  }

  // Until the summary says otherwise, so that an interrupted run does not pass.
  if (flags.once) process.exitCode = 1;
  await findBinaries({ progress: printError });
  printError("Starting etcd and kube-apiserver...");
  const starts = Array.from({ length: 1 + (flags.clusters ?? 0) }, () =>
    ControlPlane.start({ signal, clusterTrustBundles: true }),
  );
  let operator: Operator | undefined;
  let client: Client | undefined;
  let kubelets: Kubelet[] = [];
  try {
    const planes = await Promise.all(starts);
    const [hub, ...members] = planes as [ControlPlane, ...ControlPlane[]];
    client = new Client(hub.connection);
    const registrations = members.flatMap(
      ({ connection }, index): AnyObject[] => fleet?.register(`cluster-${index + 1}`, kubeconfigText(connection)) ?? [],
    );
    const secrets = await missingCertificateSecrets(manifests.objects);
    for (const secret of secrets)
      printError(`${describeRef(refTo(secret))} is self-signed, in place of cert-manager's.`);
    const passedOver = await new Installer(client).apply([...crds, ...registrations, ...secrets, ...manifests.objects]);
    for (const object of passedOver.filter((one) => !isCertificate(one))) {
      printError(`warning: ${describeRef(refTo(object))} is passed over, since the sandbox has no CRD for it.`);
    }
    printError(KUBELET_NOTICE);
    kubelets = planes.map(({ connection }) => new Kubelet(connection, printError));
    // So that the operator does not begin by missing the pods.
    await untilQuiet(kubelets, () => Promise.resolve());
    const started = new Operator({
      identity,
      controllers,
      settings,
      brake,
      connection: hub.connection,
      // The Lease tells status, diff and explain which flags are in use.
      leaderElect: true,
      log: createLogger(flags.logLevel),
    });
    operator = started;
    await operator.start();
    const done = untilQuiet(kubelets, () => untilDone(started, signal));
    await Promise.race([done, systemClock.sleep(PATIENCE_MS, signal)]);
    if (signal.aborted) return;
    const ready = summarise(operator);
    if (flags.once) {
      process.exitCode = ready ? 0 : 1;
      return;
    }
    printAccess(planes);
    for (; !signal.aborted; await systemClock.sleep(1000, signal)) {
      const failure = hub.workspace.failure();
      if (failure) throw new UserError(failure);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await operator?.stop();
    for (const kubelet of kubelets) await kubelet.stop();
    client?.close();
    for (const start of await Promise.allSettled(starts)) if (start.status === "fulfilled") await start.value.stop();
  }
}

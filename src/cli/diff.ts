import { Option, type Command } from "commander";
import { UserError } from "../kube/errors.js";
import { hasKustomization, readInputs, type InputFile } from "../manifests/files.js";
import type { LocatedProblem } from "../manifests/load.js";
import { toJson } from "../manifests/print.js";
import { describeRef, refTo, type Problem } from "../runtime/api/problem.js";
import type { HoldView } from "../runtime/view.js";
import { accessLines } from "./access-view.js";
import { actionOf, diffByStage, sidesOf, type Action } from "./change-view.js";
import { previewCluster } from "./cluster-preview.js";
import { addGateOptions, findingsAmong, heldIn, sinceBefore, type Finding } from "./gate.js";
import { heldEntry, heldLines } from "./hold-view.js";
import { asComment } from "./markdown.js";
import {
  addClusterOptions,
  addControllerOptions,
  collect,
  filesOption,
  outputOption,
  selectionOf,
  withExamples,
} from "./options.js";
import {
  addPreviewOptions,
  kustomizeOption,
  missingOption,
  namesFiles,
  problemsIn,
  readFiles,
  type Preview,
  type PreviewFlags,
} from "./preview.js";
import type { Product } from "./product.js";
import { compareAsTenant } from "./tenant-comparison.js";
import { count, print, printError, problemLine } from "./terminal.js";
import { compareTrees } from "./tree-comparison.js";
import { countsAsConflict } from "../runtime/problems.js";

interface DiffFlags extends PreviewFlags {
  output: "text" | "json" | "markdown";
  base?: string[];
  offline?: boolean;
  failOn?: Finding[];
}

interface Comparison {
  preview: Preview;
  /** The preview without the change, where that and not the cluster shows what access there is now. */
  base?: Preview;
  holds: HoldView[];
  failedReads: Problem[];
  /** The problems that there were without the change. */
  before: LocatedProblem[];
}

/** A folder of the base is built if it has a kustomization, since the change may be the one that adds or removes that. */
function readBase({ base = [], exclude }: DiffFlags): Promise<InputFile[]> {
  const built = base.filter((path) => hasKustomization(path, exclude));
  return readInputs(base, exclude, built);
}

async function compareOffline(command: Command, product: Product, flags: DiffFlags): Promise<Comparison> {
  const missing = command.getOptionValueSource("missing") === "cli" ? flags.missing : "assume";
  const settings = { ...flags, missing, now: flags.now ?? Date.now() };
  const selection = selectionOf(command, product);
  const files = { after: await readFiles(flags), before: await readBase(flags) };
  const comparison = await compareTrees(product, files, selection, settings);
  return { ...comparison, failedReads: [] };
}

async function compareWithCluster(command: Command, product: Product, flags: DiffFlags): Promise<Comparison> {
  const { namespace } = flags;
  if (namespace && namesFiles(flags)) {
    const comparison = await compareAsTenant(command, product, { ...flags, namespace }, () => readBase(flags));
    if (comparison) return comparison;
  }
  const settings = { ...flags, skipsWaits: true, now: flags.now ?? Date.now() };
  const preview = await previewCluster(command, product, settings, flags.base && (await readBase(flags)));
  const { view, hidesSecrets } = preview.simulation;
  const foldsOld = Boolean(flags.failOn ?? flags.base ?? flags.output === "markdown");
  const noFiles = { ...settings, filename: undefined, kustomize: undefined };
  const withoutFiles =
    namesFiles(flags) && (foldsOld || hidesSecrets)
      ? await previewCluster(command, product, noFiles, undefined, hidesSecrets ? preview.baseSecrets : [])
      : undefined;
  const before = foldsOld && withoutFiles ? problemsIn(withoutFiles) : [];
  return {
    preview,
    // What is made from a hidden Secret can be compared only with the same placeholder.
    base: hidesSecrets ? withoutFiles : undefined,
    holds: view.holds(),
    failedReads: preview.failedReads,
    before: [...before, ...preview.baseProblems],
  };
}

/** Names the object or file, if a problem says that the change to it could not be followed. */
function uncomparedBy({ reason, hidesOutputs, object, location }: LocatedProblem): string[] {
  if (!hidesOutputs && !reason.endsWith("NotCompared")) return [];
  return [`${object ? describeRef(object) : location} could not be compared`];
}

function totalsLine(summary: Record<Action, number>, problems: readonly Problem[], held: number): string {
  const counts = Object.entries(summary).map(([action, total]) => `${total.toLocaleString("en")} to ${action}`);
  const parts = [counts.join(", ")];
  const conflicts = problems.filter(countsAsConflict).length;
  if (conflicts > 0) parts.unshift(count(conflicts, "conflict"));
  if (held > 0) parts.push(`${held.toLocaleString("en")} held`);
  return parts.join("; ");
}

export function addDiff(program: Command, product: Product): void {
  const command = program
    .command("diff")
    .description("show what the operator would create, change and delete now; writes nothing")
    .addOption(filesOption("manifests to lay over the cluster first"))
    .addOption(kustomizeOption())
    .addOption(
      new Option(
        "--base <path>",
        "the manifests or kustomization before the change; what is gone from them counts as deleted; may repeat",
      ).argParser(collect),
    )
    .option("--offline", "compare --base with -f or -k, without a cluster")
    .addOption(outputOption("text", "json", "markdown"))
    .addOption(missingOption("error"));
  addPreviewOptions(addGateOptions(command), "namespace of objects that give none (default: the context's)");
  addControllerOptions(addClusterOptions(command, product), product, product.groups);
  withExamples(
    command,
    `${product.name} diff`,
    `${product.name} diff -f pull-request/ --base main/ --fail-on errors,deletions,widening -o markdown`,
  );
  command.addHelpText(
    "after",
    "\nExit: 0 nothing would change, 1 something would, 2 an error. With --fail-on, 1 is for what that names.",
  );

  command.action(async (flags: DiffFlags) => {
    if (flags.base && !namesFiles(flags))
      throw new UserError("--base needs -f or -k, with the manifests after the change.");
    if (flags.offline && !flags.base)
      throw new UserError("--offline needs --base, with the manifests before the change.");
    const compare = flags.offline ? compareOffline : compareWithCluster;
    const { preview, base, holds, failedReads, before } = await compare(command, product, flags);
    const { simulation, manifests } = preview;
    const { changes } = simulation;
    const found = problemsIn(preview);
    const unreported = failedReads.filter(({ message }) => !found.some((p) => p.message.includes(message)));
    // A failed read is always shown, even if it failed before the change too.
    const foldable = before.filter(({ failedRead }) => !failedRead);
    const { fresh: news, old } = sinceBefore(found, foldable);
    const fresh = [...unreported, ...news];
    const unread = [...failedReads.map(({ message }) => message), ...news.flatMap(uncomparedBy)];
    const access = (await product.access?.reviewAccess(simulation, base?.simulation, unread)) ?? [];
    const summary: Record<Action, number> = { create: 0, update: 0, adopt: 0, delete: 0 };
    for (const change of changes) summary[actionOf(change)]++;
    const held = heldIn(holds);
    const failsOn = findingsAmong(flags.failOn ?? ["changes"], fresh, { changes, holds, access });
    const refused =
      !flags.failOn && fresh.some((problem) => problem.severity === "Error" && manifests.problems.includes(problem));
    process.exitCode = refused || failedReads.length > 0 ? 2 : Math.sign(failsOn.length);

    const diff = [...diffByStage(changes), ...holds.flatMap(heldLines)];
    const totals = totalsLine(summary, fresh, held);
    if (flags.output === "markdown") {
      const comment = { name: product.name, totals, failsOn: flags.failOn ? failsOn : [], access, fresh, old, diff };
      return print(asComment(comment));
    }

    for (const problem of fresh) printError(problemLine(problem));
    if (old.length > 0)
      printError(`Not shown: ${count(old.length, "problem")} from before this change. -o json lists them.`);
    if (flags.output === "json") {
      const entries = changes.map((change) => ({
        action: actionOf(change),
        object: change.ref,
        controller: change.controller,
        parent: change.parent && refTo(change.parent.object),
        stage: change.stage,
        ...sidesOf(change),
      }));
      process.stdout.write(
        toJson({
          access: product.access && access,
          changes: entries,
          holds: holds.length > 0 ? holds.map(heldEntry) : undefined,
          problems: fresh,
          oldProblems: old.length > 0 ? old : undefined,
          summary: { ...summary, ...(held > 0 && { held }) },
        }),
      );
      return;
    }
    const sections = [accessLines(access), changes.length + held > 0 ? [...diff, totals] : []];
    const text = sections.flatMap((lines) => (lines.length > 0 ? lines.join("\n") : [])).join("\n\n");
    if (text) print(text);
  });
}

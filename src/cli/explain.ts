import type { Command } from "commander";
import { closest } from "fastest-levenshtein";
import type { DiscoveredResource } from "../kube/objects.js";
import { UserError } from "../kube/errors.js";
import { toJson } from "../manifests/print.js";
import { describeRef } from "../runtime/api/problem.js";
import { previewCluster } from "./cluster-preview.js";
import { Explanation, type Branch } from "./explanation.js";
import { addClusterOptions, addControllerOptions, filesOption, outputOption, withExamples } from "./options.js";
import { addPreviewOptions, previewFiles, type PreviewFlags } from "./preview.js";
import { knownKinds, type Product } from "./product.js";
import { oneLine, paint, print, printError, problemLine } from "./terminal.js";

const namesOf = ({ kind, plural, shortNames }: DiscoveredResource): string[] => [
  kind.toLowerCase(),
  plural,
  ...shortNames,
];

/** Takes what kubectl takes: a kind, plural or short name, with or without its group. The first match wins. */
function resolveType(given: string, resources: readonly DiscoveredResource[]): DiscoveredResource {
  const [name = "", ...rest] = given.toLowerCase().split(".");
  const qualifier = rest.join(".");
  const inGroup = ({ group, version }: DiscoveredResource): boolean =>
    [group, `${version}.${group}`].some((full) => full.startsWith(qualifier));
  const found = resources.find((resource) => namesOf(resource).includes(name) && inGroup(resource));
  if (found) return found;
  throw new UserError(`There is no type "${given}". Did you mean "${closest(name, resources.flatMap(namesOf))}"?`);
}

function asText({ children = [] }: Branch, indent = ""): string[] {
  return children.flatMap((child, index) => {
    const isLast = index === children.length - 1;
    const relation = child.relation ? `${paint("dim", `${child.relation}:`)} ` : "";
    return [
      `${indent}${isLast ? "└─" : "├─"} ${relation}${oneLine(child.label)}`,
      ...asText(child, indent + (isLast ? "   " : "│  ")),
    ];
  });
}

function asMermaid(root: Branch): string[] {
  const lines = new Set<string>();
  const ids = new Map<string, string>();
  // Mermaid's own escapes, so that no name can end a label or add a directive.
  const quoted = (text: string): string =>
    `"${oneLine(text).replace(/[^\w ./:,()=-]/gu, (c) => `#${c.codePointAt(0)};`)}"`;
  const node = ({ label }: Branch): string => {
    if (!ids.has(label)) lines.add(`  ${ids.set(label, `n${ids.size}`).get(label)}[${quoted(label)}]`);
    return ids.get(label) ?? "";
  };
  const visit = (branch: Branch): void => {
    const from = node(branch);
    for (const child of branch.children ?? []) {
      lines.add(`  ${from} -->${child.relation ? `|${quoted(child.relation)}|` : ""} ${node(child)}`);
      visit(child);
    }
  };
  visit(root);
  return ["flowchart LR", ...lines];
}

export function addExplain(program: Command, product: Product): void {
  const command = program
    .command("explain")
    .description("show why an object exists, or what it leads to; writes nothing")
    .argument("<kind/name>", "the object, as kubectl names it")
    .argument("[name]", "the name, if it is not given after a slash")
    .addOption(filesOption("manifests to use in place of a cluster"))
    .addOption(outputOption("text", "mermaid", "json"));
  addPreviewOptions(command, "the object's namespace (default: the context's)");
  addControllerOptions(addClusterOptions(command, product), product, product.groups);
  withExamples(
    command,
    `${product.name} explain configmap/settings -n shop`,
    `${product.name} explain ns/shop -f manifests/ -o mermaid`,
  );

  command.action(async (subject: string, apart: string | undefined, flags: PreviewFlags & { output: string }) => {
    const [type, name = apart, ...extra] = subject.split("/");
    if (!type || !name || extra.length > 0)
      throw new UserError("Name the object as KIND/NAME, and its namespace with -n.");
    const live = flags.filename ? undefined : await previewCluster(command, product, flags);
    const { simulation, manifests } = live ?? (await previewFiles(command, product, flags));
    const ours = knownKinds(product).map((kind) => ({ ...kind, shortNames: kind.shortNames ?? [] }));
    const resource = resolveType(type, [...ours, ...manifests.resources]);
    const at = {
      name,
      namespace: resource.namespaced ? (flags.namespace ?? live?.contextNamespace ?? "default") : undefined,
    };

    const problems = [...manifests.problems, ...(live?.blindSpots ?? [])];
    for (const problem of problems) printError(problemLine(problem));
    const tree = new Explanation(simulation, resource, at, live !== undefined).tree();
    if (tree.children.length === 0) {
      if (!(await simulation.exists(resource, at))) {
        process.exitCode = 1;
        return printError(
          `${describeRef({ apiVersion: "", kind: resource.kind, ...at })} does not exist, and nothing wants or reads it. Check the name and -n.`,
        );
      }
      tree.children.push({ relation: "leads to nothing", label: "no parent made it, selects it or refers to it" });
    }
    if (live?.blindSpots.length) process.exitCode = 2;
    if (flags.output === "json") process.stdout.write(toJson(tree));
    else
      print(
        (flags.output === "mermaid" ? asMermaid(tree) : [paint("bold", oneLine(tree.label)), ...asText(tree)]).join(
          "\n",
        ),
      );
  });
}

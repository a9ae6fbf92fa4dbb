import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import { Client } from "../kube/client.js";
import { hasCode, UserError } from "../kube/errors.js";
import { nameKey, type ObjectName } from "../kube/objects.js";
import type { Kind } from "../runtime/api/kind.js";
import { APPROVE } from "../runtime/api/mark.js";
import { describeRef, refTo } from "../runtime/api/problem.js";
import { holdProblem } from "../runtime/hold-problem.js";
import { ensure } from "../runtime/values.js";
import type { View } from "../runtime/view.js";
import { previewCluster, type ClusterPreview } from "./cluster-preview.js";
import { addClusterOptions, addControllerOptions, parseName, withExamples } from "./options.js";
import { controllersOf, type Product } from "./product.js";
import { asDiscovered, resolveType, splitSubject } from "./subject.js";
import { count, oneLine, print, printError } from "./terminal.js";

interface ApproveFlags {
  namespace?: string;
  yes?: boolean;
  token?: string;
}

const MAX_LISTED = 50;

async function isConfirmed(): Promise<boolean> {
  if (!process.stdin.isTTY)
    throw new UserError("There is no terminal to ask on. Pass --yes, or --token to approve exactly this set.");
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question("Go ahead? [y/N] ").catch(() => "");
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** What waits for a token, and the objects that are to be annotated with it. */
interface Request {
  token: string;
  summary: string;
  details: string[];
  marked: { kind: Kind; name: ObjectName }[];
}

function requestOf(view: View, kind: string, at: ObjectName): Request | undefined {
  const hold = view.holds().find((one) => one.kind.kind === kind && one.id.parent === nameKey(at));
  if (hold) {
    const details = hold.objects().map((object) => describeRef(refTo(object.kind, object.name)));
    const marked = hold.isParentGone ? hold.objects() : [{ kind: hold.kind, name: at }];
    return { token: hold.token, summary: holdProblem(hold).message, details, marked };
  }
  const { controller } = view.controllers().find((running) => running.controller.for.kind === kind) ?? {};
  const { approval, notes = [] } =
    (controller && view.parent({ controller: controller.name, parent: nameKey(at) })?.result) ?? {};
  return (
    controller &&
    approval && {
      token: approval.token,
      summary: `${approval.subject} waits`,
      details: [...notes],
      marked: [{ kind: controller.for, name: at }],
    }
  );
}

/** The first object that the operator finds marked releases them all, so the later ones may have gone already. */
async function mark({ token, marked }: Request, { clients, simulation }: ClusterPreview): Promise<void> {
  const opened = new Map(clients);
  const clientOf = (cluster: string): Client =>
    ensure(opened, cluster, () => {
      const member = simulation.members.get(cluster);
      return member ? new Client(member) : (clients.get("") as Client);
    });
  for (const [position, { kind, name }] of marked.entries()) {
    await clientOf(kind.cluster)
      .patch(kind, name, { metadata: { annotations: { [APPROVE]: token } } })
      .catch((error: unknown) => {
        if (position === 0 || !hasCode(error, 404)) throw error;
      });
  }
}

export function addApprove(program: Command, product: Product): void {
  const command = program
    .command("approve")
    .description("show a parent's held deletions, takeovers or waiting stage, and let that go ahead")
    .argument("<kind/name>", "the parent, which may be gone")
    .argument("[name]", "the name, if it is not given after a slash")
    .option("-n, --namespace <name>", "the parent's namespace (default: the context's)", parseName)
    .option("-y, --yes", "do not ask")
    .option("--token <token>", "do not ask, and approve only if this is still what is held");
  addControllerOptions(addClusterOptions(command, product), product, product.groups);
  withExamples(command, `${product.name} approve KIND/NAME`, `${product.name} approve KIND/NAME -n shop --yes`);
  command.addHelpText("after", "\nExit: 0 approved, 1 nothing was approved, 2 an error.");

  command.action(async (subject: string, apart: string | undefined, flags: ApproveFlags) => {
    const { type, name } = splitSubject(subject, apart);
    const resource = resolveType(
      type,
      controllersOf(product.groups).map((controller) => asDiscovered(controller.for)),
    );
    const preview = await previewCluster(command, product, flags);
    const [blindSpot] = preview.blindSpots;
    if (blindSpot) throw new UserError(`${blindSpot.message}. Without that, what is held cannot be told.`);
    const at = { namespace: resource.namespaced ? preview.contextNamespace : undefined, name };
    const title = describeRef({ apiVersion: "", kind: resource.kind, ...at });
    const request = requestOf(preview.simulation.view, resource.kind, at);
    process.exitCode = 1;
    if (!request) return printError(`Nothing is held for ${title}. "${product.name} status" shows every hold.`);

    const { token, summary, details } = request;
    print(oneLine(`${title}: ${summary}`));
    for (const line of details.slice(0, MAX_LISTED)) print(`  ${oneLine(line)}`);
    if (details.length > MAX_LISTED) print(`  and ${count(details.length - MAX_LISTED, "more object")}`);
    if (flags.token !== undefined && flags.token !== token) {
      return printError(`What is held has changed since that token, and is now ${token}. Nothing was approved.`);
    }
    if (!flags.yes && flags.token === undefined && !(await isConfirmed())) return printError("Nothing was approved.");
    await mark(request, preview);
    process.exitCode = 0;
    print(`Approved with the token ${token}. The operator now goes ahead.`);
  });
}

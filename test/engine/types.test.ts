import path from "node:path";
import ts from "typescript";
import { expect, it } from "vitest";
import { ROOT } from "../support/command.js";

const PROGRAM = `
import type { Ingress } from "kubernetes-types/networking/v1.js";
import { ConfigMap, defineController, defineKind, defineResource, Deployment, fieldsOf, healthOf, Job, output, Secret, Service, StatefulSet, z, type AsKubeObject } from "meshwright";
const names = { group: "example.org", version: "v1", kind: "Site", plural: "sites", namespaced: true };
const Site = defineResource({ ...names, description: "", spec: z.object({ on: z.boolean() }), status: { url: z.string() } });
const metadata = { namespace: "a", name: "b" };
output(Secret, { metadata, stringData: { a: "b" }, immutable: true });
output(ConfigMap, { metadata, immutable: true });
output(Service, { metadata, spec: { ports: [{ port: 80, nodePort: 30080 }] } });
output(Job, { metadata, spec: { template: { spec: { containers: [{ name: "a" }] } } } });
output(defineKind<AsKubeObject<Ingress>>(names), { metadata, spec: { rules: [{ host: "a" }] } });
output(fieldsOf(Deployment), { metadata, spec: { replicas: 2 } });
output(StatefulSet, { metadata, spec: { serviceName: "db", selector: {}, template: {} } }, { health: healthOf });
output(Job, { metadata, spec: { template: {} } }, { health: healthOf });
output(Deployment, { metadata }, { health: (live) => (live.status?.replicas ? healthOf(live) : { is: "healthy" }) });
defineController({ name: "a", for: Site, derive: ({ parent }) => (parent.spec.on ? { status: { url: "", conditions: [] } } : { keep: true }) });
defineController({ name: "a", for: Site, derive: () => ({ status: {} as Record<string, unknown> }) });
defineController({ name: "a", for: Service, derive: () => ({ status: { loadBalancer: {} } }) });
defineController({ name: "a", for: Site, derive: () => ({ status: { url: "", ulr: "" } }) }); // ulr
defineController({ name: "a", for: Site, derive: ({ parent }) => (parent.spec.on ? { status: { url: "" } } : { status: { uri: "" } }) }); // uri
defineController({ name: "a", for: Site, each: Secret, prepare: () => ({ shared: 1, status: { urk: "" } }), derive: () => ({}) }); // urk
output(fieldsOf(Deployment), { metadata, spec: { replicaz: 2 } }); // replicaz
output(Deployment, { metadata, spec: { replicas: 2 } }); // selector
defineController({ name: "a", for: Site, derive: async () => ({}) }); // Promise
`;

it("the published declarations take what real operators write, and name each mistake", () => {
  const file = path.join(ROOT, "program.ts");
  const options = {
    strict: true,
    skipLibCheck: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
    types: [],
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === file ? PROGRAM : ts.sys.readFile(name));
  const errors = ts
    .getPreEmitDiagnostics(ts.createProgram([file], options, host))
    .map(({ file: source, start, messageText }) => [
      source?.getLineAndCharacterOfPosition(start).line,
      ts.flattenDiagnosticMessageText(messageText, "\n"),
    ]);
  const mistakes = PROGRAM.split("\n").flatMap((line, index) =>
    line.includes("// ") ? [[index, expect.stringContaining(line.split("// ")[1])]] : [],
  );
  expect(errors).toEqual(mistakes);
});

it("the example, from which the guide takes its code, compiles against the published declarations", () => {
  const options = {
    strict: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
    types: [],
    paths: { meshwright: [path.join(ROOT, "dist/types/src/index.d.ts")] },
  };
  const program = ts.createProgram(ts.sys.readDirectory(path.join(ROOT, "examples/website/src")), options);
  // Our declarations too: one may name a member that was left out as internal, or a package that users lack.
  const ours = program.getSourceFiles().filter(({ fileName }) => !fileName.includes("node_modules"));
  const errors = ours.flatMap((file) => program.getSemanticDiagnostics(file));
  expect(
    errors.map(({ file, messageText }) => [file?.fileName, ts.flattenDiagnosticMessageText(messageText, "\n")]),
  ).toEqual([]);
  expect(program.getSourceFiles().filter(({ fileName }) => fileName.includes("/@types/"))).toEqual([]);
});

it.each([
  ["output", "OutputOptions", 12],
  ["output", "Adoption", 4],
  ["kind", "KindOptions", 9],
  ["controller", "Controller", 21],
  ["controller", "Result", 13],
  ["controller", "ParentResult", 6],
  ["reader", "Reader", 13],
])("the guide shows all that %s.d.ts publishes in %s, which is %i names", (file, name, count) => {
  const text = ts.sys.readFile(path.join(ROOT, `dist/types/src/runtime/api/${file}.d.ts`));
  const { statements } = ts.createSourceFile("a.d.ts", text, ts.ScriptTarget.Latest, true);
  const { members } = statements.filter(ts.isInterfaceDeclaration).find((one) => one.name.text === name);
  const code = ts.sys.readFile(path.join(ROOT, "docs/library.md")).match(/```[^]*?```|`[^`]+`/g);
  const shown = new Set(code.join(" ").match(/\w+/g));
  expect(members.map((member) => member.name.getText()).filter((option) => !shown.has(option))).toEqual([]);
  expect(members).toHaveLength(count);
});

// Builds dist/. With --quick, it leaves out the type declarations, which take most of the time.
import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import ts from "typescript";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const page = await build({
  entryPoints: { page: "src/ui/page/main.tsx" },
  outdir: "dist",
  write: false,
  bundle: true,
  minify: true,
  target: ["chrome111", "firefox115", "safari16.4"],
  logLevel: "warning",
});
const built = (ending) => page.outputFiles.find(({ path }) => path.endsWith(ending)).text;
const copied = (name) => readFileSync(`src/ui/page/${name}`, "utf8");
const pageFiles = { html: copied("index.html"), svg: copied("icon.svg"), js: built(".js"), css: built(".css") };

const common = {
  // Each as a string of its own: esbuild would put an object into a chunk that the operator loads too.
  define: Object.fromEntries(
    Object.entries(pageFiles).map(([type, text]) => [`PAGE_FILES.${type}`, JSON.stringify(text)]),
  ),
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  logLevel: "warning",
};

/** An import of one of Node's own modules evaluates all its lazy exports. For node:http that loads a whole HTTP client. */
const requireBuiltIns = {
  name: "require built-ins",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:/ }, ({ path, kind }) =>
      kind === "import-statement" ? { path, namespace: "built-in" } : undefined,
    );
    onLoad({ filter: /./, namespace: "built-in" }, ({ path }) => ({
      contents: `module.exports = require("${path}");`,
    }));
  },
};

/**
 * Node 20 gives each `{ ...a, b }` a hidden class of its own, which slows all code that reads it: an eighth of the
 * operator's CPU time. Naming the prototype that it has anyway avoids that. Node 24 runs both forms alike.
 */
const sharedHiddenClasses = {
  name: "shared hidden classes",
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, ({ path }) => {
      const text = readFileSync(path, "utf8");
      const cuts = [0];
      const visit = (node) => {
        const [first, second] = ts.isObjectLiteralExpression(node) ? node.properties : [];
        if (second && ts.isSpreadAssignment(first)) cuts.push(first.pos);
        node.forEachChild(visit);
      };
      visit(ts.createSourceFile(path, text, ts.ScriptTarget.Latest));
      const pieces = cuts.map((start, index) => text.slice(start, cuts[index + 1]));
      return { contents: pieces.join("__proto__: Object.prototype,"), loader: "ts" };
    });
  },
};

rmSync("dist/cli", { recursive: true, force: true });
// The command carries its dependencies: it starts sooner, and the image needs no node_modules.
await build({
  ...common,
  entryPoints: ["src/cli/main.ts"],
  outdir: "dist/cli",
  minifyWhitespace: true,
  minifySyntax: true,
  plugins: [requireBuiltIns, sharedHiddenClasses],
  lineLimit: 200,
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
});
chmodSync("dist/cli/main.js", 0o755);

if (!process.argv.includes("--quick")) {
  for (const folder of ["dist/lib", "dist/types"]) rmSync(folder, { recursive: true, force: true });
  // The library does not, so that its users' zod is the one that it runs on.
  const entryPoints = ["src/index.ts", "src/testing.ts"];
  await build({ ...common, entryPoints, outdir: "dist/lib", packages: "external", plugins: [sharedHiddenClasses] });
  const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
  // Checking the types would double the time of every install, and `npm run typecheck` does it.
  execFileSync(process.execPath, [tsc, "--emitDeclarationOnly", "--noCheck"], { stdio: "inherit" });
}

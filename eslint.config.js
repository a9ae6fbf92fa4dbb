import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";

const forbidImports = (files, ...patterns) => ({ files, rules: { "no-restricted-imports": ["error", { patterns }] } });
const layers = (...names) => ({
  regex: `/(${names.join("|")})/`,
  message: "Imports point one way: cli, then controllers, then runtime, then kube.",
});
const impure = "A derivation is pure: take time and URLs from its reader.";
const dropped = "An attempt without a value has a problem. Take that too, or a failed read passes for an absence.";

export default defineConfig(
  { ignores: ["**/dist/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["**/*.ts"], extends: [tseslint.configs.recommended] },
  {
    files: ["src/**/*.ts"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }] },
  },
  {
    files: ["**/*.ts"],
    rules: { "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }] },
  },
  forbidImports(["src/kube/**"], layers("runtime", "manifests", "sandbox", "controllers", "cli")),
  forbidImports(["src/runtime/**"], layers("manifests", "sandbox", "controllers", "cli")),
  forbidImports(["src/manifests/**", "src/sandbox/**"], layers("controllers", "cli")),
  forbidImports(
    ["src/controllers/**"],
    layers("kube", "manifests", "sandbox", "cli"),
    { regex: "/runtime/(?!index\\.js$)", message: "A controller uses only the runtime's entry point." },
    { regex: "^node:(?!crypto$|util$|zlib$)", message: impure },
  ),
  {
    files: ["src/controllers/**"],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["fetch", "setTimeout", "setInterval", "process", "performance"].map((name) => ({ name, message: impure })),
      ],
      "no-restricted-syntax": [
        "error",
        { selector: "MemberExpression[object.name='Date'][property.name='now']", message: impure },
        { selector: "MemberExpression[object.name='Math'][property.name='random']", message: impure },
        { selector: "MemberExpression[object.type='CallExpression'][property.name='value']", message: dropped },
        {
          selector: "ObjectPattern:has(> Property[key.name='value']):not(:has(> Property[key.name='problem']))",
          message: dropped,
        },
        { selector: "NewExpression[callee.name='Date'][arguments.length=0]", message: impure },
      ],
    },
  },
);

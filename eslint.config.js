import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";

const readsTime = [
  "MemberExpression[object.name='Date'][property.name='now']",
  "NewExpression[callee.name='Date'][arguments.length=0]",
];
const crowded = [
  "VariableDeclarator[id.type='ArrayPattern'][init.type='ArrayExpression'][init.elements.0.type!='SpreadElement']",
  "VariableDeclarator > AssignmentExpression[operator='=']",
  "ObjectExpression > SpreadElement > ObjectExpression",
].map((selector) => ({ selector, message: "One step per statement, and one property per line." }));
const timed = "Take time and timers from the Clock, so that tests can run this on virtual time.";
const impure = "A derivation is pure: take time and URLs from its reader.";
const dropped = "An attempt without a value has a problem. Take that too, or a failed read passes for an absence.";

/** Goes by types, since many things that are no attempt have a `value`. */
const takeProblem = {
  create(context) {
    const check = (node) => {
      const type = context.sourceCode.parserServices.getTypeAtLocation(node).getNonNullableType();
      if (type.getProperty("problem")) context.report({ node, message: dropped });
    };
    return {
      "MemberExpression[property.name='value'] > CallExpression.object": check,
      "ObjectPattern:has(> Property[key.name='value']):not(:has(> Property[key.name='problem']))": check,
    };
  },
};

export default defineConfig(
  { ignores: ["**/dist/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["**/*.{ts,tsx}"], extends: [tseslint.configs.recommended] },
  {
    files: ["src/**/*.{ts,tsx}"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "no-restricted-syntax": ["error", ...crowded],
    },
  },
  {
    files: ["**/*.{ts,tsx}"],
    rules: { "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }] },
  },
  {
    files: ["src/runtime/**"],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["setTimeout", "setInterval", "setImmediate", "performance"].map((name) => ({ name, message: timed })),
      ],
      "no-restricted-imports": ["error", { patterns: [{ regex: "^node:timers", message: timed }] }],
      "no-restricted-syntax": ["error", ...crowded, ...readsTime.map((selector) => ({ selector, message: timed }))],
    },
  },
  {
    files: ["src/controllers/**"],
    plugins: { attempts: { rules: { "take-problem": takeProblem } } },
    rules: {
      "attempts/take-problem": "error",
      "no-restricted-imports": ["error", { patterns: [{ regex: "^node:(?!crypto$|util$|zlib$)", message: impure }] }],
      "no-restricted-globals": [
        "error",
        ...["fetch", "setTimeout", "setInterval", "process", "performance"].map((name) => ({ name, message: impure })),
      ],
      "no-restricted-syntax": [
        "error",
        ...crowded,
        ...readsTime.map((selector) => ({ selector, message: impure })),
        { selector: "MemberExpression[object.name='Math'][property.name='random']", message: impure },
      ],
    },
  },
);

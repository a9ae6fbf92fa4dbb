import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { overridden } from "../../src/controllers/placement/rollout/overrides.js";
import { parseExactly, stringifyExactly } from "../../src/kube/integers.js";
import { findBinaries } from "../../src/sandbox/binaries.js";
import { start } from "../support/command.js";

const widget = (spec: unknown, name = "w") => ({
  apiVersion: "example.org/v1",
  kind: "Widget",
  metadata: { name },
  spec,
});
const patched = (object, ...patch: object[]) =>
  overridden(object, [{ plan: "p", position: 0, objects: {}, patch: patch as never }], "oslo");

const SPEC = { containers: [{ name: "web", args: ["serve", "--region=none"] }] };
const ARGS = "/spec/containers/0/args";

it.each([
  [
    { op: "replace", path: "/spec/containers/web", value: {} },
    'takes "web" for a position in the list /spec/containers',
  ],
  [{ op: "replace", path: `${ARGS}/-`, value: "x" }, 'takes "-" for a position'],
  [{ op: "remove", path: `${ARGS}/length` }, 'takes "length" for a position'],
  [{ op: "remove", path: `${ARGS}/-1` }, 'takes "-1" for a position'],
  [{ op: "add", path: `${ARGS}/02`, value: "x" }, 'takes "02" for a position'],
  [{ op: "copy", from: `${ARGS}/1`, path: `${ARGS}/last` }, 'takes "last" for a position'],
  [{ op: "move", from: `${ARGS}/0`, path: `${ARGS}/2` }, "goes past the end of the list"],
  [{ op: "copy", from: "/spec/#containers", path: "/spec/x" }, "has a from that names a field that is not there"],
  [{ op: "remove", path: "/spec/constructor" }, "names a field that is not there"],
  [{ op: "move", from: "/spec", path: "/spec/x" }, "moves a value into itself"],
])("refuses %j", (operation, cause) => {
  expect(patched(widget(SPEC), operation).problem?.message).toContain(cause);
});

it.each([
  ["/spec/annotations/example.org~1zone", { annotations: { "example.org/zone": "north" } }],
  ["/spec/template/annotations/zone", { template: { annotations: { zone: "north" } } }],
  ["/spec/args/-", { args: ["north"] }],
  ["/spec/containers/0/args/-", { containers: [{ args: ["north"] }] }],
])("gives an add at %s, whose parent is absent, a remedy that works", (path, expected) => {
  const operation = { op: "add", path, value: "north" };
  const { problem } = patched(widget({}), operation);
  const advised = JSON.parse(/\{.*\}/.exec(problem.remedy)[0]);
  expect(patched(widget({}), advised, operation).value.spec).toEqual(expected);
});

it("changes neither the original nor the patch, and makes a copy that stands alone", () => {
  const original = widget({ a: { n: 1 } });
  const value = { n: 1 };
  const { value: result } = patched(
    original,
    { op: "copy", from: "/spec/a", path: "/spec/b" },
    { op: "add", path: "/spec/c", value },
    ...["a", "c"].map((key) => ({ op: "replace", path: `/spec/${key}/n`, value: 2 })),
  );
  expect(result.spec).toStrictEqual({ a: { n: 2 }, b: { n: 1 }, c: { n: 2 } });
  expect([original.spec, value]).toEqual([{ a: { n: 1 } }, { n: 1 }]);
});

it("keeps the digits of a large integer that moves", () => {
  const { value } = patched(
    widget(parseExactly('{"ids":[1,9007199254740993]}')),
    { op: "remove", path: "/spec/ids/0" },
    { op: "copy", from: "/spec/ids/0", path: "/spec/id" },
  );
  expect(stringifyExactly(value.spec)).toBe('{"ids":[9007199254740993],"id":9007199254740993}');
});

it.each([
  { op: "test", path: "/spec/password", value: "guess" },
  { op: "add", path: "/spec/password/x", value: "guess" },
  { op: "move", from: "/spec/password", path: "/spec/absent/x" },
  { op: "copy", from: "/spec/password", path: "/metadata/name" },
])("quotes no value when %j fails", (operation) => {
  const { problem } = patched(widget({ password: "hunter2" }), operation);
  expect(problem.reason).toBe("OverrideFailed");
  expect(JSON.stringify(problem)).not.toMatch(/hunter2|guess/);
});

describe("beside kubectl patch --type=json", () => {
  const KEYS = ["a", "b", "0", "-", "x/y", "~", "length", "constructor", "__proto__"];
  const step = fc.constantFrom(...KEYS, "a", "a", "b", "0", "0", "1", "2", "#a");
  const pointer = fc
    .array(step, { minLength: 1, maxLength: 2 })
    .map((steps) => `/spec/${steps.map((one) => one.replace("~", "~0").replace("/", "~1")).join("/")}`);
  const scalar = fc.constantFrom(1, "text", false);
  const mapOf = (values) => fc.array(fc.tuple(step, values), { maxLength: 5 }).map(Object.fromEntries);
  const value = fc.oneof(scalar, fc.array(scalar, { maxLength: 3 }), mapOf(scalar));
  const operation = fc.oneof(
    fc.record({ op: fc.constantFrom("add", "add", "replace", "test"), path: pointer, value }),
    fc.record({ op: fc.constant("test"), path: fc.constantFrom("/spec/a/0", "/spec/a/1", "/spec/b/a"), value: scalar }),
    fc.record({ op: fc.constant("remove"), path: pointer }),
    fc.record({ op: fc.constantFrom("move", "copy"), from: pointer, path: pointer }),
  );
  const spec = fc.record({ a: fc.array(scalar, { maxLength: 3 }), b: mapOf(scalar), 0: value, "x/y": value });

  /** Undefined if it refuses. */
  async function kubectl(object: object, patch: object[]) {
    const args = ["patch", "--local", "--type=json", "-o", "json", "-f", "-", "-p", JSON.stringify(patch)];
    const { code, stdout } = await start((await findBinaries()).kubectl, args, { input: JSON.stringify(object) }).ended;
    return code === 0 ? JSON.parse(stdout) : undefined;
  }

  const cases = fc.sample(fc.record({ spec, operation }), { seed: 6902, numRuns: 1500 }).map(({ spec, operation }) => ({
    spec: JSON.parse(JSON.stringify(spec)),
    operation,
    ...patched(widget(spec), operation),
  }));

  it("gives what it gives, for all that is accepted", async () => {
    const accepted = cases.filter(({ value }) => value);
    expect(new Set(accepted.map(({ operation }) => operation.op)).size).toBe(6);
    // Each case gets a branch of one object, so that one run of kubectl does for all.
    const moved = (at: string | undefined, index: number) => at?.replace("/spec", `/spec/${index}`);
    const patch = accepted.map(({ operation }, index) => ({
      ...operation,
      path: moved(operation.path, index),
      from: moved(operation.from, index),
    }));
    const theirs = await kubectl(widget(accepted.map(({ spec }) => spec)), patch);
    expect(theirs?.spec).toEqual(accepted.map(({ value }) => value.spec));
  });

  it("refuses only what it refuses, or what it allows against the RFC", async () => {
    // A refusal ends a run, so each takes one: the first few of each operation and cause.
    const groups = new Map<string, typeof cases>();
    for (const one of cases.filter(({ problem }) => problem)) {
      const key = `${one.operation.op} ${/(?<=\) )(has a from that )?\w+ (a field \w+)?/.exec(one.problem.message)[0]}`;
      groups.set(key, [...(groups.get(key) ?? []), one]);
    }
    const lenient = new Set<string>();
    for (const [key, group] of groups) {
      const results = await Promise.all(group.slice(0, 2).map((one) => kubectl(widget(one.spec), [one.operation])));
      if (results.some(Boolean)) lenient.add(key);
    }
    expect(groups.size).toBeGreaterThan(20);
    // kubectl takes an absent key for null in these two, where sections 4.3 and 4.5 of the RFC demand an error.
    expect([...lenient].sort()).toEqual(["copy has a from that names a field that", "replace names a field that"]);
  });
});

import { expect, it } from "vitest";
import { holdsSchema } from "../../src/runtime/api/holds.js";

it("a hold of format 2 keeps its count, its time and its approvals", () => {
  const entry = (since: number, isReleased?: boolean) => ({ since, count: 2, names: ["n"], id: "0", isReleased });
  const entries = [
    ["a", entry(10)],
    ["b", entry(30)],
    ["c", entry(50, true)],
  ];
  const mass = { of: 14, before: 10 };
  expect(holdsSchema.parse({ parents: [["mesh", { mass, entries }]] }).parents).toEqual([
    ["mesh", { mass: { ...mass, since: 30, count: 4, isEdited: true, witnesses: ["a", "b"] }, approved: [["c"]] }],
  ]);
});

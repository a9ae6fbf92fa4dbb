import { expect, it } from "vitest";
import { Lanes } from "../../src/runtime/plan/lanes.js";

function queueOf(backlog: number) {
  const lanes = new Lanes();
  for (let index = 0; index < backlog; index++) lanes.add({ address: `old-${index}` }, "backlog");
  /** Ends some steps, and returns those that start next. */
  const advance = (ended: number) => {
    const started = [];
    lanes.active -= ended;
    for (let target; (target = lanes.take()); lanes.active++) started.push(target.address);
    return started;
  };
  return { lanes, advance };
}

it("sends a backlog in waves, each when half of the steps have ended", () => {
  const { advance } = queueOf(100);
  expect([0, 31, 1, 32].map((ended) => advance(ended).length)).toEqual([64, 0, 32, 4]);
});

it("starts a live change between two waves, and a promoted one only once", () => {
  const { lanes, advance } = queueOf(64);
  const promoted = { address: "promoted" };
  lanes.add(promoted, "backlog");
  advance(0);
  lanes.add({ address: "new" }, "live");
  lanes.add(promoted, "live");
  expect([advance(0), advance(66), lanes.depth]).toEqual([["new", "promoted"], [], 0]);
});

import { afterAll, afterEach, beforeAll, expect } from "vitest";
import type { ClusterOptions } from "../../support/cluster.js";
import { eventually, type TestOperator } from "../../support/operator.js";
import { send, type Call, type Dial } from "./client.js";
import { Lab } from "./lab.js";

/** One mesh and one operator for the whole file. Any configuration that a proxy refuses fails the test that caused it. */
export function useMesh(options: ClusterOptions) {
  const lab = Object.assign(new Lab(options), { operator: undefined as unknown as TestOperator });
  beforeAll(async () => {
    await lab.start();
    lab.operator = await lab.cluster.operator();
  });
  afterEach(() => expect(lab.takeRefusals()).toEqual([]));
  afterAll(() => lab.stop());
  return lab;
}

export const untilStatus = (status: number, dial: Dial, call?: Call) =>
  eventually(async () => {
    const answer = await send(dial, call);
    expect(answer.status, `${dial.sni}${call?.path ?? ""}: ${answer.body}`).toBe(status);
    return answer.body;
  });

import { statSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { ControlPlane } from "../../src/sandbox/control-plane.js";

it("keeps etcd, which has no authentication, on sockets that only its user can reach", async () => {
  const plane = await ControlPlane.start({ controllerManager: false });
  onTestFinished(() => plane.stop());
  const { workspace } = plane;
  expect(statSync(workspace.directory).mode & 0o077).toBe(0);
  expect(plane.etcdUrl).toMatch(/^unix:/);
  for (const socket of ["etcd:1", "etcd:2"]) expect(statSync(workspace.file(socket)).isSocket()).toBe(true);
});

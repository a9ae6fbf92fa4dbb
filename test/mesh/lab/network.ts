// One bridge with a namespace per pod. This runs only inside the namespaces that `npm run test:mesh` has made.
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";

/** Where the control plane, the bus and the test's own servers are reached from pods. */
export const BRIDGE = "10.0.0.1";
/** Addresses that the test can send from. */
export const SENDERS = { listed: "192.0.2.10", revoked: "198.51.100.10", stranger: "203.0.113.10" };

const run = (program: string, line: string) => execFileSync(program, line.split(" "), { stdio: "pipe" });

export class Network {
  private hosts = 1;

  constructor(private readonly hostsFile: string) {
    if (!process.env.MESH_PROGRAMS || Object.keys(networkInterfaces()).join() !== "lo") {
      throw new Error(
        "A mesh changes the network, so it starts only in a namespace of its own. Use npm run test:mesh.",
      );
    }
    mkdirSync("/run/netns", { recursive: true });
    run("mount", "-t tmpfs tmpfs /run/netns");
    // A bridge otherwise takes the address of its newest port, and traffic stalls.
    run("ip", "link add mesh address 02:00:00:00:00:01 type bridge");
    run("ip", `address add ${BRIDGE}/16 dev mesh`);
    for (const sender of Object.values(SENDERS)) run("ip", `address add ${sender}/32 dev mesh`);
    run("ip", "link set mesh up");
    writeFileSync(hostsFile, `127.0.0.1 localhost\n${BRIDGE} istiod.istio-system.svc\n`);
    execFileSync("mount", ["--bind", hostsFile, "/etc/hosts"]);
  }

  resolve(host: string, address: string) {
    appendFileSync(this.hostsFile, `${address} ${host}\n`);
  }

  /** One more address for a server in this process. */
  address() {
    const address = `10.0.0.${++this.hosts}`;
    run("ip", `address add ${address}/32 dev mesh`);
    return address;
  }

  /** `enter` begins a command line that runs in the new namespace. */
  pod() {
    const [name, address] = [`pod${++this.hosts}`, `10.0.1.${this.hosts}`];
    run("ip", `netns add ${name}`);
    run("ip", `link add ${name} master mesh up type veth peer name eth0 netns ${name}`);
    for (const line of [
      `address add ${address}/16 dev eth0`,
      "link set eth0 up",
      "link set lo up",
      `route add default via ${BRIDGE}`,
    ]) {
      run("ip", `-n ${name} ${line}`);
    }
    return { address, enter: ["nsenter", `--net=/run/netns/${name}`] };
  }
}

import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** A running Envoy, and the pod that it is in. */
export class Proxy {
  constructor(
    readonly pod: { namespace: string; name: string; address: string; enter: string[]; labels: Record<string, string> },
  ) {}

  get address() {
    return this.pod.address;
  }

  /** Fetches a URL from inside the pod, as its application would. Gives the status, or the error's code. */
  async fetch(url: string) {
    const script =
      "fetch(process.argv[1]).then(async (r) => console.log(r.status, await r.text()), (e) => console.log(e.cause.code))";
    const [program, ...args] = this.pod.enter;
    const { stdout } = await promisify(execFile)(program, [...args, process.execPath, "-e", script, url], {
      maxBuffer: 1 << 30,
    });
    return stdout.trim();
  }

  async admin(path: string) {
    return (await this.fetch(`http://127.0.0.1:15000${path}`)).replace(/^200 /, "");
  }

  /** The sum of the counters or gauges whose names match. */
  async stat(pattern: string) {
    const lines = (await this.admin(`/stats?filter=${encodeURIComponent(pattern)}`)).match(/: \d+$/gm) ?? [];
    return lines.reduce((total, line) => total + Number(line.slice(2)), 0);
  }
}

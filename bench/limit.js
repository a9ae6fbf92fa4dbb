// The API server's own limit: the least that a program can do to send TrustBundle's writes and read its own watch.
// Arguments: a JSON file with the server, its CA, a token, the copy to write and how many writes to have in flight.
// A line on standard input is a new bundle.
import { readFileSync } from "node:fs";
import http2 from "node:http2";
import { createInterface } from "node:readline";

const { server, ca, token, copy, excluded, inFlight } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const session = http2.connect(server, { ca, settings: { initialWindowSize: 4 << 20 } });
session.once("connect", () => session.setLocalWindowSize(16 << 20));
const open = (path, method = "GET") =>
  session.request({
    ":path": path,
    ":method": method,
    authorization: `Bearer ${token}`,
    "content-type": "application/apply-patch+yaml",
  });

function call(path, body) {
  return new Promise((resolve, reject) => {
    const stream = open(path, body ? "PATCH" : "GET").setEncoding("utf8");
    let text = "";
    stream.on("response", (headers) => headers[":status"] < 300 || reject(new Error(`${path}: ${headers[":status"]}`)));
    stream.on("data", (chunk) => (text += chunk)).on("end", () => resolve(JSON.parse(text)));
    if (body) stream.end(JSON.stringify(body));
  });
}

const watch = open("/api/v1/configmaps?watch=true&labelSelector=app.kubernetes.io/managed-by%3Dmeshwright");
createInterface(watch).on("line", (line) => JSON.parse(line));
const namespaces = (await call("/api/v1/namespaces")).items
  .map(({ metadata }) => metadata.name)
  .filter((name) => !excluded.includes(name));
const stored = new Map();

async function writeAll(data) {
  const waiting = [...namespaces];
  const work = async () => {
    for (let namespace; (namespace = waiting.pop());) {
      const metadata = { ...copy.metadata, namespace, resourceVersion: "1", ...stored.get(namespace) };
      const path = `/api/v1/namespaces/${namespace}/configmaps/${metadata.name}?fieldManager=meshwright&force=true&fieldValidation=Ignore`;
      const { uid, resourceVersion } = (await call(path, { ...copy, metadata, data })).metadata;
      stored.set(namespace, { uid, resourceVersion });
    }
  };
  await Promise.all(Array.from({ length: inFlight }, work));
}

await writeAll(copy.data);
for await (const line of createInterface(process.stdin)) await writeAll(JSON.parse(line));

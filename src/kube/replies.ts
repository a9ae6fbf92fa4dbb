// Reads the body of a reply. It is apart from json.ts, whose types the library's users compile without Node's.
import type { Readable } from "node:stream";
import { ConnectionError } from "./errors.js";
import { parseJson } from "./json.js";

export function readText(body: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    body.on("data", (chunk: Buffer) => chunks.push(chunk));
    body.on("error", (error) => reject(new ConnectionError(error.message)));
    body.on("end", () => resolve(Buffer.concat(chunks).toString()));
    body.on("close", () => body.readableEnded || reject(new ConnectionError("the reply was cut short")));
  });
}

export const readJson = async <T>(body: Readable): Promise<T> => jsonOf<T>(await readText(body));

export function jsonOf<T>(reply: string): T {
  const value = parseJson(reply);
  if (value === undefined) throw new ConnectionError("the reply was cut short, or is not JSON");
  return value as T;
}

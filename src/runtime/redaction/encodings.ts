// The encodings in which messages quote a value. Decoding the message spares keeping each value in each of them.
import { isOrdinary, type Span } from "./quotations.js";

interface Encoding {
  pattern: RegExp;
  /** Several readings, where an excerpt may begin in the middle of a byte. */
  decode(text: string): string[];
}

const fromBytes = (numbers: string): string[] => [Buffer.from(numbers.split(/[, ]+/).map(Number)).toString()];

const ENCODINGS: Encoding[] = [
  {
    pattern: /[\w+/-]{6,}={0,2}/g,
    decode: (text) =>
      isOrdinary(text) ? [] : [0, 1, 2, 3].map((skip) => Buffer.from(text.slice(skip), "base64").toString()),
  },
  {
    pattern: /[\da-f]{12,}/gi,
    decode: (text) => [0, 1].map((skip) => Buffer.from(text.slice(skip), "hex").toString()),
  },
  // How Go prints bytes with %v and %#v, and JSON.stringify a Buffer.
  { pattern: /\b(?:0x[\da-f]{1,2}|\d{1,3})(?:(?:, ?| )(?:0x[\da-f]{1,2}|\d{1,3})\b){3,}/g, decode: fromBytes },
  // A URL's escapes, and those that Go's JSON gives to & < and >.
  {
    pattern: /[^\s"']+/g,
    decode(text) {
      const decoded = text
        .replace(/(?:%[\da-f]{2})+/gi, (bytes) => Buffer.from(bytes.replaceAll("%", ""), "hex").toString())
        .replace(/\\{1,4}u([\da-f]{4})/gi, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
      return decoded === text ? [] : [decoded];
    },
  },
];

/** The parts of a message that are an encoding of something that `matches`. */
export function* encodedIn(message: string, matches: (decoded: string) => boolean): Iterable<Span> {
  for (const encoding of ENCODINGS) {
    for (const { 0: text, index: start } of message.matchAll(encoding.pattern)) {
      if (encoding.decode(text).some(matches)) yield { start, end: start + text.length };
    }
  }
}

import { secret } from "../support/manifests.js";

/** It stands in every Secret of these tests, and nowhere else. */
export const MARKER = "Xq7Lw2Zp9Rk4Vb8Tn3Jd";

const PIECE = 9;

/** Each piece of the marker as text, and in base64. The pieces begin at every alignment, and end on whole bytes. */
const TRACES = Array.from({ length: MARKER.length - PIECE + 1 }, (_, at) => MARKER.slice(at, at + PIECE)).flatMap(
  (piece) => [piece, btoa(piece)],
);

/** The lines or fields in which a part of the marker shows. */
export function leaksIn(shown: unknown): string[] {
  const text = typeof shown === "string" ? shown : JSON.stringify(shown, null, 1);
  return text.split("\n").filter((line) => TRACES.some((trace) => line.includes(trace)));
}

/** What people keep in Secrets, sound and damaged. */
export const VALUES = [
  MARKER,
  `x${MARKER}\n`,
  `{"password":"${MARKER}"}`,
  `{"user": "shop", "password": ${MARKER}}`,
  `user: shop\npassword: [${MARKER}\n`,
  `postgres://shop:${MARKER}@db.internal/shop`,
  `-----BEGIN PRIVATE KEY-----\n${MARKER}\n-----END PRIVATE KEY-----\n`,
  `-----BEGIN CERTIFICATE-----\n${MARKER}:\n`,
  `${MARKER}\n${MARKER}`,
];

/** How careless code, parsers and servers repeat a value. */
export const QUOTES: ((value: string) => string)[] = [
  (value) => value,
  (value) => JSON.stringify({ data: value }),
  (value) => btoa(value),
  (value) => btoa(`a:${value}`),
  (value) => btoa(value).slice(3),
  (value) => `"${value.slice(0, 10)}"...`,
  (value) => encodeURIComponent(value),
  (value) => {
    try {
      return String(JSON.parse(value));
    } catch (error) {
      return String(error);
    }
  },
];

export const markedSecret = (namespace: string, name: string, value = MARKER) =>
  secret(namespace, name, { password: value });

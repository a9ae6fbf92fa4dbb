// Values that belong to a saved state, and are too large or too confidential for its ConfigMap. Each lies in a Secret of
// its own, as gzipped JSON, and never changes. This is stored: forms may be added, but never change meaning.
import { gunzipSync, gzipSync } from "node:zlib";
import { parseExactly, stringifyExactly } from "../../kube/integers.js";
import { Secret } from "../api/core-kinds.js";
import { STATE_ITEMS, type Identity, type ParentId } from "../api/mark.js";
import { output, type Output } from "../api/output.js";
import { refTo, type Ref } from "../api/problem.js";
import type { Reader } from "../api/reader.js";
import type { Tracker } from "../graph.js";
import type { LiveOutputs } from "../inputs/index.js";
import { generatedName } from "../values.js";

const TYPE = "meshwright.dev/state";
const PACKED = "value.json.gz";
/** On the first Secret of a value that takes several: how many. */
const PIECES = "meshwright.dev/pieces";
/** A Secret holds 1 MiB. */
const CAPACITY = 1_000_000;
const MAX_UNPACKED_BYTES = 256 << 20;

export interface AttachmentsHost {
  identity: Identity;
  stateNamespace: string;
  outputs: Pick<LiveOutputs, "markedWith">;
}

/** The attachments of one parent's state. */
export class Attachments {
  /** Outlives the Secrets, so that deleting or damaging one loses nothing while the operator runs. */
  private wanted = new Map<string, Output[]>();

  constructor(
    private readonly host: AttachmentsHost,
    private readonly id: ParentId,
  ) {}

  /** Undefined if it is missing or damaged. */
  get(key: string, read: Reader): unknown {
    const stored = this.stored(key, read);
    const remembered = stored ? undefined : this.wanted.get(key)?.map(({ object }) => bytesIn(object));
    return remembered ? unpack(Buffer.concat(remembered)) : stored?.value;
  }

  /** The Secrets for these values. Without a value, the one that is stored stays. */
  outputsFor(values: ReadonlyMap<string, unknown>, read: Reader): Output[] {
    const wanted = new Map<string, Output[]>();
    for (const [key, value] of values) {
      const known = this.wanted.get(key);
      const packed = known ? undefined : (this.stored(key, read)?.packed ?? pack(value));
      const outputs = packed ? this.layOut(key, packed) : known;
      if (outputs) wanted.set(key, outputs);
    }
    this.wanted = wanted;
    return [...wanted.values()].flat();
  }

  existing(reader: Tracker): Ref[] {
    return this.host.outputs
      .markedWith(this.id, STATE_ITEMS["state part"], reader)
      .flatMap(({ kind, object }) => (kind.type === Secret.type ? refTo(Secret, object.metadata) : []));
  }

  /** It names no instance, so that a parent which moves to another finds its attachments. */
  private nameOf(key: string, piece: number): { namespace: string; name: string } {
    const { controller, parent } = this.id;
    const name = generatedName([this.host.identity.operator, controller, parent], key, piece);
    return { namespace: this.host.stateNamespace, name };
  }

  private layOut(key: string, packed: Buffer): Output[] {
    const count = Math.ceil(packed.length / CAPACITY);
    return Array.from({ length: count }, (_, piece) => {
      const annotations = piece === 0 && count > 1 ? { [PIECES]: String(count) } : undefined;
      const metadata = { ...this.nameOf(key, piece), ...(annotations && { annotations }) };
      const bytes = packed.subarray(piece * CAPACITY, (piece + 1) * CAPACITY);
      return output(Secret, { metadata, type: TYPE, data: { [PACKED]: bytes.toString("base64") } });
    });
  }

  private stored(key: string, read: Reader): { packed: Buffer; value: unknown } | undefined {
    const pieces: Buffer[] = [];
    for (let count = 1; pieces.length < count;) {
      const secret = read.output(Secret, this.nameOf(key, pieces.length));
      if (!secret || !read.ownerOf(Secret, secret)) return undefined;
      if (pieces.length === 0) count = Number(secret.metadata.annotations?.[PIECES] ?? 1);
      pieces.push(bytesIn(secret));
    }
    const packed = Buffer.concat(pieces);
    const value = unpack(packed);
    return value === undefined ? undefined : { packed, value };
  }
}

const bytesIn = ({ data }: Secret): Buffer => Buffer.from(data?.[PACKED] ?? "", "base64");

function unpack(packed: Buffer): unknown {
  try {
    return parseExactly(gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES }).toString());
  } catch {
    return undefined;
  }
}

const pack = (value: unknown): Buffer | undefined =>
  value === undefined ? undefined : gzipSync(stringifyExactly(value));

const FIRST_SIZE = 1024;

/** 53 bits, so that a million texts leave about one chance in ten billion that another passes for one of them. */
function fingerprintOf(text: string): number {
  let high = 0x811c9dc5;
  let low = 0x2545f491;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    high = Math.imul(high ^ code, 0x9e3779b1);
    high ^= high >>> 15;
    low = Math.imul(low ^ code, 0x85ebca6b);
    low ^= low >>> 13;
  }
  // Zero marks a free slot.
  return (high >>> 11) * 2 ** 32 + (low >>> 0) || 1;
}

/** A set of texts at 8 bytes a slot. A `Set` of the same would take several times the size of the Secrets. */
export class Fingerprints {
  private slots = new Float64Array(FIRST_SIZE);
  private size = 0;

  has(text: string): boolean {
    return this.slots[this.slotOf(fingerprintOf(text))] !== 0;
  }

  add(text: string): void {
    const fingerprint = fingerprintOf(text);
    const slot = this.slotOf(fingerprint);
    if (this.slots[slot] !== 0) return;
    this.slots[slot] = fingerprint;
    if (++this.size > this.slots.length * 0.75) this.grow();
  }

  private grow(): void {
    const former = this.slots;
    this.slots = new Float64Array(former.length * 2);
    for (const fingerprint of former) if (fingerprint !== 0) this.slots[this.slotOf(fingerprint)] = fingerprint;
  }

  /** Where it is, or else where it would go. */
  private slotOf(fingerprint: number): number {
    const mask = this.slots.length - 1;
    let slot = fingerprint & mask;
    while (this.slots[slot] !== 0 && this.slots[slot] !== fingerprint) slot = (slot + 1) & mask;
    return slot;
  }
}

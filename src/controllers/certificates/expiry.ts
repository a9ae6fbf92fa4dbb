export const EXPIRY_GAUGE = {
  certificate_expiry_timestamp_seconds: { help: "When the first certificate in use expires.", as: "timestamp" },
} as const;

/** A result's `times` for that gauge. */
export const expiringAt = (epochMs: number): Record<keyof typeof EXPIRY_GAUGE, number> => ({
  certificate_expiry_timestamp_seconds: epochMs,
});

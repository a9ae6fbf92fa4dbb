import { defineConfig } from "vitest/config";

export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === "soak" ? "test/**/*.soak.ts" : "test/**/*.test.ts"],
    // Generous, because a slow machine is not a failure. Tests wait on conditions, so these cost nothing when all is well.
    testTimeout: 180_000,
    hookTimeout: 600_000,
    maxWorkers: 3,
  },
}));

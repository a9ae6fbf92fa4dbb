import type { ControllerGroup } from "../../runtime/index.js";

export const exposure: ControllerGroup = { name: "exposure", controllers: () => [] };

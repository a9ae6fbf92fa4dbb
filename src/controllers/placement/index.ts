import type { ControllerGroup } from "../../runtime/index.js";

export const placement: ControllerGroup = { name: "placement", optIn: true, controllers: () => [] };

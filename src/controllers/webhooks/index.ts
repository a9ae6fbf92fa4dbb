import type { ControllerGroup } from "../../runtime/index.js";

export const webhooks: ControllerGroup = { name: "webhooks", controllers: () => [] };

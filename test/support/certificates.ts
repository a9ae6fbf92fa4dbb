import { issue } from "../../scripts/certificates.js";

export { issue };
export type Issued = Awaited<ReturnType<typeof issue>>;

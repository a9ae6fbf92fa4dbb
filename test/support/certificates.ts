export { issue } from "../../scripts/certificates.js";

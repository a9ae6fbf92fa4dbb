import { runOperator } from "meshwright";
import { operator } from "./website.js";

await runOperator(operator);

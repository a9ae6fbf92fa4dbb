// Keeps the values of Secrets out of all that the engine says.
export { Redactor, redactorOf } from "./redactor.js";
export { callWithShared, redactProblem, redactResult } from "./results.js";

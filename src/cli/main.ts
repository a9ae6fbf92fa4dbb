#!/usr/bin/env node
import { runCommandLine } from "./command-line.js";
import { meshwright } from "./meshwright.js";

await runCommandLine(meshwright);

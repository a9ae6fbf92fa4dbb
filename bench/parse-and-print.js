// What render is held against: reading the same manifests with the same library, and printing them again.
import { readFileSync } from "node:fs";
import { parseAllDocuments, stringify } from "yaml";

const documents = parseAllDocuments(readFileSync(process.argv[2], "utf8"));
process.stdout.write(documents.map((document) => stringify(document.toJS())).join("---\n"));

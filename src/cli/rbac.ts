import type { Command } from "commander";
import { toYamlDocuments } from "../manifests/print.js";
import { rbacObjects } from "../runtime/rbac.js";
import { addControllerOptions, parseName, selectionOf, withExamples } from "./options.js";
import { defaultGroups, type Product } from "./product.js";

export function addRbac(program: Command, product: Product): void {
  const command = program
    .command("rbac")
    .description("print a ServiceAccount with the rights that the controllers need")
    .option("-n, --namespace <name>", "the operator's namespace", parseName, "default");
  addControllerOptions(command, product, defaultGroups(product));
  withExamples(command, `${product.name} rbac -n operators | kubectl apply -f -`).action(
    (flags: { namespace: string }) => {
      const { controllers } = selectionOf(command, product);
      process.stdout.write(toYamlDocuments(rbacObjects(controllers, product.name, flags.namespace)));
    },
  );
}

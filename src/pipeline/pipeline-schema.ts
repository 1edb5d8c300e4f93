// Explains how a pipeline breaks its schema. The validator that lists every error is the largest
// piece of code that flow could load at start-up, so load.ts imports this file only for a mistake.
import validate from "../../schemas/pipeline.schema.json?validator";
import type { Diagnostics } from "./diagnostics.js";
import type { Node } from "./yaml/document.js";
import { checkSchema } from "./yaml/schema-errors.js";

export function reportSchemaErrors(diagnostics: Diagnostics, root: Node): void {
  checkSchema(diagnostics, root, validate);
}

import { writeAll } from "./terminal.js";

/** JSON leaves these as they are, and a terminal would obey them. */
const CONTROLS = /[\x7f-\x9f]/g;

let printed = false;

/** Prints the command's one document. A later one, such as an error's, is dropped. */
export async function printJson(document: object): Promise<void> {
  if (printed) return;
  printed = true;
  await writeAll(jsonPieces(document));
}

/**
 * A line for each key, and for each item of a list: a million tasks are more than one string can
 * hold.
 */
export function* jsonPieces(document: object): Generator<string> {
  let opening = "{";
  for (const [key, value] of Object.entries(document)) {
    if (value === undefined) continue;
    yield `${opening}\n  ${JSON.stringify(key)}: `;
    opening = ",";
    if (!Array.isArray(value) || value.length === 0) {
      yield stringify(value);
      continue;
    }
    for (const [i, item] of value.entries()) yield `${i === 0 ? "[" : ","}\n    ${stringify(item)}`;
    yield "\n  ]";
  }
  yield opening === "{" ? "{}\n" : "\n}\n";
}

function stringify(value: unknown): string {
  return JSON.stringify(value).replace(
    CONTROLS,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
}

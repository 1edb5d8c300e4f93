// Text that sources and jobs both hold: templates, and the names of variables.

import type { Diagnostics } from "../diagnostics.js";
import type { Name, Template } from "../model.js";
import { quoted } from "../place.js";
import { parseTemplate } from "../template.js";
import { type Node, type Text, textField, textsOf } from "./document.js";

/** An empty template if the text is bad. */
export function template(diagnostics: Diagnostics, { text, at }: Text): Template {
  const parsed = parseTemplate(text, at);
  if (typeof parsed !== "string") return parsed;
  diagnostics.error(at, parsed);
  return { at, literals: [""], names: [] };
}

export function templateField(
  diagnostics: Diagnostics,
  node: Node | undefined,
  key: string,
): Template | undefined {
  const text = textField(node, key);
  return text && template(diagnostics, text);
}

/**
 * The variables that `each`, `join` or `serial` names. Whether they exist is known once the sheets
 * are read.
 */
export function variableNames(
  diagnostics: Diagnostics,
  node: Node | undefined,
  key: string,
): Name[] {
  const names = new Map<string, Name>();
  for (const { text, at } of textsOf(node)) {
    const words = text.toLowerCase().match(/[a-z0-9_]+/g) ?? [];
    if (!/^[a-z][a-z0-9_]*$/.test(text)) {
      const meant =
        text.includes(",") && key !== "serial" ? `[${words.join(", ")}]` : words.join("_");
      const hint = /^\[?[a-z]/.test(meant)
        ? `write ${meant}`
        : "define the values under vars, and name that variable";
      diagnostics.error(at, `${key} takes the names of variables, not ${quoted(text)}`, hint);
    } else if (text.startsWith("all_")) {
      diagnostics.error(
        at,
        `${key} cannot take ${text}, which is an array`,
        `write ${text.slice(4)}`,
      );
    } else if (names.has(text)) diagnostics.error(at, `${key} names "${text}" twice`);
    else names.set(text, { at, name: text });
  }
  return [...names.values()];
}

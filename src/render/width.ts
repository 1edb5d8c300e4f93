import { stripVTControlCharacters } from "node:util";

/** The columns that text takes on a terminal. */
export function widthOf(text: string): number {
  const bare = text.includes("\x1b") ? stripVTControlCharacters(text) : text;
  if (/^[ -~]*$/.test(bare)) return bare.length;
  // The Unicode tables of string-width take longer to set up than Node takes to start, so that
  // package is loaded only for text that needs them.
  return (require("string-width") as typeof import("string-width")).default(bare);
}

// Applies the bundle's source maps to a stack trace, after the error has happened. Node's own
// --enable-source-maps would read the map of every file that is loaded, at every start.
import { readFileSync } from "node:fs";
import { SourceMap } from "node:module";

const BUNDLE_POSITION = /(file:\/\/\S+\.js):(\d+):(\d+)/g;

/** Replaces each position in the bundle by its place in the source, such as `src/a.ts:10:3`. */
export function withSourceLines(stack: string): string {
  return stack.replace(BUNDLE_POSITION, (position, url: string, line: string, column: string) => {
    // A stack trace counts lines and columns from 1, and a source map counts them from 0.
    const entry = readSourceMap(url)?.findEntry(Number(line) - 1, Number(column) - 1);
    if (!entry || !("originalSource" in entry) || !entry.originalSource) return position;
    const file = entry.originalSource.replace(/^(\.\.\/)+/, "");
    return `${file}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  });
}

function readSourceMap(url: string): SourceMap | undefined {
  try {
    return new SourceMap(JSON.parse(readFileSync(new URL(`${url}.map`), "utf8")));
  } catch {
    // A missing or damaged map must not hide the error that is being reported.
    return undefined;
  }
}

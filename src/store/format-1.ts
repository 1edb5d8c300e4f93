// Reads what only state of format 1 has, and gives today's types.
//
// Its attempts recorded the size and time of each input, by its position in the sorted list. They
// recorded no hash, no script, no output and nothing inside a folder.
import type { StoredArray } from "./format.js";
import { parseStamp, type RecordedFiles, type Stamps } from "./stamps.js";

/** For a line that names no format. Format 2 gave every array of tasks a list of scripts, even an empty one. */
export function isFormat1(stored: StoredArray): boolean {
  return stored.scripts === undefined;
}

/** An accepted attempt's stamps, in the form that they have in a claim. */
export function acceptedLinesOfFormat1({ stamps }: StoredArray): string[][] | undefined {
  return stamps?.map((texts) =>
    texts.flatMap((text, position) => (text.includes(" ") ? `input ${position} ${text}` : [])),
  );
}

/** The positions fit today's `inputs` as long as the fingerprint does, which is checked first. */
export function filesOfFormat1(lines: string[], inputs: string[]): RecordedFiles {
  const stamps: Stamps = new Map();
  for (const line of lines) {
    const [word, position, size = "", time = ""] = line.split(" ");
    const path = inputs[Number(position)];
    if (word === "input" && path !== undefined) stamps.set(path, parseStamp(size, time));
  }
  return { atStart: [{ origin: "input", stamps }], listsFolders: false, wrote: new Map() };
}

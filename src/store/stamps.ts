// The lines of a claim that describe a task's files. src/wrapper/stamps.sh writes them.

/** What a file was like at one moment. */
export interface Stamp {
  size: number;
  /** The modification time: whole seconds since 1970, and the rest. */
  seconds: number;
  nanoseconds: number;
  isFolder: boolean;
  /** The start of a small file's SHA-256. */
  hash?: string;
}

/** The maps are by path, as the pipeline spells it. */
export interface FileStamps {
  /** At the start: the declared inputs, and the files in input folders or matched by patterns. */
  inputs: Map<string, Stamp>;
  listed: Map<string, Stamp>;
  /** There were too many such files to list. */
  tooMany: boolean;
  /** At the end: those that were changed or added while the script ran, and those that had gone. */
  changed: Map<string, Stamp>;
  removed: string[];
  /** At the end: the outputs, with the files of a folder in the folder's place. */
  outputs: Map<string, Stamp>;
  /** Outputs from an earlier attempt that the script did not write. */
  untouched: string[];
  /** By position in the array's `calledScripts`: the hashes of those newer than the submit. */
  scriptsBefore: Map<number, string>;
  scriptsAfter: Map<number, string>;
  /** Format 1 has only this: each input's size and time, by its position in the sorted list. */
  byPosition: (Stamp | undefined)[];
}

const STAMP_WORDS = {
  read: "inputs",
  listed: "listed",
  changed: "changed",
  wrote: "outputs",
} as const;

export function parseStamps(lines: string[]): FileStamps {
  const stamps: FileStamps = {
    inputs: new Map(),
    listed: new Map(),
    tooMany: false,
    changed: new Map(),
    removed: [],
    outputs: new Map(),
    untouched: [],
    scriptsBefore: new Map(),
    scriptsAfter: new Map(),
    byPosition: [],
  };
  for (const line of lines) {
    const [word = "", ...fields] = line.split(" ");
    const [first = "", second = "", third = ""] = fields;
    if (Object.hasOwn(STAMP_WORDS, word)) {
      const files = stamps[STAMP_WORDS[word as keyof typeof STAMP_WORDS]];
      files.set(decodePath(fields.slice(3)), parseStamp(first, second, third));
    } else if (word === "removed" || word === "untouched") stamps[word].push(decodePath(fields));
    else if (word === "too-many") stamps.tooMany = true;
    else if (word === "script-before") stamps.scriptsBefore.set(Number(first), second);
    else if (word === "script-after") stamps.scriptsAfter.set(Number(first), second);
    else if (word === "input") stamps.byPosition[Number(first)] = parseStamp(second, third);
  }
  return stamps;
}

/** `time` is in seconds, with nine decimals. */
export function parseStamp(size: string, time: string, hash: string = "-"): Stamp {
  const [seconds, nanoseconds = "0"] = time.split(".");
  return {
    size: Number(size),
    seconds: Number(seconds),
    nanoseconds: Number(nanoseconds),
    isFolder: hash === "folder",
    hash: hash === "folder" || hash === "-" ? undefined : hash,
  };
}

/**
 * The line that a wrapper would write. An accepted task has no wrapper, so flow writes its lines.
 */
export function stampLine(word: keyof typeof STAMP_WORDS, path: string, stamp: Stamp): string {
  const time = `${stamp.seconds}.${String(stamp.nanoseconds).padStart(9, "0")}`;
  const hash = stamp.isFolder ? "folder" : (stamp.hash ?? "-");
  const encoded = path.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
  return `${word} ${stamp.size} ${time} ${hash} ${encoded}`;
}

function decodePath(words: string[]): string {
  return words.join(" ").replace(/\\(.)/gs, (_, next: string) => (next === "n" ? "\n" : next));
}

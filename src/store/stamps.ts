// The lines of a claim that describe a task's files. src/wrapper/stamps.sh writes them:
//
//   WORD SIZE TIME HASH PATH   one file. HASH may be "-", "folder" or "link:TARGET". A real hash has
//                              "@" and the file's mark after it.
//   list WORD NAME             many files, whose lines are in the state's file stamps/NAME
//
// WORD is `read`, `listed` or `named` at the script's start, and `wrote` at its end. If anything
// that was read has changed by then, it is all stamped again, with `after-` before each WORD.

/** What a file was like at one moment. */
export interface Stamp {
  /** `UNKNOWN_SIZE` if the stamp has only a hash. */
  size: number;
  /** The modification time: whole seconds since 1970, and the rest. */
  seconds: number;
  nanoseconds: number;
  isFolder: boolean;
  /** The start of a small file's SHA-256. */
  hash?: string;
  /**
   * `INODE:CTIME`, with the time in milliseconds. `mv` and `cp -p` keep a file's modification time,
   * and cannot keep this. Earlier releases did not record it.
   */
  mark?: string;
  /** Where an output that is a link points, as `linkText` gives it. Such a link is not followed. */
  link?: string;
}

/** The ctime in seconds, or 0 if the stamp has none. */
export function changeTimeOf({ mark = ":0" }: Stamp): number {
  return Number(mark.slice(mark.indexOf(":") + 1)) / 1000;
}

export const UNKNOWN_SIZE = -1;

/** By path, as the pipeline spells it. */
export type Stamps = Map<string, Stamp>;

/**
 * How flow knew that a task reads a file:
 * - `input`: it is in `inputs`.
 * - `listed`: it is in a folder of `inputs`, or matches a pattern there.
 * - `named`: a value or the script names it, or it is code that such a file pulls in.
 */
export type Origin = "input" | "listed" | "named";

/** Attempts that found the same long list of files hold the same object. */
export interface StampSet {
  origin: Origin;
  readonly stamps: Stamps;
  /** A long list has its lines too, so that a comparison need not make 200,000 stamps. */
  lines?: string[];
}

/** The stamps are made when they are first asked for. */
export function longStampSet(origin: Origin, lines: string[]): StampSet {
  let stamps: Stamps | undefined;
  return {
    origin,
    lines,
    get stamps(): Stamps {
      stamps ??= stampsIn(lines);
      return stamps;
    },
  };
}

/** What one execution recorded. */
export interface RecordedFiles {
  atStart: StampSet[];
  /** Set if the script was retried in place: what its first execution found. */
  atFirstStart?: StampSet[];
  /** Set if the script succeeded, and something that it read was different by then. */
  atEnd?: StampSet[];
  /** False if nothing is known of the files in the input folders. */
  listsFolders: boolean;
  /** The outputs, with the files of a folder in the folder's place. */
  wrote: Stamps;
}

export type StampWord = "read" | "listed" | "named" | "wrote";

const ORIGINS: Record<string, Origin> = { read: "input", listed: "listed", named: "named" };
const AFTER = "after-";

/** `readList` gives the files of a `list` line. */
export function parseStamps(
  lines: string[],
  readList: (name: string, origin: Origin) => StampSet,
): RecordedFiles {
  const files: RecordedFiles = { atStart: [], listsFolders: true, wrote: new Map() };
  const byWord = new Map<string, Stamps>([["wrote", files.wrote]]);
  for (const line of lines) {
    const [first = "", second = "", third = ""] = line.split(" ", 3);
    const word = first === "list" ? second : first;
    const isAfter = word.startsWith(AFTER);
    if (isAfter) files.atEnd ??= [];
    const sets = isAfter ? files.atEnd! : files.atStart;
    const origin = ORIGINS[isAfter ? word.slice(AFTER.length) : word];
    if (origin && first === "list") {
      sets.push(readList(third, origin));
      continue;
    }
    if (origin && !byWord.has(word)) {
      byWord.set(word, new Map());
      sets.push({ origin, stamps: byWord.get(word)! });
    }
    const stamps = byWord.get(word);
    if (stamps) addStamp(stamps, line);
  }
  return files;
}

/** The files of these lines, whatever their words. */
export function stampsIn(lines: string[]): Stamps {
  const stamps: Stamps = new Map();
  for (const line of lines) addStamp(stamps, line);
  return stamps;
}

function addStamp(stamps: Stamps, line: string): void {
  readLine(line, (path, size, time, hash) => stamps.set(path, parseStamp(size, time, hash)));
}

/** A folder may have 200,000 such lines, so this makes no list of their words. */
export function readLine<T>(
  line: string,
  use: (path: string, size: string, time: string, hash: string) => T,
): T {
  const size = line.indexOf(" ") + 1;
  const time = line.indexOf(" ", size) + 1;
  const hash = line.indexOf(" ", time) + 1;
  const path = line.indexOf(" ", hash) + 1;
  const [sizeText, timeText] = [line.slice(size, time - 1), line.slice(time, hash - 1)];
  return use(decodePath(line.slice(path)), sizeText, timeText, line.slice(hash, path - 1));
}

/** `time` is in seconds, with nine decimals. */
export function parseStamp(size: string, time: string, hash: string = "-"): Stamp {
  const point = time.indexOf(".");
  const isLink = hash.startsWith("link:");
  const [contents, mark] = hash.split("@");
  return {
    size: Number(size),
    seconds: Number.parseInt(time, 10),
    nanoseconds: point < 0 ? 0 : Number(time.slice(point + 1)),
    isFolder: hash === "folder",
    hash: isLink || hash === "folder" || hash === "-" ? undefined : contents,
    mark,
    link: isLink ? hash.slice("link:".length) : undefined,
  };
}

/** The line that a wrapper would write. */
export function stampLine(word: StampWord, path: string, stamp: Stamp): string {
  const time = `${stamp.seconds}.${String(stamp.nanoseconds).padStart(9, "0")}`;
  let hash = stamp.isFolder ? "folder" : (stamp.hash ?? "-");
  if (stamp.hash && stamp.mark) hash += `@${stamp.mark}`;
  if (stamp.link !== undefined) hash = `link:${stamp.link}`;
  const encoded = path.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
  return `${word} ${stamp.size} ${time} ${hash} ${encoded}`;
}

/** A link's target as one word. */
export function linkText(target: Buffer): string {
  return target.toString("latin1").replace(/[^A-Za-z0-9./-]/g, "_");
}

export function decodePath(text: string): string {
  if (!text.includes("\\")) return text;
  return text.replace(/\\(.)/gs, (_, next: string) => (next === "n" ? "\n" : next));
}

// Reads what only state of format 2 has, and gives today's types.
//
// Its attempts knew a called script by its hash alone, gave up on folders of over 5,000 files, and
// took a file that came or went in an input folder while they ran for their own work. Such a task
// was done, so it must be done after an upgrade too.
import { join } from "node:path";
import type { StoredArray } from "./format.js";
import type { Execution } from "./records.js";
import {
  decodePath,
  type RecordedFiles,
  type Stamp,
  type StampSet,
  type Stamps,
  stampsIn,
  UNKNOWN_SIZE,
} from "./stamps.js";

const PIPELINE_DIR = "$FLOW_PIPELINE_DIR/";

type Scripts = NonNullable<StoredArray["scripts"]>;

/** The scripts that the submit hashed. `folder` is today's `$FLOW_PIPELINE_DIR`. */
export function scriptsOfFormat2(scripts: Scripts, folder: string): Stamps {
  const stamps: Stamps = new Map();
  for (const { name, hash } of scripts) if (hash) stamps.set(pathOf(name, folder), hashOnly(hash));
  return stamps;
}

interface AttemptOfFormat2 {
  /** The first and the last. An accepted attempt has one, which holds its stored lines. */
  executions: Pick<Execution, "stampLines" | "outcome">[];
  scripts: Scripts;
  /** The files that appeared in the input folders during the task's earlier attempts. */
  ownFiles: string[];
}

export function filesOfFormat2(attempt: AttemptOfFormat2, folder: string): RecordedFiles {
  const { stampLines, outcome } = attempt.executions.at(-1)!;
  const inputs = stampsIn(linesWith("read", stampLines));
  const listed = stampsIn(linesWith("listed", stampLines));
  const changed = stampsIn(linesWith("changed", stampLines));
  const firstListed = stampsIn(linesWith("listed", attempt.executions[0]!.stampLines));
  for (const line of linesWith("removed", stampLines)) {
    listed.delete(decodePath(line.slice("removed ".length)));
  }

  const own = new Set(attempt.ownFiles);
  for (const path of [...listed.keys(), ...changed.keys()]) {
    if (!firstListed.has(path) && !inputs.has(path)) own.add(path);
  }
  for (const path of own) {
    const written = changed.get(path);
    if (written || outcome !== "done") listed.delete(path);
    // Like a declared input, such a file was compared with how it was left, and could be deleted.
    if (written) inputs.set(path, written);
    changed.delete(path);
  }

  const scripts = (word: string): Stamps =>
    new Map(
      linesWith(word, stampLines).map((line) => {
        const [, position, hash] = line.split(" ");
        return [pathOf(attempt.scripts[Number(position)]!.name, folder), hashOnly(hash!)];
      }),
    );
  const atStart: StampSet[] = [
    { origin: "named", stamps: scripts("script-before") },
    { origin: "input", stamps: inputs },
    { origin: "listed", stamps: listed },
  ];
  const atEnd: StampSet[] = [
    { origin: "named", stamps: scripts("script-after") },
    { origin: "input", stamps: new Map([...inputs, ...changed]) },
    { origin: "listed", stamps: new Map([...listed, ...changed]) },
  ];
  return {
    atStart,
    atEnd: changed.size + atEnd[0]!.stamps.size > 0 ? atEnd : undefined,
    listsFolders: !stampLines.includes("too-many"),
    wrote: stampsIn(linesWith("wrote", stampLines)),
  };
}

function linesWith(word: string, lines: string[]): string[] {
  return lines.filter((line) => line.startsWith(`${word} `));
}

function pathOf(name: string, folder: string): string {
  return name.startsWith(PIPELINE_DIR) ? join(folder, name.slice(PIPELINE_DIR.length)) : name;
}

function hashOnly(hash: string): Stamp {
  return { size: UNKNOWN_SIZE, seconds: 0, nanoseconds: 0, isFolder: false, hash };
}

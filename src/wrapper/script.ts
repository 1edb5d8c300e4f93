// Joins the wrapper's parts into the one file that a node reads.
import claim from "./claim.sh?raw";
import container from "./container.sh?raw";
import dependencies from "./dependencies.sh?raw";
import earlyFollowUp from "./early-follow-up.sh?raw";
import files from "./files.sh?raw";
import fresh from "./fresh.sh?raw";
import { withLazyFunctions } from "./lazy-functions.js";
import listing from "./listing.sh?raw";
import log from "./log.sh?raw";
import namedFiles from "./named-files.sh?raw";
import options from "./options.sh?raw";
import pack from "./pack.sh?raw";
import packShares from "./pack-shares.sh?raw";
import parts from "./parts.sh?raw";
import patterns from "./patterns.sh?raw";
import run from "./run.sh?raw";
import scratch from "./scratch.sh?raw";
import shell from "./shell.sh?raw";
import stamps from "./stamps.sh?raw";
import supervise from "./supervise.sh?raw";
import table from "./table.sh?raw";
import task from "./task.sh?raw";
import worker from "./worker.sh?raw";
import wrapper from "./wrapper.sh?raw";
import writers from "./writers.sh?raw";

const PARTS: Record<string, string> = {
  claim,
  container,
  dependencies,
  "early-follow-up": earlyFollowUp,
  files,
  fresh,
  listing,
  log,
  "named-files": namedFiles,
  options,
  parts,
  patterns,
  run,
  scratch,
  shell,
  stamps,
  supervise,
  table,
  task,
  worker,
  writers,
};

/** Bash reads the wrapper anew for every task, and comments are a third of its text. */
function withoutComments(text: string): string {
  return text.replace(/^ *#(?!!).*\n/gm, "");
}

/** The text of these parts, less the lines that are only for shellcheck. */
export function joinParts(names: string[]): string {
  return names.map((name) => PARTS[name]!.replace(/^ *# shellcheck .*\n/gm, "")).join("\n");
}

export function wrapperScript(): string {
  // The split leaves each part's name at an odd index.
  const pieces = wrapper.split(/^\. src\/wrapper\/([\w-]+)\.sh\n/m);
  const files = pieces.map((piece, index) => (index % 2 === 1 ? PARTS[piece]! : piece));
  return withLazyFunctions(files.map(withoutComments));
}

/** What the wrapper reads in addition, to run a pack. */
export function packScript(): string {
  return withoutComments(pack + packShares);
}

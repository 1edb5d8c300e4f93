// Joins the wrapper's parts into the one file that a node reads.
import claim from "./claim.sh?raw";
import container from "./container.sh?raw";
import dependencies from "./dependencies.sh?raw";
import earlyFollowUp from "./early-follow-up.sh?raw";
import files from "./files.sh?raw";
import fresh from "./fresh.sh?raw";
import listing from "./listing.sh?raw";
import log from "./log.sh?raw";
import namedFiles from "./named-files.sh?raw";
import options from "./options.sh?raw";
import pack from "./pack.sh?raw";
import packShares from "./pack-shares.sh?raw";
import patterns from "./patterns.sh?raw";
import run from "./run.sh?raw";
import scratch from "./scratch.sh?raw";
import shell from "./shell.sh?raw";
import stamps from "./stamps.sh?raw";
import supervise from "./supervise.sh?raw";
import table from "./table.sh?raw";
import task from "./task.sh?raw";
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
  patterns,
  run,
  scratch,
  shell,
  stamps,
  supervise,
  table,
  task,
  writers,
};

/** Bash reads the wrapper anew for every task, and comments are a third of its text. */
function withoutComments(text: string): string {
  return text.replace(/^ *#.*\n/gm, "");
}

/** The text of these parts, less the lines that are only for shellcheck. */
export function joinParts(names: string[]): string {
  return names.map((name) => PARTS[name]!.replace(/^ *# shellcheck .*\n/gm, "")).join("\n");
}

export function wrapperScript(): string {
  return wrapper.replace(/^\. src\/wrapper\/([\w-]+)\.sh$/gm, (_, name: string) =>
    withoutComments(PARTS[name]!),
  );
}

/** What the wrapper reads in addition, to run a pack. */
export function packScript(): string {
  return withoutComments(pack + packShares);
}

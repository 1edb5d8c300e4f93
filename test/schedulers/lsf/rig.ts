// LSF's answers, recorded from volclava or written here, for the dialect to read.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { Site } from "../../../src/pipeline/model.js";
import { lsf } from "../../../src/schedulers/lsf/lsf.js";
import type { Context, Submission } from "../../../src/schedulers/scheduler.js";
import * as replay from "../replay.js";

export interface Answer {
  stdout?: string;
  stderr?: string;
  status?: number;
}

/** The first record of a command in test/fixtures/lsf/FILE.txt. */
export function recorded(file: string, command: string) {
  const text = readFileSync(new URL(`../../fixtures/lsf/${file}.txt`, import.meta.url), "utf8");
  const records = text.matchAll(
    /^\$ ([^\n]*)\n--- stdout\n(.*?)--- stderr\n(.*?)--- exit (\d+)/gms,
  );
  const record = [...records].find((record) => record[1]!.startsWith(command));
  if (!record) throw new Error(`${file} has no record of ${command}`);
  return { stdout: record[2]!, stderr: record[3]!, status: Number(record[4]) };
}

/** Answers each command with the entry that is its longest prefix, and keeps the calls. */
export function playback(answers: Record<string, Answer | string>) {
  const calls: string[] = [];
  const client = async (argv: string[]) => {
    const line = argv.join(" ");
    calls.push(line);
    const [key] = Object.keys(answers)
      .filter((prefix) => line.startsWith(prefix))
      .sort((a, b) => b.length - a.length);
    const answer = key === undefined ? { stderr: "not recorded", status: 127 } : answers[key]!;
    return {
      argv,
      stdout: "",
      stderr: "",
      status: 0,
      ...(typeof answer === "string" ? { stdout: answer } : answer),
    };
  };
  return { client, calls };
}

/** A folder with these files, until the test ends. */
export function folderWith(files: Record<string, string> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), "flow-lsf-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  for (const [name, text] of Object.entries(files))
    writeFileSync(join(folder, name), text.replaceAll("@", folder));
  return folder;
}

export const volclava = {
  lsid: recorded("lshosts-lsinfo", "lsid"),
  "bparams -l": recorded("bparams", "bparams -l"),
  "bparams -a": recorded("bparams", "bparams -a"),
  busers: recorded("bsub-pending-limit", "busers -w"),
  bhosts: recorded("bhosts", "bhosts -w"),
  lshosts: recorded("lshosts-lsinfo", "lshosts -w"),
  "lshosts -w RefModel": recorded("lshosts-lsinfo", "lshosts -w RefModel"),
  "lsinfo -m": recorded("lshosts-lsinfo", "lsinfo -m"),
  "lsinfo -M": recorded("lshosts-lsinfo", "lsinfo -M"),
  "bqueues -l": ["no-limits", "max-limits", "default-and-max"]
    .map((file) => recorded(`bqueues-l-${file}`, "bqueues").stdout)
    .join(""),
};

/** Written from IBM's manuals, not recorded. */
export const ibm = {
  ...volclava,
  lsid: "IBM Spectrum LSF Standard 10.1.0.14, Apr 20 2023\n",
  "bparams -a":
    "\tMAX_JOB_ARRAY_SIZE = 5000\n\tMAX_USER_PRIORITY = 100\n\tDEFAULT_HOST_SPEC = \n\tABS_RUNLIMIT = N\n",
};

export function context(env: Context["env"], site: Partial<Site> = {}): Context {
  const own = { env, user: "testuser", workdir: "/w", stateFolder: "/w/.flow/p", runId: "r7" };
  return replay.context({ file: "site.yaml", ...site }, own);
}

/** The dialect, with its limits read. */
export async function open(
  answers: Record<string, Answer | string>,
  site: Partial<Site> = {},
  conf = "",
) {
  const { client, calls } = playback(answers);
  const dialect = lsf(context({ LSF_ENVDIR: folderWith({ "lsf.conf": conf }) }, site), client);
  const limits = await dialect.limits();
  calls.length = 0;
  return { dialect, limits, calls };
}

export function submission(changes: Partial<Submission> = {}): Submission {
  const output = { folder: "/w/logs", prefix: "align.", suffix: ".log" };
  return replay.submission({
    token: "r7-1-1",
    name: "align.r7-1-1",
    wrapper: ["/w/wrapper.sh", "1"],
    output,
    ...changes,
  });
}

export const now = { hold: false, after: [] };

import type { SchedulerFailure } from "../../system/errors.js";
import type { Environment, Output } from "../../system/process.js";
import { type Client, createClient, type ErrorRules } from "../shared/client.js";

/** volclava and OpenLava, its parent, share one dialect. */
export type Flavour = "ibm" | "volclava";

/**
 * What a shell reads as itself, and LSF's commands print safely: volclava's bjobs takes a `%` for a
 * printf format.
 */
export const PLAIN = /^[\w@+=:,./-]+$/;

const FAILURES: [kind: SchedulerFailure, words: RegExp][] = [
  ["full", /Pending (job )?(slots? )?threshold reached/i],
  ["stale", /No matching job found/],
  [
    "unreachable",
    /Failed in an LSF library call|Connection refused|Communication time out|Cannot connect|not responding|(LSF|LIM|daemon) is down|Timeout on connect|End of file|XDR (en|de)code|internal error|Protocol error|try later/i,
  ],
];

export function lsfClient(env: Environment, workdir: string = "/"): Client {
  // volclava writes the environment into the job's script unescaped. The wrapper restores what is
  // left out here.
  const carried = Object.entries(env).filter(
    ([name, value]) => name !== "BSUB_QUIET" && !value?.includes("'; export"),
  );
  // Left to retry, a command waits for ever, and each request that bsub repeats can become a job.
  const common = { ...Object.fromEntries(carried), LSB_NTRIES: "1" };
  return createClient({
    submitProgram: "bsub",
    submitEnv: common,
    // Times are printed with no zone. bsub's environment goes on to the job, so it keeps the
    // user's.
    queryEnv: { ...common, TZ: "UTC", LC_ALL: "C" },
    workdir: PLAIN.test(workdir) ? workdir : "/",
  });
}

export const LSF: ErrorRules = {
  title: "LSF",
  failureKind,
  harmless:
    /^Job <[^>]+>:? .*(No matching job|already finished|in progress|is not found|not suspended|is being)/i,
};

/** Every failure exits 255, so only its words tell the kind. */
function failureKind({ status, stdout, stderr }: Output): SchedulerFailure {
  const said = `${stderr}\n${stdout}`;
  // 129 to 192 is a site's wrapper script telling that the real command was killed.
  if (!status || (status > 128 && status <= 192) || said.trim() === "") return "unreachable";
  return FAILURES.find(([, words]) => words.test(said))?.[0] ?? "refused";
}

export function flavourOf(lsid: string): Flavour {
  return /^(volclava|openlava)/im.test(lsid) ? "volclava" : "ibm";
}

/** volclava has no `-a`, and IBM's `-l` leaves parameters out. */
export function bparamsCommand(flavour: Flavour): string[] {
  return ["bparams", flavour === "ibm" ? "-a" : "-l"];
}

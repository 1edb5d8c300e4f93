import type { SchedulerFailure } from "../../system/errors.js";
import { type Environment, type Output, run } from "../../system/process.js";
import { shellPool } from "../../system/shell-pool.js";
import { type Client, failure } from "../shared/client.js";

/** volclava and OpenLava, its parent, share one dialect. */
export type Flavour = "ibm" | "volclava";

/** What a shell reads as itself, and LSF's commands print safely: volclava's bjobs takes a `%` for a printf format. */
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
  // volclava writes the environment into the job's script unescaped. The wrapper restores what is left out here.
  const carried = Object.entries(env).filter(
    ([name, value]) => name !== "BSUB_QUIET" && !value?.includes("'; export"),
  );
  // Left to retry, a command waits for ever, and each request that bsub repeats can become a job.
  const common = { ...Object.fromEntries(carried), LSB_NTRIES: "1" };
  const cwd = PLAIN.test(workdir) ? workdir : "/";
  const submit = shellPool(common, cwd);
  // Times are printed with no zone. bsub's environment goes on to the job, so it keeps the user's.
  const asking = { ...common, TZ: "UTC", LC_ALL: "C" };
  return (argv: string[], timeoutSeconds?: number): Promise<Output> =>
    argv[0] === "bsub"
      ? submit(argv, timeoutSeconds)
      : run(argv, { env: asking, cwd, timeoutSeconds });
}

/** The output of a command that must succeed. */
export async function ask(client: Client, argv: string[]): Promise<string> {
  const output = await client(argv);
  if (output.status !== 0) throw failure("unreachable", "LSF did not answer", output);
  return output.stdout;
}

/** Every failure exits 255, so only its words tell the kind. */
export function failureKind({ status, stdout, stderr }: Output): SchedulerFailure {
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

// Why PBS ended a subjob, from the job history and from what PBS wrote to the subjob's output.
import { chunk } from "../../system/collections.js";
import type { Accounting, FinishedElement } from "../scheduler.js";
import type { Client } from "../shared/client.js";
import { type PbsObject, parseMegabytes, parseObjects } from "./attributes.js";
import { subjobId } from "./client.js";
import { tokenOf } from "./qstat.js";

type Cause = NonNullable<Accounting["cause"]>;

const IDS_PER_CALL = 1000;
/** The substate of a job that a person deleted. */
const TERMINATED = "91";

/** A negative exit status is PBS's own. These are the JOB_EXEC constants of its job.h. */
const EXIT_STATUSES: Record<string, [Cause, string]> = {
  "-1": ["lost", "PBS could not set the job up on its node"],
  "-2": ["lost", "PBS could not start the job; does your home directory exist on the node?"],
  "-4": ["lost", "PBS was restarted on the node"],
  "-10": ["lost", "the node does not know your user or group"],
  "-14": ["lost", "one of the job's nodes failed"],
  "-17": ["lost", "a hook on the node rejected the job"],
  "-19": ["lost", "a hook on the node deleted the job"],
  "-20": ["lost", "the server lost contact with the node"],
  "-24": ["lost", "the job used more cores than it asked for"],
  "-25": ["lost", "the job used more cores than it asked for"],
  "-26": ["memory", "the job exceeded its vmem"],
  "-27": ["memory", "the job exceeded its mem"],
  "-28": ["timeout", "the job exceeded its cput"],
  "-29": ["timeout", "the job exceeded its walltime"],
};

export async function explain(
  client: Client,
  ended: FinishedElement[],
  runId: string,
): Promise<Accounting[]> {
  const ids = ended.map(({ id, element }) => subjobId(id, element));
  const history = new Map<string, PbsObject>();
  for (const some of chunk(ids, IDS_PER_CALL)) {
    // This prints nothing where the server keeps no history, which is PBS's default.
    const { stdout } = await client(["qstat", "-E", "-x", "-f", "-w", ...some]);
    for (const subjob of parseObjects(stdout)) history.set(subjob.name, subjob);
  }
  return ended.map((element, index) => {
    const subjob = history.get(ids[index]!);
    // PBS uses a job's number again once its counter has wrapped.
    const known = subjob && tokenOf(subjob, runId) === element.token ? fromHistory(subjob) : {};
    return { ...known, ...fromOutput(element.output()) };
  });
}

function fromHistory({ attributes }: PbsObject): Accounting {
  const { job_state: state, substate, Exit_status: status = "", comment = "" } = attributes;
  if (state !== "X" && state !== "F") return {};
  // A subjob that never ran has no record of its own, and shows the attributes of its array.
  if (attributes.array_index === undefined) {
    return { cause: "cancelled", detail: "it was deleted from the queue" };
  }
  const peakMemoryMb = parseMegabytes(attributes["resources_used.mem"]);
  const usage = peakMemoryMb ? { peakMemoryMb } : {};
  if (substate === TERMINATED) {
    const detail = /terminated by \S+/.exec(comment)?.[0] ?? "deleted with qdel";
    return { ...usage, cause: "cancelled", detail };
  }
  if (!status.startsWith("-")) return usage;
  const [cause, words] = EXIT_STATUSES[status] ?? ["lost", comment];
  return { ...usage, cause, detail: `${words} (exit status ${status})` };
}

/** The node's own words have the figures, and are there even where the server keeps no history. */
function fromOutput(output: string): Accounting {
  const [, detail, resource] =
    /=>> PBS: (job killed: (v?mem|walltime|cput) \S+ exceeded limit \S+)/.exec(output) ?? [];
  if (resource) return { cause: resource.endsWith("mem") ? "memory" : "timeout", detail };
  // The cgroups hook writes this after the kernel has killed a process.
  const cgroup = /^Cgroup mem(ory|sw)? limit exceeded.*/m.exec(output)?.[0];
  return cgroup ? { cause: "memory", detail: cgroup } : {};
}

// A step as the master (master/Plan.java) and the containers (element.sh) read it.
import { join } from "node:path";
import type { Resources } from "../../pipeline/model.js";
import { commandLine, quote } from "../../system/quote.js";
import type { Context, Graph } from "../scheduler.js";
import { stepFolder } from "../shared/exit-log.js";
import script from "./element.sh?raw";
import type { Size } from "./service.js";
import type { Staged } from "./staging.js";

export interface Launch {
  staging: string;
  command: string;
  /** What each container is given. */
  files: Staged[];
}

/** YARN's default minimum. A container must have some size. */
const DEFAULT_MEMORY_MB = 1024;

export function containerSize({ memoryMb, cpus, ranks, gpus }: Resources): Size {
  return {
    memoryMb: Math.ceil(memoryMb ?? DEFAULT_MEMORY_MB),
    cpus: cpus ?? ranks ?? 1,
    gpus: gpus?.count ?? 0,
  };
}

/**
 * Lines of tab-separated words, the first of which says what the line is. Free text is
 * percent-encoded.
 */
export function planText(
  context: Pick<Context, "workdir" | "stateFolder">,
  graph: Graph,
  launch: Launch,
): string {
  const text = encodeURIComponent;
  const rows: (string | number)[][] = [
    ["flow-plan-1"],
    ["folders", text(context.workdir), text(graph.folder), text(launch.staging)],
    ["command", text(launch.command)],
    ...launch.files.map(({ name, address, size, timestamp }) => [
      "file",
      name,
      text(address),
      size,
      timestamp,
    ]),
  ];
  for (const { token, job, size, id } of graph.earlier) {
    rows.push([
      "earlier",
      token,
      text(job),
      size,
      id,
      text(stepFolder(context.stateFolder, token)),
    ]);
  }
  for (const { token, job, size, limit = "", resources, delaySeconds = 0 } of graph.submissions) {
    const { cpus, memoryMb, gpus } = containerSize(resources);
    rows.push([
      "submission",
      token,
      text(job),
      size,
      limit,
      cpus,
      memoryMb,
      gpus,
      Math.ceil(delaySeconds),
    ]);
  }
  for (const members of graph.gates) rows.push(["gate", ...members.flat()]);
  for (const { token, gates } of graph.submissions) {
    for (const [index, waits] of gates.entries())
      if (waits.length > 0) rows.push(["wait", token, index + 1, ...waits]);
  }
  return rows.map((row) => `${row.join("\t")}\n`).join("");
}

/**
 * `user` is for follow-ups and for tasks that use HDFS, which would otherwise act as the
 * containers' account.
 */
export function elementScript(
  workdir: string,
  { submissions }: Graph,
  user: string,
  umask: number,
): string {
  const branches = submissions.map(({ wrapper, output: { folder, prefix, suffix } }, index) => {
    // The prefix is added after the join, which would drop the slash before an empty prefix.
    return (
      `  ${index}) run ` +
      `${commandLine([workdir, join(folder, "/") + prefix, suffix, ...wrapper])} ;;`
    );
  });
  const lines = [
    `export HADOOP_USER_NAME=${quote(user)}`,
    `umask ${umask.toString(8).padStart(3, "0")}`,
  ];
  return `${script}${[...lines, "case $submission in", ...branches, "esac"].join("\n")}\n`;
}

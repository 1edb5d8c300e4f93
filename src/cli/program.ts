// Every command and flag. What a command does is loaded only when it runs.
import {
  Argument,
  Command,
  type CommandUnknownOpts,
  InvalidArgumentError,
  Option,
} from "@commander-js/extra-typings";
import { SCHEDULERS } from "../pipeline/model.js";
import { groupBy } from "../render/text.js";
import { clusterTitles } from "../schedulers/entries.js";
import type { RunOptions } from "./target.js";

const SELECTORS = "A selector is a job, a task or a filter: align, 'align[S1,L1]', align:sample=S1";
const JSON_HELP = "print the result as one JSON document";
const DRY_RUN_HELP = "show what would be queued and why; write nothing";
const WAIT_HELP = "stay until the run has ended; exit 1 if a task did not succeed";

/** `finish` gets the exit status of the command that ran. */
export function buildProgram(
  version: string,
  finish: (exitCode: number) => void,
): CommandUnknownOpts {
  const program = new Command("flow")
    .description(`Submit a YAML pipeline to ${clusterTitles()}, and log out.`)
    .usage("COMMAND [FILE] [options]")
    .version(version, "--version", "print flow's version")
    .helpOption("-h, --help", "show this help")
    .helpCommand("help [COMMAND]", "show a command's help")
    .configureHelp({
      subcommandTerm: (command) => command.name(),
      // A command's own options come before those that all share.
      groupItems: (_all, visible, groupOf) =>
        new Map([...groupBy(visible, groupOf)].sort(([a], [b]) => (a < b ? -1 : 1))),
    })
    .configureOutput({ outputError: () => {} })
    .addHelpText(
      "after",
      examples("flow init", "flow submit pipeline.yaml", "flow status pipeline.yaml"),
    )
    .exitOverride();

  function add(name: string, summary: string, ...lines: string[]): Command {
    const description = `${summary[0]!.toUpperCase()}${summary.slice(1)}.`;
    return program
      .command(name)
      .summary(summary)
      .description(description)
      .addHelpText("after", examples(...lines));
  }

  onFile(add("validate", "report every problem in a pipeline", "flow validate pipeline.yaml"))
    .addOption(setOption("check with this value"))
    .option("--json", JSON_HELP)
    .action(async (file, options) =>
      finish(await (await import("./commands/validate.js")).validate(file, options)),
    );

  onFile(
    add(
      "submit",
      "queue what is neither done nor on its way, and exit",
      "flow submit pipeline.yaml --dry-run",
      "flow submit pipeline.yaml --set chrom=chr1,chr2 --wait",
      "flow submit pipeline.yaml --from align:sample=S1",
    ),
  )
    .addOption(schedulerOption())
    .addOption(setOption("set a variable, for later submits too"))
    .option("--unset <NAME>", "forget an earlier --set", collect)
    .option("--until <JOB>", "only this job and what it needs", collect)
    .option("--from <SELECTOR>", "run these tasks and their descendants again", collect)
    .option("--accept <SELECTOR>", "count these tasks as done", collect)
    .option("-n, --dry-run", DRY_RUN_HELP)
    .addOption(new Option("--wait", WAIT_HELP).conflicts("dryRun"))
    .option("--json", JSON_HELP)
    .addHelpText("after", `\n${SELECTORS}`)
    .action(async (file, options) =>
      finish(await (await import("./commands/submit.js")).submit(file, options)),
    );

  onTasks(
    add(
      "resubmit",
      "queue again what failed or was cancelled, and what waits on it",
      "flow resubmit pipeline.yaml",
      "flow resubmit pipeline.yaml align --memory 32G",
    ),
  )
    .addOption(schedulerOption())
    .option("--memory <SIZE>", "memory for these attempts, such as 32G")
    .option("--time <DURATION>", "time for these attempts, such as 1h30m")
    .addOption(setOption("set a variable for these attempts"))
    .option("-n, --dry-run", DRY_RUN_HELP)
    .addOption(new Option("--wait", WAIT_HELP).conflicts("dryRun"))
    .option("--json", JSON_HELP)
    .action(async (words, options) =>
      finish(await (await import("./commands/submit.js")).resubmit(words, options)),
    );

  onFile(
    add("status", "show each job's state, then the failures", "flow status pipeline.yaml --watch"),
  )
    .addOption(
      new Option("--watch", "show each change until nothing is on its way").conflicts("json"),
    )
    .option("--json", JSON_HELP)
    .action(async (file, options) =>
      finish(await (await import("./commands/status.js")).status(file, options)),
    );

  onTasks(
    add(
      "logs",
      "print tasks' logs",
      "flow logs pipeline.yaml --failed",
      "flow logs pipeline.yaml 'align[S1]' --follow",
    ),
  )
    .option("--failed", "only tasks that failed")
    .addOption(
      new Option("-f, --follow", "go on printing until the tasks have ended").conflicts([
        "json",
        "attempt",
      ]),
    )
    .option("--attempt <N>", "this attempt, not the latest", wholeNumber)
    .option("--json", "list the logs as one JSON document")
    .action(async (words, options) =>
      finish(await (await import("./commands/logs.js")).logs(words, options)),
    );

  onFile(
    add(
      "wait",
      "wait until nothing is on its way; exit 1 if a task did not succeed",
      "flow wait pipeline.yaml",
    ),
  )
    .option("--json", JSON_HELP)
    .action(async (file, options) =>
      finish(await (await import("./commands/status.js")).wait(file, options)),
    );

  onTasks(
    add(
      "cancel",
      "cancel everything, or some tasks and what can no longer run",
      "flow cancel pipeline.yaml",
      "flow cancel pipeline.yaml align:sample=S1",
    ),
  )
    .option("--forget", "abandon a cluster that cannot be reached")
    .option("--json", JSON_HELP)
    .action(async (words, options) =>
      finish(await (await import("./commands/cancel.js")).cancel(words, options)),
    );

  onFile(
    add(
      "clean",
      "remove old attempts' logs and records, never outputs",
      "flow clean pipeline.yaml --all",
    ),
  )
    .option("--all", "remove the run's whole state, so that every task is new")
    .option("--json", JSON_HELP)
    .action(async (file, options) =>
      finish(await (await import("./commands/clean.js")).clean(file, options)),
    );

  onFile(
    add(
      "graph",
      "draw the jobs, coloured by state once there is a run",
      "flow graph pipeline.yaml",
      "flow graph pipeline.yaml --output graph.svg",
    ),
  )
    .addOption(
      new Option("--format <FORMAT>", "default: text, or by the file's ending").choices([
        "text",
        "dot",
        "mermaid",
        "svg",
      ] as const),
    )
    .option("-o, --output <FILE>", "write to this file")
    .action(async (file, options) =>
      finish(await (await import("./commands/graph.js")).graph(file, options)),
    );

  onFile(
    add(
      "report",
      "write a page on the run: timeline, failures, resources used",
      "flow report pipeline.yaml",
      "flow report pipeline.yaml --format text",
      "flow report pipeline.yaml --format junit --output results.xml",
    ),
  )
    .addOption(
      new Option("--format <FORMAT>", "default: html, or by the file's ending").choices([
        "html",
        "junit",
        "text",
      ] as const),
    )
    .option(
      "-o, --output <FILE>",
      "write to this file, or - for stdout (default: NAME-report.html for html, else stdout)",
    )
    .action(async (file, options) =>
      finish(await (await import("./commands/report.js")).report(file, options)),
    );

  add("init", "write a small pipeline to start from", "flow init", "flow init variants.yaml")
    .argument("[FILE]", "where to write it", "pipeline.yaml")
    .action(async (file) => finish(await (await import("./commands/init.js")).init(file)));

  onFile(
    add(
      "doctor",
      "check the scheduler, its limits and the work directory",
      "flow doctor",
      "flow doctor --submit",
    ),
  )
    .addOption(schedulerOption())
    .option("--submit", "also run a small job, to see what a compute node can do")
    .option("--json", JSON_HELP)
    .action(async (file, options) =>
      finish(await (await import("./commands/doctor.js")).doctor(file, options)),
    );

  add(
    "time-left",
    "print the seconds left to this batch job; exit 1 if unknown",
    'timeout "$(($(flow time-left) - 60))" ./simulate',
  )
    .option("--json", "add wall time and CPU time, used and allowed, as JSON")
    .action(async (options) =>
      finish(await (await import("./commands/time-left.js")).timeLeft(options)),
    );

  add(
    "completion",
    "print the script that completes flow's commands",
    'eval "$(flow completion bash)"',
  )
    .addArgument(new Argument("<SHELL>", "the shell").choices(["bash", "zsh"] as const))
    .action(async (shell) =>
      finish(await (await import("./commands/completion.js")).script(shell)),
    );

  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action(async (words) =>
      finish(await (await import("./commands/completion.js")).complete(program, words)),
    );

  return program;
}

function onFile(command: Command): Command<[string | undefined], RunOptions> {
  return onRun(command.usage("[FILE] [options]")).argument(
    "[FILE]",
    "the pipeline (default: the folder's only one)",
  );
}

function onTasks(command: Command): Command<[string[]], RunOptions> {
  return onRun(command.usage("[FILE] [SELECTOR...] [options]"))
    .argument("[SELECTOR...]")
    .addHelpText("after", `\n${SELECTORS}`);
}

function onRun(command: Command): Command<[], RunOptions> {
  const group = "Which run:";
  return command
    .addOption(
      new Option("--workdir <DIR>", "where tasks run (default: the pipeline's folder)").helpGroup(
        group,
      ),
    )
    .addOption(new Option("--name <NAME>", "a separate run, with its own state").helpGroup(group))
    .addOption(new Option("--site <FILE>", "the cluster's site file").helpGroup(group));
}

function schedulerOption(): Option<
  "--scheduler <NAME>",
  undefined,
  undefined,
  undefined,
  false,
  (typeof SCHEDULERS)[number]
> {
  return new Option("--scheduler <NAME>", "where to run").choices(SCHEDULERS);
}

function setOption(
  help: string,
): Option<"--set <NAME=VALUE>", undefined, undefined, Record<string, string>> {
  return new Option("--set <NAME=VALUE>", help).argParser(assignment);
}

function assignment(
  word: string,
  earlier: Record<string, string> | undefined,
): Record<string, string> {
  const equals = word.indexOf("=");
  if (equals < 1) throw new InvalidArgumentError("Write it as NAME=VALUE.");
  return { ...earlier, [word.slice(0, equals)]: word.slice(equals + 1) };
}

function collect(word: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), word];
}

function wholeNumber(word: string): number {
  if (!/^[1-9]\d*$/.test(word)) throw new InvalidArgumentError("Attempts are numbered from 1.");
  return Number(word);
}

function examples(...lines: string[]): string {
  return `\n${lines.length === 1 ? "Example" : "Examples"}:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

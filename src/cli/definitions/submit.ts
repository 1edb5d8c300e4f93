// Declares the commands that check a pipeline and queue its tasks.
import { type Command, Option } from "@commander-js/extra-typings";
import {
  addFileCommand,
  addSelectorCommand,
  collect,
  type Finish,
  JSON_HELP,
  SELECTOR_HELP,
  schedulerOption,
  setOption,
  varsOption,
} from "./shared.js";

const DRY_RUN_HELP = "show what would be queued and why; write nothing";
const OVERWRITE_HELP = "set aside files at outputs that no task left so, and run";
const WAIT_HELP = "stay until the run has ended; exit 1 if a task did not succeed";

export function defineSubmitCommands(program: Command, finish: Finish): void {
  addFileCommand(program, {
    name: "validate",
    summary: "report every problem in a pipeline",
    examples: ["flow validate pipeline.yaml"],
  })
    .addOption(varsOption("check with this file of variables"))
    .option("--no-vars", "check without the last submit's vars file")
    .addOption(setOption("check with this value"))
    .option("--json", JSON_HELP)
    .action(async (file, options) => {
      const { validate } = await import("../commands/validate.js");
      finish(await validate(file, options));
    });

  addFileCommand(program, {
    name: "submit",
    summary: "queue what is not yet done, queued or running, and exit",
    examples: [
      "flow submit pipeline.yaml --dry-run",
      "flow submit pipeline.yaml --set chrom=chr1,chr2 --wait",
      "flow submit pipeline.yaml --from align:sample=S1",
    ],
  })
    .addOption(schedulerOption())
    .addOption(varsOption("take variables from this file, in later submits too"))
    .option("--no-vars", "forget an earlier --vars")
    .addOption(setOption("set a variable, for later submits too"))
    .option("--unset <NAME>", "forget an earlier --set", collect)
    .option("--until <SELECTOR>", "only these tasks and what they need", collect)
    .option("--only <NAME=VALUE>", "only the tasks of these rows, and what they need", collect)
    .option("--from <SELECTOR>", "run these tasks and their descendants again", collect)
    .option("--accept <SELECTOR>", "count these tasks as done", collect)
    .option("--accept-existing", "count new tasks as done if their outputs exist")
    .option("--adopt", "go on with the folder's run under this pipeline file")
    .option("--overwrite", OVERWRITE_HELP)
    .option("--skip-failed", "leave failed tasks alone unless they are outdated")
    .option("-n, --dry-run", DRY_RUN_HELP)
    .option("--commands", "show the scheduler's commands too")
    .addOption(new Option("--wait", WAIT_HELP).conflicts("dryRun"))
    .option("--json", JSON_HELP)
    .addHelpText("after", SELECTOR_HELP)
    .action(async (file, options) => {
      const { submit } = await import("../commands/submit.js");
      finish(await submit(file, options));
    });

  addSelectorCommand(program, {
    name: "resubmit",
    summary: "queue again what failed or was cancelled, and what waits on it",
    examples: ["flow resubmit pipeline.yaml", "flow resubmit pipeline.yaml align --memory 32G"],
  })
    .addOption(schedulerOption())
    .option("--memory <SIZE>", "memory for these attempts, such as 32G")
    .option("--time <DURATION>", "time for these attempts, such as 1h30m")
    .addOption(setOption("set a variable for these attempts"))
    .option("--overwrite", OVERWRITE_HELP)
    .option("-n, --dry-run", DRY_RUN_HELP)
    .option("--commands", "show the scheduler's commands too")
    .addOption(new Option("--wait", WAIT_HELP).conflicts("dryRun"))
    .option("--json", JSON_HELP)
    .action(async (words, options) => {
      const { resubmit } = await import("../commands/submit.js");
      finish(await resubmit(words, options));
    });
}

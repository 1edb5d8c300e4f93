// What a real OpenPBS answered (test/fixtures/pbs), for the module to read.
import type { Site } from "../../../src/pipeline/model.js";
import { pbs } from "../../../src/schedulers/pbs/pbs.js";
import { type Answers, context, recorded, replay } from "../replay.js";

export function records(file: string) {
  const pattern = /^\$ ([^\n]*)\n--- stdout\n(.*?)--- stderr\n(.*?)--- exit (\d+)/gms;
  return [...recorded(`pbs/${file}.txt`).matchAll(pattern)].map(
    ([, command, stdout, stderr, status]) => ({ command, stdout, stderr, status: Number(status) }),
  );
}

/** The answer to the last command in a file that holds this text. */
export function answer(file: string, text: string) {
  const record = records(file).findLast(({ command }) => command.includes(text));
  if (!record) throw new Error(`${file} has no record of ${text}`);
  const { command: _, ...output } = record;
  return output;
}

/** The module on a recorded server, with its limits read. `answers` are for the calls after that. */
export async function open(answers: Answers = {}, site: Partial<Site> = {}, server = "limits") {
  const { client, calls } = replay({
    ...answers,
    "qstat -B": answer(server, "qstat -B"),
    "qstat -Q": answer(server, "qstat -Q"),
    pbsnodes: answers.pbsnodes ?? answer(server, "pbsnodes"),
  });
  const scheduler = pbs(context({ file: "site.yaml", ...site }, { user: "a-colleague" }), client);
  const limits = await scheduler.limits();
  calls.length = 0;
  return { scheduler, limits, calls };
}

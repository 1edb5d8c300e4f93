// A Grid Engine module that is answered with recorded text.
import type { Site } from "../../src/pipeline/model.js";
import type { Dependency, Submission } from "../../src/schedulers/scheduler.js";
import { sge } from "../../src/schedulers/sge/sge.js";
import { type Answers, context, recorded, replay, submission } from "./replay.js";

const cell: Answers = {
  "qconf -sconf": recorded("sge/sconf.txt"),
  "qconf -sc$": recorded("sge/sc.txt"),
  "qconf -spl": recorded("sge/spl.txt"),
  "qconf -sp ": recorded("sge/sp.txt"),
  "qstat -xml -F": recorded("sge/instances.xml"),
  "qstat -xml -u": recorded("sge/qstat.xml"),
  "qstat -xml -j 13$": recorded("sge/running.xml"),
  "qstat -xml -j": recorded("sge/details.xml"),
  qacct: recorded("sge/qacct.txt"),
};
export const down = {
  status: 1,
  stderr: "error: commlib error: got select error (Connection refused)",
};

export async function open(answers: Answers = {}, site: Partial<Site> = {}) {
  const { client, calls } = replay({ ...cell, ...answers });
  const dialect = sge(context(site), client);
  const limits = await dialect.limits();
  /** What follows the name and the range, up to the paths. */
  const asked = (fields: Partial<Submission>, after: Dependency[] = []) => {
    const argv = dialect.command(submission(fields), { hold: false, after });
    return argv.slice(6, argv.indexOf("-wd")).join(" ");
  };
  return { dialect, limits, calls, asked };
}

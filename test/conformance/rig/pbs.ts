// Which PBS the suite runs on, and the share of the cases that CI runs on the test double.
import { realpathSync } from "node:fs";
import { which } from "../../../src/system/process.js";

const folder = process.env.FLOW_PBS_BIN;

/** PBS and Grid Engine both have a qsub, a qstat and a qdel, so PBS's stay off the common PATH. */
export const pbsEnv = { PATH: folder ? `${folder}:${process.env.PATH}` : process.env.PATH! };

const qsub = which("qsub", pbsEnv);
export const pbsIsDouble = qsub !== undefined && realpathSync(qsub).includes("/doubles/pbs/");

/** How the names begin of the cases whose outcome depends most on the scheduler's module. */
export const DOUBLE_SHARE = [
  "a pipeline runs to its end with no flow process",
  "failed samples block their own descendants",
  "1,000 samples through three jobs",
  "limit holds across split arrays",
  "values arrive byte for byte",
  "a task whose wrapper is killed without a word",
  "parts found at run time are handled",
  "a follow-up that is deleted is pointed out",
  "tasks that run out of time together",
  "a refusal shows the job",
  "a job whose id was lost on the way",
  "a scheduler that cannot be asked",
  "a later submit replaces what is queued",
  "doctor --submit needs no pipeline",
  "notify runs once",
  "secrets reach the tasks",
  "a sample goes through a scatter and a gather",
  "every attempt is a transaction",
];

/** Why a case that is common to all schedulers is not run on this PBS, if it is not. */
export function leftOutOnPbs(name: string): string | undefined {
  const runsAll = !pbsIsDouble || process.env.FLOW_TEST_FULL || process.env.FLOW_TEST_PBS_ALL;
  if (runsAll || DOUBLE_SHARE.some((start) => name.startsWith(start))) return undefined;
  return "the PBS double runs a share of the cases; FLOW_TEST_PBS_ALL=1 runs this one too";
}

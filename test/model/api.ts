// flow's commands, with the scheduler double that was made last in place of a real scheduler.
import { cancel as realCancel } from "../../src/api/cancel.js";
import { clean as realClean } from "../../src/api/clean.js";
import { followUp as realFollowUp } from "../../src/api/follow-up.js";
import { history as realHistory } from "../../src/api/history.js";
import { status as realStatus } from "../../src/api/status.js";
import { resubmit as realResubmit, submit as realSubmit } from "../../src/api/submit.js";
import { wait as realWait } from "../../src/api/wait.js";
import { SchedulerDouble } from "./scheduler-double.js";

export const schedulers = {
  open: async (_name, { runId }) => SchedulerDouble.last.scheduler(runId),
  detect: async () => "slurm",
};

export const submit = (target, options = {}) => realSubmit(target, options, schedulers);
export const resubmit = (target, options = {}) => realResubmit(target, options, schedulers);
export const status = (target, options = {}) => realStatus(target, options, schedulers);
export const wait = (target, options = {}) => realWait(target, options, schedulers);
export const cancel = (target, options = {}) => realCancel(target, options, schedulers);
export const clean = (target, options = {}) => realClean(target, options, schedulers);
export const history = (target, options = {}) => realHistory(target, options, schedulers);
export const followUp = (paths, token, options = {}) =>
  realFollowUp(paths, token, options, schedulers);

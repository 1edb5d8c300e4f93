// The program of a follow-up job: follow-up.js WORKDIR NAME TOKEN. What it prints is its log.
import { setTimeout as sleep } from "node:timers/promises";
import { followUp } from "../api/follow-up.js";
import { notifyIfAtRest } from "../api/notify.js";
import { AccountingPendingError } from "../engine/errors.js";
import { RunPaths } from "../store/paths.js";
import { FlowError, SchedulerError } from "../system/errors.js";

/** A full queue or a silent scheduler may clear within the few minutes that a follow-up has. */
const PAUSES = [3, 7, 15, 30, 60, 60];
/** Grid Engine takes some 15 s to account for a job. */
const PATIENT_PAUSES = 3;

const [workdir, name, token] = process.argv.slice(2) as [string, string, string];
for (let pauses = 0; ; pauses++) {
  try {
    const result = await followUp(new RunPaths(workdir, name), token, {
      waitForAccounting: pauses < PATIENT_PAUSES,
      onEvent: (event) => event.type === "note" && console.log(event.message),
    });
    for (const { job, reasons } of result?.jobs ?? [])
      for (const { count, why } of reasons) console.log(`${job}: ${count} × ${why}`);
    if (result?.waiting) console.log(`${result.waiting} of them are held back by the queue limit`);
    if (!result?.jobs.length) console.log("nothing to do");
    break;
  } catch (error) {
    if (!(error instanceof AccountingPendingError)) {
      console.error(error instanceof FlowError ? error.message : error);
      const mayPass = error instanceof SchedulerError && error.kind !== "refused";
      if (!mayPass || pauses === PAUSES.length) {
        // The run may stop here for good, and that is what the user wants to be told.
        await notifyIfAtRest(new RunPaths(workdir, name), token, {}).catch(console.error);
        process.exit(1);
      }
    }
    await sleep(PAUSES[pauses]! * 1000);
  }
}

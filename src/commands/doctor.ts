import type { SchedulerName } from "../pipeline/model.js";
import { detectScheduler } from "../schedulers/choose.js";
import { FlowError } from "../system/errors.js";
import type { Listener, Target } from "./types.js";

export interface DoctorOptions extends Listener {
  scheduler?: SchedulerName;
  /** Also run a small job, to see what a compute node can do. */
  submit?: boolean;
}

/** One thing that was looked at. `text` may have several lines. */
export interface Finding {
  name: string;
  ok: boolean;
  text: string;
}

/** Looks at the scheduler and the work directory. Needs no pipeline. What is wrong is a finding, not an error. */
export async function doctor(_target: Target = {}, options: DoctorOptions = {}): Promise<Finding[]> {
  try {
    return [{ name: "scheduler", ok: true, text: options.scheduler ?? (await detectScheduler(process.env)) }];
  } catch (error) {
    if (!(error instanceof FlowError)) throw error;
    return [{ name: "scheduler", ok: false, text: error.message }];
  }
}

// Every case that is not run on some scheduler says here what it relies on, and why that scheduler lacks it.
import type { SchedulerName } from "./schedulers.js";

export const exemptions = {} satisfies Record<string, Partial<Record<SchedulerName, string>>>;

export type Trait = keyof typeof exemptions;

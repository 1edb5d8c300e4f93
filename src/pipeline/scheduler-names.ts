// The schedulers' names, which pipelines, site files and `--scheduler` use.

export const SCHEDULERS = ["local", "slurm", "sge", "lsf", "yarn"] as const;
export type SchedulerName = (typeof SCHEDULERS)[number];

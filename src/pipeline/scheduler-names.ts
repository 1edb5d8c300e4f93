// The schedulers' names, which pipelines, site files and `--scheduler` use. The compiler demands
// an entry in schedulers/entries.ts for each, and test/schedulers/registry.test.ts the schemas'
// keys.

export const SCHEDULERS = ["local", "slurm", "sge", "lsf", "pbs", "yarn"] as const;
export type SchedulerName = (typeof SCHEDULERS)[number];

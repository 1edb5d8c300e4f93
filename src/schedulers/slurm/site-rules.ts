// Finds out, for `flow doctor --submit`, what a site insists on. `sbatch --test-only` passes
// through the site's submit filters and queues nothing, so flow can try settings until one is
// accepted.
import type { Resources } from "../../pipeline/model.js";
import { type Output, transcript } from "../../system/process.js";
import type { Context, Refusal, SiteFix } from "../scheduler.js";
import type { Client } from "../shared/client.js";
import { SLURM } from "./client.js";
import { type Cluster, type Config, readCluster, readPolicies } from "./cluster.js";
import { type MemoryForm, parseOptions, resourceArguments, type SbatchOptions } from "./sbatch.js";

/** Each try is a request to the controller, so a site that refuses everything gets only so many. */
const MAX_TRIES = 100;
const MAX_CHANGES = 4;
const CHOICES_PER_SETTING = 4;
const FOLLOW_UP: Resources = { cpus: 1, memoryMb: 512, seconds: 600 };

/** Changes to the site file. */
interface Change {
  memoryForm?: MemoryForm;
  account?: string;
  queue?: string;
  qos?: string;
  constraint?: string;
  time?: "1h";
  memory?: "2G";
}

export async function findRefusal(
  client: Client,
  { site, user }: Context,
  settings: SbatchOptions,
  config: Promise<Config>,
): Promise<Refusal | undefined> {
  /** Tries a task that asks for nothing, and a follow-up job. Returns the first refusal. */
  async function refusalWith(change: Change): Promise<Output | undefined> {
    const defaults: Resources = { ...site.resources };
    if (change.account) defaults.account = change.account;
    if (change.queue) defaults.queue = change.queue;
    if (change.time) defaults.seconds = 3600;
    if (change.memory) defaults.memoryMb = 2048;
    const { account, queue } = defaults;
    const followUp = { ...FOLLOW_UP, account, queue, ...site.followUp.resources };
    const raw = [...settings.args, ...rawArguments(change)];
    const options = { ...settings, memory: change.memoryForm ?? settings.memory };
    for (const resources of [defaults, followUp]) {
      const asked = resourceArguments(resources, parseOptions(raw), options);
      const output = await client(["sbatch", "--test-only", ...asked, ...raw, "--wrap=true"]);
      if (output.status !== 0) return output;
    }
    return undefined;
  }

  const refusal = await refusalWith({});
  // No setting fixes a full queue or a controller that does not answer, and the test job will
  // report those.
  if (!refusal || SLURM.failureKind(refusal) !== "refused") return undefined;
  const text = `Slurm refuses a plain job\n${transcript(refusal)}`;
  const cluster = await readCluster(client, user, config);
  // Accounts are read even where no limits are enforced, since a submit filter may ask for one.
  Object.assign(cluster, await readPolicies(client, user, cluster.config));
  let tries = 0;
  for (const change of fewestChangesFirst(choices(cluster, site.resources, settings.memory))) {
    if (++tries > MAX_TRIES) break;
    if (!(await refusalWith(change))) return { text, fix: toSiteFix(change) };
  }
  return { text };
}

/** For each setting that a site may insist on, the values to try. */
function choices(cluster: Cluster, defaults: Resources, memoryForm: MemoryForm): Change[][] {
  const { associations, partitions } = cluster;
  const some = (values: string[]): string[] => [...new Set(values)].slice(0, CHOICES_PER_SETTING);
  const accounts = associations
    .toSorted((a, b) => Number(b.isDefault) - Number(a.isDefault))
    .map(({ account }) => account);
  const queues = [...partitions]
    .sort(([, a], [, b]) => Number(a.hasGpus === true) - Number(b.hasGpus === true))
    .map(([name]) => name);
  const features = [...partitions.values()].flatMap((partition) => partition.features);
  const forms: MemoryForm[] = ["per-node", "per-cpu", "none"];
  return [
    forms.filter((form) => form !== memoryForm).map((form) => ({ memoryForm: form })),
    defaults.seconds ? [] : [{ time: "1h" }],
    defaults.memoryMb ? [] : [{ memory: "2G" }],
    some(accounts).map((account) => ({ account })),
    some(queues).map((queue) => ({ queue })),
    some(associations.flatMap(({ allowedQos }) => allowedQos)).map((qos) => ({ qos })),
    some(features).map((constraint) => ({ constraint })),
  ];
}

/** Every way to change one setting, then every way to change two, and so on. */
function* fewestChangesFirst(settings: Change[][]): Generator<Change> {
  for (let count = 1; count <= MAX_CHANGES; count++) yield* combinations(settings, count);
}

function* combinations(settings: Change[][], count: number): Generator<Change> {
  if (count === 0) {
    yield {};
    return;
  }
  for (const [index, values] of settings.entries()) {
    for (const rest of combinations(settings.slice(index + 1), count - 1)) {
      for (const value of values) yield { ...value, ...rest };
    }
  }
}

function rawArguments({ qos, constraint }: Change): string[] {
  return [...(qos ? [`--qos=${qos}`] : []), ...(constraint ? [`--constraint=${constraint}`] : [])];
}

function toSiteFix(change: Change): SiteFix {
  const { account, queue, time, memory, memoryForm } = change;
  const args = rawArguments(change);
  return {
    resources: { account, queue, time, memory },
    slurm: { memory: memoryForm, args: args.length > 0 ? args : undefined },
  };
}

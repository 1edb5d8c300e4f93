// Makes the state of a run that has been submitted many times, without waiting for as many submits.
//
// flow itself plans the first and the last submits, against a double of a scheduler that runs
// nothing. The steps between them are written here, on the pattern of one that flow planned.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { submit } from "../src/api/submit.js";
import { Disk } from "../src/files/disk.js";
import type { Scheduler } from "../src/schedulers/scheduler.js";
import type { SchedulerProvider } from "../src/status/queue.js";
import { COMPACTION } from "../src/store/compact.js";
import { addDigests, digestOf } from "../src/store/digest.js";
import type { StoredArray, StoredEntry, StoredHeader } from "../src/store/format.js";
import { attemptKey } from "../src/store/model.js";
import { RunPaths } from "../src/store/paths.js";
import { stampLine } from "../src/store/stamps.js";
import { flowFile } from "./pipelines.js";

export interface Schedule {
  submits: number;
  /** The rows of the sheet at the first submit. */
  firstRows: number;
  /** The rows, from 0, that a later submit changes or adds. */
  rowsOf(step: number): number[];
}

const START_FOLDER = process.cwd();
const JOBS = ["a", "b", "c"];
const ATTEMPTS_KEPT = 5;
/** What bash's `times` prints. */
const TIMES = "0m0.000s 0m0.000s\n".repeat(2);
const PIPELINE = flowFile(
  [
    ...JOBS.map((job, nth) => {
      const needs = nth > 0 ? `needs: ${JOBS[nth - 1]}, ` : "";
      const run = `echo "$version" >"${job}/$sample"`;
      return `${job}: { each: sample, ${needs}outputs: ["${job}/\${sample}"], run: '${run}' }`;
    }),
    "gather: { needs: c, outputs: [all], run: touch all }",
  ],
  "samples: { sheet: samples.csv }",
)["bench.yaml"]!;

const DOUBLE: Scheduler = {
  name: "local",
  takes: "graph",
  limits: async () => ({
    maxArray: 10_000,
    maxDependencies: 10_000,
    counts: "elements",
    ceiling: () => ({}),
  }),
  check() {},
  launch: async () => "1",
  query: async () => ({ entries: [], used: 0 }),
  accounting: async (ended) => ended.map(() => ({})),
  cancel: async () => {},
  elementId: ({ id }, element) => `${id}_${element}`,
};
const SCHEDULERS: SchedulerProvider = { open: async () => DOUBLE, detect: async () => "local" };

export class HourlyRun {
  readonly folder: string;
  /** By row: the sheet's `version` cell. */
  readonly versions: string[];
  readonly #paths: RunPaths;
  /** By task id: where its attempts' records are, and the latest attempt's key. */
  readonly #attempts = new Map<string, { count: number; claims: string[]; key: number }>();
  /** The sum that the gather's digest of its dependencies has. */
  #gatherDigest = 0;

  constructor(folder: string, versions: string[]) {
    this.folder = folder;
    this.versions = versions;
    this.#paths = new RunPaths(folder, "bench");
    writeFileSync(join(folder, "bench.yaml"), PIPELINE);
  }

  /** Ends just before a compaction is due, which is when commands have the most to read. */
  async follow({ submits, rowsOf }: Schedule): Promise<void> {
    await this.submit(1);
    let plan: StoredArray[] = [];
    for (let step = 2; step <= submits; step++) {
      const rows = rowsOf(step);
      for (const row of rows) this.versions[row] = `v${step}`;
      if (step === 2) plan = await this.submit(step);
      else if (step > submits - COMPACTION.afterSteps + 1) await this.submit(step);
      else this.#writeStep(step, rows, plan);
    }
  }

  /** Has flow submit the sheet as it is now, and leaves what the tasks would have left. */
  async submit(step: number): Promise<StoredArray[]> {
    const rows = this.versions.map((version, row) => `S${row},${version}\n`);
    writeFileSync(join(this.folder, "samples.csv"), `sample,version\n${rows.join("")}`);
    // The file is named as the timed command will name it, or that would store the pipeline again.
    process.chdir(this.folder);
    await submit({ file: "bench.yaml" }, { scheduler: "local" }, SCHEDULERS);
    process.chdir(START_FOLDER);
    const plan = this.#lines<StoredArray>(step, "plan.jsonl");
    for (const array of plan) this.#finish(step, array);
    return plan;
  }

  #writeStep(step: number, rows: number[], pattern: StoredArray[]): void {
    const tokenOf = (array: StoredArray, of: number): string =>
      array.token!.replace("-2-", `-${of}-`);
    let first = 0;
    const plan = pattern.map((model, nth): StoredArray => {
      const isGather = model.job === "gather";
      const idsOf = (job: string): string[] => rows.map((row) => `${job}[S${row}]`);
      const ids = isGather ? ["gather"] : idsOf(model.job);
      const parents = nth > 0 ? idsOf(JOBS[nth - 1]!) : [];
      const digests = parents.map((id) => digestOf(this.#attempts.get(id)!.key));
      const array: StoredArray = {
        ...model,
        first,
        count: ids.length,
        ids: ids.join(" "),
        numbers: oneIfEqual(ids.map((id) => (this.#attempts.get(id)?.count ?? 0) + 1)),
        token: tokenOf(model, step),
        logs: model.logs!.replace("/2/", `/${step}/`),
        values: isGather ? model.values : oneIfEqual(rows.map((row) => this.versions[row]!)),
        needs: isGather ? this.#gatherDigest : nth > 0 ? oneIfEqual(digests) : model.needs,
      };
      first += ids.length;
      this.#finish(step, array);
      return array;
    });
    const [header] = this.#lines<StoredHeader>(2, "journal.jsonl");
    const tokens = plan.map(({ token }) => token!);
    const journal: (StoredHeader | StoredEntry)[] = [
      // Each submit has its own time and digest, although these steps store no copy of the sheet.
      { ...header!, at: header!.at + step, frozen: { step: 2, digest: `${step}`.padEnd(40, "0") } },
      { type: "closed", tokens: pattern.map((array) => tokenOf(array, step - 1)) },
      { type: "sending", tokens },
      { type: "sent", tokens, id: String(1_000_000 + step) },
      { type: "released", step },
    ];
    const text = (lines: object[]): string => lines.map((l) => `${JSON.stringify(l)}\n`).join("");
    writeFileSync(this.#paths.step(step, "plan.jsonl"), text(plan));
    writeFileSync(this.#paths.step(step, "journal.jsonl"), text(journal));
  }

  /** Writes each attempt's claim, result and output, and removes the claim from five before. */
  #finish(step: number, { job, first, ids }: StoredArray): void {
    for (const [index, id] of ids.split(" ").entries()) {
      const record = this.#paths.record(step, first + index);
      const task = this.#attempts.get(id) ?? { count: 0, claims: [], key: 0 };
      const output = job === "gather" ? "all" : id.replace("[", "/").slice(0, -1);
      if (index === 0 || (first + index) % 1000 === 0) makeParent(record);
      if (task.count === 0) {
        makeParent(join(this.folder, output));
        writeFileSync(join(this.folder, output), "");
      }
      const disk = new Disk(this.folder);
      const claim = `${record}.claim.1.0.w${disk.digest([output])}`;
      const wrote = stampLine("wrote", output, disk.stamp(output)!);
      writeFileSync(
        claim,
        `start 1.0 host\noutputs empty\n${TIMES}${TIMES}${wrote}\nend 2.0 done 0\n`,
      );
      writeFileSync(`${record}.done`, "");
      if (task.claims.push(claim) > ATTEMPTS_KEPT) {
        rmSync(task.claims.shift()!, { force: true });
      }
      const key = attemptKey(step, first + index);
      if (job === JOBS.at(-1)) {
        const without = task.count > 0 ? 2 ** 48 - digestOf(task.key) : 0;
        this.#gatherDigest = addDigests(addDigests(this.#gatherDigest, without), digestOf(key));
      }
      this.#attempts.set(id, { ...task, count: task.count + 1, key });
    }
  }

  #lines<T>(step: number, file: "plan.jsonl" | "journal.jsonl"): T[] {
    const lines = readFileSync(this.#paths.step(step, file), "utf8").trim().split("\n");
    return lines.map((line) => JSON.parse(line) as T);
  }
}

function makeParent(path: string): void {
  mkdirSync(dirname(path), { recursive: true });
}

function oneIfEqual<T>(values: T[]): T | T[] {
  return values.every((value) => value === values[0]) ? values[0]! : values;
}

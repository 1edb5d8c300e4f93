// The TEST DOUBLE is given the commands that a real OpenPBS was given, and must answer alike.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { test } from "vitest";
import { parseObjects } from "../../../src/schedulers/pbs/client.js";
import { expand, parseRanges } from "../../../src/system/collections.js";
import { records } from "./records.js";

const script = fileURLToPath(new URL("../../clusters/pbs-double.sh", import.meta.url));
const COMPARED = [
  ...["Job_Name", "job_state", "queue", "Resource_List.walltime", "array_index"],
  ...["array_state_count", "array_indices_submitted", "default_queue", "max_array_size"],
];

/** The parts of an answer that flow relies on. */
function essence({ stdout, stderr, status }) {
  const objects = parseObjects(stdout.includes(" = ") ? stdout : "");
  return {
    status,
    complaint: /^q\w+: .*/m.exec(stderr)?.[0],
    ids: stdout.match(/^\d+\[\]\.head$/gm),
    table: [...stdout.matchAll(/^(\d\S+) .* ([A-Z]) workq/gm)].map((row) => row.slice(1)),
    objects: objects.map(({ name, attributes }) => ({
      name,
      ...Object.fromEntries(COMPARED.map((key) => [key, attributes[key]])),
      remaining: expand(parseRanges(attributes.array_indices_remaining ?? "")),
      holds: attributes.array_state_count && attributes.Hold_Types,
      parents: /^afterany.*/.exec(attributes.depend ?? "")?.[0],
      ending: attributes.array_index && [attributes.substate, attributes.Exit_status],
      neverRuns: /^Can Never Run.*/.exec(attributes.comment ?? "")?.[0],
    })),
  };
}

test.concurrent.for([
  ["no-history", "False", 0],
  ["history", "True", 5],
])(
  "the double follows %s.txt",
  async ([file, history, firstNumber], { expect, onTestFinished }) => {
    const folder = mkdtempSync(join(tmpdir(), "flow-pbs-"));
    const settings = { env: { FLOW_CLUSTER_DIR: folder, PBS_DOUBLE_HISTORY: history } };
    await execa(script, ["up"], settings);
    onTestFinished(async () => {
      await execa(script, ["down"], settings);
      rmSync(folder, { recursive: true });
    });
    const env = { PATH: `${folder}/pbs-double/bin:${process.env.PATH}` };
    const run = async (command: string) => {
      const own = command.replace("-u alice", `-u ${userInfo().username}`);
      const { stdout, stderr, exitCode } = await execa("bash", ["-c", own], { env, reject: false });
      return { command, ...essence({ stdout, stderr, status: exitCode }) };
    };
    // Each refused job uses up one of the numbers that earlier jobs had on the real server.
    for (let number = 0; number < firstNumber; number++) await run("qsub -J 1-2 -q nowhere");

    for (const record of records(file)) {
      const expected = { command: record.command, ...essence(record) };
      // A listing may have to wait for a subjob to end. Any other command is run once.
      if (record.command.startsWith("qstat")) {
        await expect.poll(() => run(record.command), { timeout: 30_000 }).toEqual(expected);
      } else {
        expect(await run(record.command)).toEqual(expected);
        if (/^qdel '\d+\[\]/.test(record.command)) await untilGone(record.command.slice(5));
      }
    }

    async function untilGone(id: string) {
      await expect
        .poll(async () => (await run(`qstat ${id}`)).status, { timeout: 30_000 })
        .not.toBe(0);
    }
  },
);

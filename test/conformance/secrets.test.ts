// Made-up secrets, looked for wherever another person might see them, during a run and after it.
import { randomUUID } from "node:crypto";
import { execa } from "execa";
import { expect } from "vitest";
import { conform, type Project, states, until } from "./rig/index.js";
import { facts } from "./rig/schedulers.js";

/** The commands that show all that a scheduler tells of a job. */
const JOB_RECORDS = {
  local: "true",
  slurm: "scontrol show job ID; scontrol write batch_script ID -; sacct --long --jobs=ID",
  sge: "qstat -j ID; qacct -j ID",
  lsf: "bjobs -l ID",
  pbs: "qstat -x -f ID",
  yarn: "true",
};

async function filesWith(text: string, folder: string): Promise<string[]> {
  const { stdout } = await execa("grep", ["-Rlf", "-", folder], { input: text, reject: false });
  return stdout.split("\n").filter(Boolean);
}

async function seenByOthers(p: Project, ids: (string | null)[]): Promise<string> {
  const records = ids.map((id) => JOB_RECORDS[p.scheduler].replaceAll("ID", `'${id}'`));
  const script = ["ps -eww -o args", facts[p.scheduler].list?.[0] ?? "true", ...records].join("; ");
  const { all } = await execa("bash", ["-c", script], { env: p.env, all: true, reject: false });
  return all;
}

conform("secrets reach the tasks that name them, and nobody else", async (p) => {
  const [named, unnamed, value] = [1, 2, 3].map(() => `made-up-${randomUUID()}`);
  Object.assign(p.env, { NAMED_TOKEN: named, OTHER_PASSWORD: unnamed });
  p.write("values.yaml", `api_token: ${value}\n`);
  p.pipeline(`
    vars:
      api_token: { required: the token }
      address: "https://me:\${api_token}@host"
      part: { lines: parts.txt, after: first }
    jobs:
      first:
        fail: "^\${api_token}$"
        run: |
          test "\${#NAMED_TOKEN} \${#all_api_token[0]} \${#address}" = "44 44 60"
          env | grep -c '^OTHER_PASS' >inherited || :
          echo one >parts.txt
          work
      later: { each: part, run: 'test "\${#NAMED_TOKEN}" = 44' }
  `);
  p.hold("first");
  const ids = (await p.submit("--vars", "values.yaml")).submissions.map((one) => one.schedulerId);
  await p.untilStarted("first");
  const inherited = `${named}\n${unnamed}`;
  expect(await filesWith(inherited, p.dir)).toEqual([]);
  const during = await seenByOthers(p, ids);
  expect(during).toContain(`${p.rig}/bin/work`);
  expect(p.read("inherited")).toBe(p.scheduler === "yarn" ? "0\n" : "1\n");
  expect(await filesWith(named, p.rig)).toHaveLength(1);

  p.release("first");
  expect(states(await p.wait())).toEqual({ first: "done", "later[one]": "done" });
  let shown = during + (await seenByOthers(p, ids));
  for (const report of ["report.html", "methods.md", "junit.xml"]) {
    await p.flow("report", "-o", report);
    shown += p.read(report);
  }
  for (const command of [["logs"], ["why", "first"], ["status", "--json"]]) {
    shown += (await p.flow(...command)).stdout;
  }
  expect(shown).toContain("api_token=********");
  expect([named, unnamed, value].filter((secret) => shown.includes(secret))).toEqual([]);
  // The last follow-up job may outlast `flow wait` by a moment.
  await until("no file holds the environment", async () => {
    await p.status();
    return (await filesWith(inherited, p.root)).length === 0;
  });
});

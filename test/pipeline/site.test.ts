import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadSite } from "../../src/pipeline/site.js";
import { folderWith, refusalOf, utf16 } from "./helpers.js";

const siteWith = (content) => loadSite(undefined, folderWith({ "flow.site.yaml": content }), {});

test("every common key is read, from a file saved on Windows too", async () => {
  const text = `scheduler: slurm
resources: { memory: 2G, account: 010 }
gpu-queue: a100
max-queued: 500
max-array: 1000
max-memory: 1T
max-time: 7d
max-calls: 2
record-wait: 1m
follow-up: { resources: { queue: short }, node: /opt/node }
local: { cpus: 3 }
sge:
`;
  expect(await siteWith(utf16(text.replaceAll("\n", "\r\n")))).toEqual({
    file: expect.stringMatching(/flow.site.yaml$/),
    scheduler: "slurm",
    resources: { memoryMb: 2048, account: "010" },
    gpuQueue: "a100",
    maxQueued: 500,
    maxArray: 1000,
    maxMemoryMb: 2 ** 20,
    maxSeconds: 604_800,
    maxCalls: 2,
    recordWaitSeconds: 60,
    followUp: { resources: { queue: "short" }, node: "/opt/node" },
    sections: { local: { cpus: 3 } },
  });
});

test.each(["false", "False", "FALSE"])(
  "%s is false, wherever a boolean is wanted",
  async (word) => {
    const text = `early-start: ${word}\nslurm: { kill-on-invalid-dep: ${word} }\nsge: { pe: ${word} }`;
    expect(await siteWith(text)).toMatchObject({
      earlyStart: false,
      sections: { slurm: { "kill-on-invalid-dep": false }, sge: { pe: word } },
    });
  },
);

test("conda-dir starts at the home folder, or at the folder of the file that has it", async () => {
  const HOME = folderWith({
    "etc/admin.yaml": "conda-dir: envs",
    "a/flow.site.yaml": "extends: ~/etc/admin.yaml",
    "b/flow.site.yaml": "conda-dir: ~/envs",
  });
  const dirOf = async (work) => (await loadSite(undefined, join(HOME, work), { HOME })).condaDir;
  expect([await dirOf("a"), await dirOf("b")]).toEqual([
    join(HOME, "etc/envs"),
    join(HOME, "envs"),
  ]);
});

test("a file of comments gives the defaults", async () => {
  expect(await siteWith("# later\n")).toMatchObject({
    maxCalls: 4,
    recordWaitSeconds: 10,
    sections: {},
  });
});

test("the flag wins over FLOW_SITE, that over the work directory, and that over the home directory", async () => {
  const names = ["flag.yaml", "env.yaml", "work/flow.site.yaml", ".config/flow/site.yaml"];
  const HOME = folderWith(Object.fromEntries(names.map((name) => [name, `gpu-queue: ${name}`])));
  const [work, FLOW_SITE] = [join(HOME, "work"), join(HOME, "env.yaml")];
  const sites = await Promise.all([
    loadSite(join(HOME, "flag.yaml"), work, { HOME, FLOW_SITE }),
    loadSite(undefined, work, { HOME, FLOW_SITE }),
    loadSite(undefined, work, { HOME }),
    loadSite(undefined, HOME, { HOME }),
  ]);
  expect(sites.map(({ gpuQueue }) => gpuQueue)).toEqual(names);
});

test("a file that is named must exist", async () => {
  expect(await refusalOf(loadSite(undefined, ".", { FLOW_SITE: "gone.yaml" }))).toEqual([
    "cannot read gone.yaml: there is no such file",
  ]);
});

test("every mistake is reported with its place", async () => {
  const problems = await refusalOf(
    siteWith("scheduler: slrum\nmax_queued: 5\nmax-calls: 0\nmax-time: 48\nlocal: { cpu: 1 }\n"),
  );
  expect(problems.map((problem) => problem.replace(/^.*yaml:/, ""))).toEqual([
    '1:12 scheduler must be local, slurm, sge, lsf, pbs or yarn, not "slrum"; did you mean "slurm"?',
    '2:1 unknown key "max_queued" in the file; did you mean "max-queued"?',
    '3:12 max-calls must be a whole number above 0, not "0"',
    '4:11 max-time "48" needs a unit, such as 48s, 48m or 48h',
    '5:10 unknown key "cpu" in local; did you mean "cpus"?',
  ]);
});

describe("extends", () => {
  const admin = `scheduler: slurm
resources: { memory: 2G, account: everyone }
max-queued: 500
max-calls: 2
follow-up: { resources: { queue: short }, node: /opt/node }
slurm: { memory: per-cpu, args: [--qos=normal] }
`;
  const load = (files) => {
    const folder = folderWith(files);
    return loadSite(undefined, folder, { HOME: join(folder, "home") });
  };

  test("adds to the other file key by key, and keeps its raw arguments", async () => {
    const site = await load({
      "home/etc/admin.yaml": admin,
      "home/etc/lab.yaml": "extends: admin.yaml\nmax-queued: 100\n",
      "flow.site.yaml": `extends: ~/etc/lab.yaml
resources: { account: lab42 }
follow-up: { resources: { time: 5m } }
slurm: { args: [--mail-type=FAIL] }
`,
    });
    expect(site).toEqual({
      file: expect.stringMatching(/flow.site.yaml$/),
      scheduler: "slurm",
      resources: { memoryMb: 2048, account: "lab42" },
      maxQueued: 100,
      maxCalls: 2,
      recordWaitSeconds: 10,
      followUp: { resources: { queue: "short", seconds: 300 }, node: "/opt/node" },
      sections: { slurm: { memory: "per-cpu", args: ["--qos=normal", "--mail-type=FAIL"] } },
    });
  });

  test.each([
    [{}, /flow.site.yaml:1:10 cannot read \S+base.yaml: there is no such file$/],
    [{ "base.yaml": "\nmax-queued: many\n" }, /base.yaml:2:13 /],
    [{ "base.yaml": "extends: flow.site.yaml\n" }, /base.yaml:1:10 site files extend each other/],
  ])("a mistake is reported in the file that has it: %j", async (files, message) => {
    await expect(load({ "flow.site.yaml": "extends: base.yaml\n", ...files })).rejects.toThrow(
      message,
    );
  });
});

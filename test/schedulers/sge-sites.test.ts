// Other Grid Engines than the test cell's. Their records are written as their sources and users
// give them.
import { describe, expect, test } from "vitest";
import type { Resources } from "../../src/pipeline/model.js";
import { cellName } from "../../src/schedulers/sge/client.js";
import { folderWith } from "../pipeline/helpers.js";
import { ended, recorded } from "./replay.js";
import { open } from "./sge-rig.js";

describe("why an element ended", () => {
  const record = (fields: Record<string, string>) =>
    `${"=".repeat(62)}\n${Object.entries({
      jobname: "a.r1-1-1",
      taskid: "1",
      exit_status: "137",
      ru_wallclock: "5",
      maxvmem: "10M",
      ...fields,
    })
      .map(([key, value]) => `${key.padEnd(12)} ${value}\n`)
      .join("")}`;
  const signalled = "100 : assumedly after job";

  async function cause(qacct: string, memory = "h_vmem") {
    const { dialect } = await open({ qacct }, { sections: { sge: { memory } } });
    const resources = { memoryMb: 100, seconds: 60 };
    // The wrapper writes this after the warning that comes before any kill.
    const output = () => "flow: Grid Engine ended this job at 2026-12-25T11:22:40+0000\n";
    return (await dialect.accounting([ended("7", "r1-1-1", { resources, output })]))[0]!.cause;
  }

  test.each([
    ["memory", { failed: "52  : cgroups enforced memory limit" }],
    ["timeout", { failed: "44  : execd enforced h_rt limit" }],
    ["memory", { failed: signalled, maxvmem: "101M" }],
    ["timeout", { failed: signalled, ru_wallclock: "61" }],
    ["memory", { failed: signalled, maxvmem: "101M", deleted_by: "execd@n1" }],
    ["timeout", { failed: signalled, ru_wallclock: "60", deleted_by: "execd@n1" }],
    ["timeout", { failed: signalled, deleted_by: "qmaster@head" }],
    ["lost", { failed: "25  : rescheduling", deleted_by: "admin@head" }],
    ["cancelled", { failed: signalled, maxvmem: "101M", deleted_by: "ann@login" }],
    ["cancelled", { failed: signalled }],
  ])("is %s for %j", async (expected, fields) => {
    expect(await cause(record(fields))).toBe(expected);
  });

  test("is not address space where memory is no limit on it", async () => {
    expect(await cause(record({ failed: signalled, maxvmem: "2G" }), "mem_free")).toBe("cancelled");
  });

  test("is a rescheduling even after the element has started again and ended", async () => {
    expect(await cause(record({ failed: "25  : rescheduling" }) + record({ failed: "0" }))).toBe(
      "lost",
    );
  });
});

test("shares of a GPU from a resource map multiply to no less than the count", async () => {
  const table = recorded("sge/sc.txt").replace(/^(gpu +gpu +)INT/m, "$1RSMAP");
  const { asked } = await open({ "qconf -sc$": table });
  for (let cpus = 1; cpus <= 128; cpus++) {
    for (const count of [1, 2, 3, 7]) {
      const share = Number(/gpu=(\S+)/.exec(asked({ resources: { cpus, gpus: { count } } }))![1]);
      expect(Math.trunc(share * cpus)).toBe(count);
    }
  }
});

test("a follow-up job takes a job's project, queue and kind of host, but not its size", async () => {
  const { dialect } = await open();
  const raw = "-P lab -pe smp 8 -l short,scratch=100G,arch=lx-amd64,excl -p -5 -soft -q fast.q";
  const resources: Resources = { queue: "all.q", cpus: 8 };
  expect(dialect.helperRequest!([{ resources, raw: raw.split(" ") }])).toEqual({
    resources: { queue: "all.q" },
    raw: ["-P", "lab", "-l", "short", "-l", "arch=lx-amd64"],
  });
});

test("a cell keeps its name when a shadow master takes over", async () => {
  const name = (master: string, more = {}) =>
    cellName({
      SGE_ROOT: folderWith({
        "default/common/cluster_name": "p6444\n",
        "default/common/act_qmaster": `${master}\n`,
        ...more,
      }),
    });
  expect(await name("head1.example.org")).toBe("p6444@head1");
  expect(await name("other")).toBe("p6444@other");
  const shadows = { "default/common/shadow_masters": "# primary first\nhead1\nhead2\n" };
  expect(await name("head2", shadows)).toBe("p6444@head1");
});

test("a raw -q, the job's or the site's, brings that queue's limits", async () => {
  expect((await open()).limits.ceiling({}, ["-q", "short.q"]).seconds).toBe(3600);
  const { limits } = await open({}, { sections: { sge: { args: ["-q", "short.q"] } } });
  expect([limits.ceiling({}).seconds, limits.ceiling({ queue: "all.q" }).seconds]).toEqual([
    3600, 172_800,
  ]);
});

test("the queue says where and since when an element runs, and why one waits", async () => {
  const { entries } = await (await open()).dialect.query([]);
  const startedAt = new Date(2026, 11, 25, 12, 56, 10).getTime() / 1000;
  expect(entries[0]).toMatchObject({ node: "localhost", startedAt });
  expect(entries.find(({ state }) => state === "pending")!.waiting).toEqual({
    code: "qw",
    meaning: "it waits for free slots",
  });
});

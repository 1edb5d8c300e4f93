// workflows/rnaseq.yaml over the life of a project, with the real STAR, fastp and micromamba.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { on, queued, repository } from "./rig/index.js";
import { lacks } from "./rig/machine.js";

on(
  "slurm",
  "rnaseq.yaml finds the planted genes, and then runs only what each change calls for",
  { unless: lacks("STAR", "fastp", "micromamba") },
  async (p) => {
    cpSync(join(repository, "workflows/rnaseq"), p.path("v1/rnaseq"), { recursive: true });
    cpSync(join(repository, "workflows/rnaseq.yaml"), p.path("v1/rnaseq.yaml"));
    p.site({ "conda-dir": join(p.rig, "conda") });
    const simulate = (...words) => execa("v1/rnaseq/simulate.py", words, { cwd: p.dir });
    async function run(release, ...flags) {
      const target = [`${release}/rnaseq.yaml`, "--workdir", "."];
      const ran = queued(await p.submit(...target, ...flags));
      expect((await p.wait(...target)).state).toBe("done");
      expect(p.read("results/different.tsv").replace(/\t[-\d.]+$/gm, "")).toBe(
        p.read("planted.tsv"),
      );
      return ran;
    }

    await simulate();
    expect(await run("v1")).toHaveLength(16);
    expect(await run("v1")).toEqual([]);

    // The trimmed reads of the sample's first lane were temporary, and are made again.
    await simulate("T2", "L002");
    const lanes = ["trim[T2,L001]", "trim[T2,L002]"];
    expect(await run("v1")).toEqual(["align[T2]", "compare", "matrix", ...lanes]);

    p.edit("v1/rnaseq/normalize.py", "0.5", "1");
    expect(await run("v1")).toEqual(["compare"]);

    p.edit("v1/rnaseq/env.yaml", "  - numpy", "  - numpy\n  - tree");
    expect(await run("v1")).toEqual(["compare"]);
    const methods = await p.flow("report", "--format", "methods");
    expect(methods.stdout).toMatch(/numpy\W+\d.*tree\W+\d/s);

    cpSync(p.path("v1"), p.path("v2"), { recursive: true });
    p.edit("v2/rnaseq.yaml", 'gene.startswith("N_")', 'gene[:2] == "N_"');
    expect(await run("v2", "--adopt")).toEqual(["compare", "matrix"]);
  },
);

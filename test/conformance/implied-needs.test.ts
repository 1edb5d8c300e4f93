// A pipeline whose order comes from its files alone.
import { expect } from "vitest";
import { generic } from "./rig/index.js";

generic("files imply needs between jobs, and between the rows of one job", {}, async (p) => {
  for (const sample of ["b", "a", "c"]) p.write(`reads/${sample}.fq`, sample);
  p.write("design.csv", "sample,after\na,c\nb,none\nc,b\n");
  p.write("sum/none", "");
  p.pipeline(`
    vars:
      fq: { glob: "reads/{sample}.fq" }
      design: { sheet: design.csv, join: sample }
    jobs:
      table:
        inputs: { sums: "sum/?" }
        outputs: [table.txt]
        run: work; for i in "\${!sums[@]}"; do echo "\${sums_sample[i]}=$(< "\${sums[i]}")"; done > table.txt
      sum:
        each: sample
        outputs: { out: "sum/\${sample}" }
        run: work; cat "sum/$after" "$fq" > "$out"
  `);
  await p.submit("--wait");
  expect(p.read("table.txt")).toBe("a=bca\nb=b\nc=bc\n");

  p.write("reads/c.fq", "C");
  const { tasks } = await p.submit("--wait");
  expect(tasks.map(({ id }) => id)).toEqual(["sum[c]", "sum[a]", "table"]);
  expect(p.read("table.txt")).toBe("a=bCa\nb=b\nc=bC\n");
});

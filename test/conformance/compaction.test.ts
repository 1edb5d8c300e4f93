// The history is compacted while tasks of its steps are queued and running.
import { expect } from "vitest";
import { compactedHistory } from "../../src/engine/compaction.js";
import { withLock } from "../../src/engine/lock.js";
import { COMPACTION } from "../../src/store/compact.js";
import { RunPaths } from "../../src/store/paths.js";
import { generic, queued, states } from "./rig/index.js";
import { drained } from "./rig/machine.js";

generic(
  "a compaction in mid-run disturbs no running task, queued task or follow-up job",
  async (p) => {
    p.pipeline(`
      vars:
        part: { lines: parts.txt, after: split }
      jobs:
        first: { run: work }
        slow: { needs: first, run: work }
        split: { needs: slow, run: "work; echo x > parts.txt" }
        each: { each: part, run: work }
        extra: { needs: first, run: work }
    `);
    await p.run("--until", "first");
    p.hold("slow");
    await p.submit("--until", "each");
    await p.untilStarted("slow");
    expect(queued(await p.submit())).toEqual(["extra"]);
    await p.untilState("extra", "done");

    const before = await p.status();
    const paths = new RunPaths(before.workdir, before.pipeline);
    COMPACTION.afterSteps = 1;
    const history = await withLock(paths, {}, () => compactedHistory(paths, {}));
    expect(history.steps.map(({ isCompacted }) => isCompacted)).toEqual([true, false, false]);
    expect(await p.status()).toEqual(before);
    expect(states(before)).toMatchObject({ first: "done", slow: "running", split: "queued" });

    p.release();
    await p.untilStarted("each[x]");
    expect((await p.wait()).counts).toEqual({ done: 5 });
    await drained(p);
    expect(p.trace.started).toEqual(["each[x]", "extra", "first", "slow", "split"]);
  },
);

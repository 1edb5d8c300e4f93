// `notify` with no flow left on the login node.
import { expect } from "vitest";
import { conform, until } from "./rig/index.js";
import { drained } from "./rig/machine.js";

conform("notify runs once, after a fan-out and a submit during the run", async (p) => {
  p.pipeline(`
    vars:
      extra: [a]
      part: { lines: parts, after: split }
    notify:
      run: head -n 1 "$FLOW_SUMMARY" | cut -d ' ' -f 2- >> told
    jobs:
      split: { run: work; seq 2 > parts }
      use: { each: part, run: 'work; [[ $part == 1 ]]' }
      last: { needs: use, run: work }
      other: { each: extra, run: work }
  `);
  p.hold("split");
  await p.submit();
  await p.submit("--set", "extra=a,b");
  p.release("split");
  await until("the notification", () => p.has("told"));
  await drained(p);
  expect((await p.wait()).notes).toEqual([]);
  expect(p.read("told")).toBe("failed (4 done, 1 failed, 1 blocked)\n");
});

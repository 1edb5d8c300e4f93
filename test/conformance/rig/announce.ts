// Runs once, before the conformance suite.
import { existsSync } from "node:fs";
import { flowScript } from "./project.js";
import { chosen, everyScheduler, facts, silence } from "./schedulers.js";

export async function setup() {
  if (!existsSync(flowScript))
    throw new Error(`${flowScript} is missing: run "npm run bundle" first`);
  for (const name of chosen) {
    const problem = await silence(name);
    if (problem)
      throw new Error(
        `${name} was asked for but does not answer. First: ${facts[name].start}\n${problem}`,
      );
  }
  if (!process.env.FLOW_TEST_INSTALL)
    console.log("Left out: the install tests. Run them with FLOW_TEST_INSTALL=1.");
  const absent = everyScheduler.filter((name) => name !== "local" && !chosen.includes(name));
  if (absent.length === 0) return;
  console.log(
    `Conformance runs on ${chosen.join(", ")}. Left out, with how to start each (as root):`,
  );
  for (const name of absent) console.log(`  ${name.padEnd(6)} ${facts[name].start}`);
  console.log(`Then: FLOW_TEST_SCHEDULERS=${everyScheduler} npm test\n`);
}

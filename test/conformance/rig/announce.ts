// Runs once, before the conformance suite.
import { chmodSync, cpSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { repository } from "./project.js";
import { isNfs, nfsFolder } from "./real-nfs.js";
import { chosen, everyCluster, howToStart, probeFailure } from "./schedulers.js";

export async function setup() {
  if (!existsSync(join(repository, "dist/flow.js")))
    throw new Error(`dist/flow.js is missing: run "npm run bundle" first`);
  for (const name of chosen) {
    const problem = await probeFailure(name);
    if (problem)
      throw new Error(
        `${name} was asked for but does not answer. First: ${howToStart(name)}\n${problem}`,
      );
  }
  listWhatIsLeftOut();
  const copy = copyForEveryone();
  process.env.FLOW_TEST_COPY = copy;
  return () => rmSync(copy, { recursive: true });
}

/** Cases run flow as ordinary users, who may be unable to read the repository. */
function copyForEveryone(): string {
  // The guests of the real NFS have a /tmp of their own.
  const copy = mkdtempSync(join(chosen.some(isNfs) ? nfsFolder : tmpdir(), "flow-copy-"));
  chmodSync(copy, 0o755);
  for (const name of ["dist", "package.json", "test/conformance/rig/die-at.mjs"])
    cpSync(join(repository, name), join(copy, name), { recursive: true });
  return copy;
}

function listWhatIsLeftOut(): void {
  if (!process.env.FLOW_TEST_INSTALL)
    console.log("Left out: the install tests. Run them with FLOW_TEST_INSTALL=1.");
  const absent = everyCluster.filter((name) => name !== "local" && !chosen.includes(name));
  if (absent.length === 0) return;
  console.log(
    `Conformance runs on ${chosen.join(", ")}. Left out, with how to start each (as root):`,
  );
  for (const name of absent) console.log(`  ${name.padEnd(11)} ${howToStart(name)}`);
  console.log(`Then: FLOW_TEST_SCHEDULERS=${everyCluster} npm test\n`);
}

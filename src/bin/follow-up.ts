// The program of a follow-up job: follow-up.js WORKDIR NAME TOKEN. What it prints is its log.
import { runFollowUpJob } from "../api/follow-up.js";
import { RunPaths } from "../store/paths.js";

const [workdir, name, token] = process.argv.slice(2) as [string, string, string];
process.exitCode = await runFollowUpJob(new RunPaths(workdir, name), token, { log: console.log });

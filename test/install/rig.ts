// What the install tests share: a copy of the working tree, and an environment like a user's.
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { chosen } from "../conformance/rig/schedulers.js";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const scheduler = chosen.includes("slurm") ? "slurm" : "local";

// `npm test` passes down its own settings and the checkout's node_modules/.bin, which would hide
// what an install lacks.
export const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD|NODE_ENV)/.test(name)),
  ),
  PATH: process.env.PATH.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};

export function run(cwd, command, ...args) {
  return execa(command, args, { cwd, env, extendEnv: false, stdin: "ignore" });
}

/** Copies the files that git tracks or would track, with their uncommitted changes. */
export async function copyWorkingTree(destination) {
  const list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  const { stdout } = await run(root, "git", ...list);
  for (const file of stdout.split("\0")) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(destination, file));
  }
}

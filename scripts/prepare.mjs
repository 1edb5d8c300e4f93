// Takes a clone with nothing but Node to a built dist/. It is npm's `prepare`, and the first thing that `npm start`,
// `npm test` and `npm run bench` do. It imports only what Node has, since node_modules may not exist yet.
import { spawnSync } from "node:child_process";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = realpathSync(fileURLToPath(new URL("..", import.meta.url)));
const readJson = (path) => JSON.parse(readFileSync(join(root, path), "utf8"));
const gitInstallMark = join(root, "node_modules", ".flow-git-install");

// Installing from git runs this twice in a temporary clone: under an inner `npm install`, and again before packing.
if (process.env._PACOTE_NO_PREPARE_ && process.env.npm_lifecycle_event === "prepare") {
  mkdirSync(join(root, "node_modules"), { recursive: true });
  writeFileSync(gitInstallMark, "");
} else {
  const fromGit = existsSync(gitInstallMark);
  if (!installed()) install();
  await import("./bundle.mjs");
  await import("./declarations.mjs");
  if (fromGit) unlinkClone();
}

function installed() {
  const { packages } = readJson("package-lock.json");
  return Object.keys(packages[""].devDependencies).every((name) => {
    const manifest = `node_modules/${name}/package.json`;
    return (
      existsSync(join(root, manifest)) &&
      readJson(manifest).version === packages[`node_modules/${name}`].version
    );
  });
}

/** The flags undo what an enclosing `npm install -g`, `--omit=dev` or `npm pack --dry-run` passes down. */
function install() {
  const flags = [
    "--global=false",
    "--location=project",
    `--prefix=${root}`,
    "--include=dev",
    "--dry-run=false",
  ];
  const { status } = spawnSync(
    "npm",
    ["ci", ...flags, "--ignore-scripts", "--no-audit", "--no-fund"],
    {
      cwd: root,
      stdio: ["ignore", 2, 2],
    },
  );
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * The inner install inherits `-g`, and so links the global package to the temporary clone. npm would unpack through
 * that link, delete the clone and report success. An empty folder in the link's place gets the files.
 */
function unlinkClone() {
  const prefix = process.env.npm_config_global_prefix;
  const target = prefix && join(prefix, "lib", "node_modules", readJson("package.json").name);
  if (
    !target ||
    !existsSync(target) ||
    !lstatSync(target).isSymbolicLink() ||
    realpathSync(target) !== root
  )
    return;
  unlinkSync(target);
  mkdirSync(target);
}

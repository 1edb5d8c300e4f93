// Installs the build's packages if they are missing, and builds dist/. This is npm's `prepare`, and
// the first thing that the other npm scripts run. Its static imports are all built into Node,
// because node_modules may not exist yet.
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

// An install from git runs this script twice in a temporary clone: under an inner `npm install`,
// and again before packing. The first run only leaves a mark for the second.
if (process.env._PACOTE_NO_PREPARE_ && process.env.npm_lifecycle_event === "prepare") {
  mkdirSync(join(root, "node_modules"), { recursive: true });
  writeFileSync(gitInstallMark, "");
} else {
  const fromGit = existsSync(gitInstallMark);
  if (!hasBuildPackages()) install();
  await import("./bundle.mjs");
  writeDeclarations();
  if (fromGit) unlinkClone();
}

function hasBuildPackages() {
  const { packages } = readJson("package-lock.json");
  return Object.keys(packages[""].devDependencies).every((name) => {
    const manifest = `node_modules/${name}/package.json`;
    return (
      existsSync(join(root, manifest)) &&
      readJson(manifest).version === packages[`node_modules/${name}`].version
    );
  });
}

/** The flags undo settings that an enclosing npm passes down, such as `-g` and `--dry-run`. */
function install() {
  const flags = [
    "--global=false",
    "--location=project",
    `--prefix=${root}`,
    "--include=dev",
    "--dry-run=false",
  ];
  run("npm", "ci", ...flags, "--ignore-scripts", "--no-audit", "--no-fund");
}

function writeDeclarations() {
  const tsc = join(root, "node_modules/.bin/tsc");
  run(tsc, "--project", "scripts/tsconfig.declarations.json");
  // This fails if a public type needs a file that is missing from that project's list.
  run(tsc, "--ignoreConfig", "--noEmit", "--skipDefaultLibCheck", "dist/types/index.d.ts");
}

/** The program's output goes to stderr, because `npm pack` prints the tarball's name on stdout. */
function run(program, ...args) {
  const { status } = spawnSync(program, args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * The inner install inherits `-g`, and so links the global package to the temporary clone. npm
 * would unpack through that link, delete the clone and report success. With an empty folder in
 * place of the link, npm unpacks into that folder.
 */
function unlinkClone() {
  const prefix = process.env.npm_config_global_prefix;
  const target = prefix && join(prefix, "lib", "node_modules", readJson("package.json").name);
  if (!target || !existsSync(target)) return;
  if (!lstatSync(target).isSymbolicLink() || realpathSync(target) !== root) return;
  unlinkSync(target);
  mkdirSync(target);
}

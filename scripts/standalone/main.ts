// `npm run standalone` writes flow-VERSION-linux-ARCH.tar.gz, which holds flow and a Node to run
// it, for this machine's architecture. docs/install.md describes the archive's layout.
import { cpSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { machine, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { name, version } from "../../package.json";
import { which } from "../../src/system/process.js";
import launcher from "./flow.sh?raw";
import { manualPage } from "./manual-page.js";
import modulefile from "./modulefile.tcl?raw";
import { copyRuntime } from "./runtime.js";
import { runtimeLicenses } from "./runtime-licenses.js";

const BUILD_TOOLS: Record<string, string> = {
  micromamba: "it downloads Node from conda-forge",
  readelf: "it is part of binutils, and checks what Node needs",
  tar: "it writes the archive",
  gzip: "it compresses the archive",
};

/** Each file or folder of the project is copied to this place in the archive. */
const COPIES: [from: string, to: string][] = [
  ["dist", "lib/flow/dist"],
  // `flow init` points editors at the schemas beside dist.
  ["schemas", "lib/flow/schemas"],
  ["docs", "share/doc/flow/docs"],
  ["CHANGELOG.md", "share/doc/flow/CHANGELOG.md"],
  ["workflows", "share/doc/flow/workflows"],
  ["README.md", "share/doc/flow/README.md"],
  ["CONTRIBUTING.md", "share/doc/flow/CONTRIBUTING.md"],
  ["LICENSE", "share/doc/flow/LICENSE"],
  ["LICENSE", "share/licenses/flow.txt"],
  ["dist/LICENSES.txt", "share/licenses/javascript-packages.txt"],
  ["src/cli/commands/completion.bash", "share/bash-completion/completions/flow"],
  ["src/cli/commands/completion.zsh", "share/zsh/site-functions/_flow"],
];
/** Running an example in the clone leaves these folders behind. */
const EXAMPLE_OUTPUT = /^workflows\/results$|\/\.flow$/;

const archiveName = `flow-${version}-linux-${machine()}`;
const scratch = mkdtempSync(join(tmpdir(), "flow-standalone-"));
try {
  checkBuildMachine();
  await assemble(join(scratch, archiveName));
  console.log(await pack());
} catch (error) {
  console.error(`cannot build the archive: ${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true, force: true });
}

function checkBuildMachine(): void {
  if (process.platform !== "linux") throw new Error("it must be built on Linux");
  for (const [program, purpose] of Object.entries(BUILD_TOOLS)) {
    if (!which(program)) throw new Error(`${program} is not on the PATH; ${purpose}`);
  }
}

async function assemble(top: string): Promise<void> {
  const write = (path: string, text: string, mode = 0o644): void => {
    mkdirSync(dirname(join(top, path)), { recursive: true });
    writeFileSync(join(top, path), text, { mode });
  };
  for (const [from, to] of COPIES) {
    cpSync(from, join(top, to), { recursive: true, filter: (path) => !EXAMPLE_OUTPUT.test(path) });
  }
  write("bin/flow", launcher, 0o755);
  write("lib/flow/package.json", `${JSON.stringify({ name, version, type: "module" })}\n`);
  write(`share/modulefiles/flow/${version}`, modulefile);
  write("share/man/man1/flow.1", manualPage(version, new Date().toISOString().slice(0, 10)));
  const packages = await copyRuntime(join(top, "libexec/node"), scratch);
  write("share/licenses/node-runtime.txt", runtimeLicenses(packages));

  const { stdout } = await execa(join(top, "bin/flow"), ["--version"]);
  if (stdout !== version) throw new Error(`bin/flow --version printed "${stdout}"`);
}

/** Writes the archive in the current folder, and returns its name. */
async function pack(): Promise<string> {
  const archive = `${archiveName}.tar.gz`;
  const draft = `${archive}.part`;
  // Every user may read the files and run the programs, whatever the builder's account and umask.
  const permissions = ["--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"];
  try {
    await execa("tar", ["-czf", draft, ...permissions, "-C", scratch, archiveName]);
    renameSync(draft, archive);
  } finally {
    rmSync(draft, { force: true });
  }
  return archive;
}

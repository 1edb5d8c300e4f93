// Copies Node and the libraries that it needs out of conda-forge's packages. conda-forge builds
// Node 20 for glibc 2.17, as on CentOS 7, whereas the builds of nodejs.org need 2.28.
import { copyFileSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { type Requirements, requirementsOf } from "./elf.js";

const NODE = "nodejs=20";
export const OLDEST_GLIBC: string = "2.17";

/** These libraries are parts of glibc, so they must come from the machine that runs flow. */
const GLIBC_LIBRARY = /^(ld-linux-.*|lib(c|m|dl|rt|pthread|util|resolv))\.so\.\d+$/;

/** The part of a record in conda-meta/ that is used here. */
export interface CondaPackage {
  name: string;
  version: string;
  build: string;
  /** An SPDX expression. */
  license: string;
  /** The paths of its files, relative to the environment. */
  files: string[];
  /** The folder in micromamba's cache where the package is unpacked. */
  extracted_package_dir: string;
}

/**
 * Writes bin/node and lib/ in `destination`, and returns the packages that they came from. Throws
 * if a binary would not run on the oldest supported system, or not from every folder.
 */
export async function copyRuntime(destination: string, scratch: string): Promise<CondaPackage[]> {
  const packages = await downloadNode(join(scratch, "conda"));
  const used = new Set<CondaPackage>();
  // A Set's loop also visits the libraries that are added on the way.
  const files = new Set(["bin/node"]);
  for (const file of files) {
    const owner = packages.find((candidate) => candidate.files.includes(file));
    if (!owner) throw new Error(`Node needs ${file}, which is in none of its packages`);
    used.add(owner);
    // The cache has the file as it was published. Installing writes the environment's path into
    // OpenSSL, which would then look for its settings in the builder's temporary folder.
    const copy = join(destination, file);
    mkdirSync(dirname(copy), { recursive: true });
    copyFileSync(join(owner.extracted_package_dir, file), copy);

    const requirements = await requirementsOf(copy);
    checkPortable(file, requirements);
    for (const library of bundledLibraries(requirements)) files.add(`lib/${library}`);
  }
  return [...used];
}

async function downloadNode(prefix: string): Promise<CondaPackage[]> {
  const channel = ["--override-channels", "--channel", "conda-forge"];
  await execa("micromamba", ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, NODE], {
    // The solver would otherwise pick builds for this machine's own, newer glibc.
    env: { CONDA_OVERRIDE_GLIBC: OLDEST_GLIBC },
    stdin: "ignore",
  });
  const records = join(prefix, "conda-meta");
  return readdirSync(records)
    .filter((name) => name.endsWith(".json"))
    .map((name) => JSON.parse(readFileSync(join(records, name), "utf8")) as CondaPackage);
}

function bundledLibraries({ libraries }: Requirements): string[] {
  return libraries.filter((library) => !GLIBC_LIBRARY.test(library));
}

export function checkPortable(file: string, requirements: Requirements): void {
  // A name such as GLIBC_ABI_DT_RELR or GLIBC_PRIVATE sorts after every number, so it is refused.
  const tooNew = requirements.glibcVersions.find(
    (version) => version.localeCompare(OLDEST_GLIBC, "en", { numeric: true }) > 0,
  );
  if (tooNew) throw new Error(`${file} needs glibc ${tooNew}, which is newer than ${OLDEST_GLIBC}`);

  // A RUNPATH would not do. It comes after LD_LIBRARY_PATH, where a user's compiler module may
  // have put an older libstdc++.
  const { rpath } = requirements;
  const isRelative = rpath.length > 0 && rpath.every((folder) => folder.startsWith("$ORIGIN"));
  if (bundledLibraries(requirements).length > 0 && !isRelative) {
    throw new Error(`${file} does not find its libraries by a relative RPATH`);
  }
}

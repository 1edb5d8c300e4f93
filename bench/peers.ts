import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";

export interface Peer {
  program: string;
  /** With its version. */
  title: string;
}

/** A peer's program: the one that the user named, else the newest from PyPI, in a virtual environment in `folder`. */
export async function findPeer(
  name: "gwf" | "Snakemake",
  folder: string,
  given: string | undefined,
): Promise<Peer> {
  const program = given ?? join(folder, "bin", name.toLowerCase());
  if (!given && !existsSync(program)) {
    if (!existsSync(join(folder, "bin/pip"))) await execa("python3", ["-m", "venv", folder]);
    // gwf 1 imports pkg_resources, which setuptools has since dropped.
    await execa(join(folder, "bin/pip"), [
      "install",
      "--quiet",
      name.toLowerCase(),
      "setuptools<81",
    ]);
  }
  const { stdout } = await execa(program, ["--version"]);
  return { program, title: `${name} ${/\d\S*/.exec(stdout)?.[0]}` };
}

// Reads what a Linux program or library needs from the system, with binutils' readelf.
import { execa } from "execa";

export interface Requirements {
  /** The file names of the shared libraries that it links to. */
  libraries: string[];
  /** The glibc versions whose symbols it uses, such as `2.17`. */
  glibcVersions: string[];
  /** The folders of its RPATH, which the loader searches before LD_LIBRARY_PATH. */
  rpath: string[];
}

export async function requirementsOf(binary: string): Promise<Requirements> {
  const readelf = async (option: string): Promise<string> =>
    (await execa("readelf", ["--wide", option, binary], { env: { LC_ALL: "C" } })).stdout;
  const [dynamic, versions] = await Promise.all([readelf("--dynamic"), readelf("--version-info")]);
  const needed = versions.split("Version needs section")[1] ?? "";
  return {
    libraries: captures(dynamic, /\(NEEDED\).*\[(.*)\]/g),
    glibcVersions: captures(needed, /Name: GLIBC_(\S+)/g),
    rpath: captures(dynamic, /\(RPATH\).*\[(.*)\]/g).flatMap((folders) => folders.split(":")),
  };
}

function captures(text: string, pattern: RegExp): string[] {
  return [...text.matchAll(pattern)].map((match) => match[1]!);
}

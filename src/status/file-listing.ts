// Expands input patterns.
import type { Disk } from "../files/disk.js";
import { matcher, PatternLister } from "../tasks/patterns.js";
import type { TaskGraph } from "../tasks/task-graph.js";

export class FileListing extends PatternLister {
  static async for(_: TaskGraph, files: Disk): Promise<FileListing> {
    return new FileListing(files.workdir);
  }

  matches(pattern: string, path: string): boolean {
    return matcher(pattern, { inside: true })(path);
  }
}

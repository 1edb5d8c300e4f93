// Writes the file that tells pack.sh how to run the elements of one submission.
import type { Resources } from "../pipeline/model.js";
import { addTo } from "../system/collections.js";

/** A task of a group. Tasks that wait for the same tasks should share one list of them. */
export interface GroupTask<Task> {
  parents: Task[][];
}

/** The first line. `each` is the share of one worker. */
export function packSettings(parallel: number, each: Resources): string {
  const { cpus = 1, memoryMb = 0, gpus } = each;
  const kilobytes = Math.ceil(memoryMb * 1024);
  const share = `run_share_cpus=${cpus} run_share_kb=${kilobytes} run_share_gpus=${gpus?.count ?? 0}`;
  return `run_parallel=${parallel} ${share}`;
}

/**
 * The line of one element of a group, whose tasks come parents first. A task waits for lists of
 * parents, which are named `p1`, `p2` and so on, so that 1,000 tasks that need 1,000 others make
 * 2,000 entries. pack.sh takes tasks from the end of a list, so lists are written backwards.
 */
export function groupOrder<Task extends GroupTask<Task>>(
  tasks: Task[],
  slotOf: (task: Task) => number,
): string {
  const nextOf = new Map<string, string[]>();
  const waits = new Map<string, number>();
  const listNames = new Map<Task[], string>();

  function waitFor(before: string[], name: string): void {
    for (const earlier of before) addTo(nextOf, earlier, name);
    if (before.length > 1) waits.set(name, before.length);
  }

  const nameOfTask = (task: Task): string => String(slotOf(task));

  function nameOfList(list: Task[]): string {
    if (list.length === 1) return nameOfTask(list[0]!);
    if (!listNames.has(list)) {
      listNames.set(list, `p${listNames.size + 1}`);
      waitFor(list.map(nameOfTask), listNames.get(list)!);
    }
    return listNames.get(list)!;
  }

  for (const task of tasks) waitFor(task.parents.map(nameOfList), nameOfTask(task));
  const ready = tasks.filter(({ parents }) => parents.length === 0).map(nameOfTask);
  const waiting = [...nextOf].map(([name, next]) => `[${name}]='${next.reverse().join(" ")}'`);
  return [
    `__flow_ready=(${ready.reverse().join(" ")})`,
    `__flow_next=(${waiting.join(" ")})`,
    `__flow_waits=(${[...waits].map(([name, count]) => `[${name}]=${count}`).join(" ")})`,
  ].join(" ");
}

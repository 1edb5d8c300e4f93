// The digest of the attempts that a task waits for. It is stored with each attempt, and a task is
// outdated when the digest of its dependencies' latest attempts differs from the stored one.
// The digest is a sum, so order does not matter, and a shared dependency is summed only once.
import { type JobTasks, memoizeShared } from "../tasks/task-graph.js";

const MODULUS = 2 ** 48;

/** `keyOf` gives the key of a task's attempt, by task number. */
export function dependencyDigester(
  keyOf: (number: number) => number,
): (job: JobTasks, task: number) => number {
  const digestOfDependency = memoizeShared(({ job, tasks }) => {
    let sum = 0;
    for (const task of tasks) sum = addDigests(sum, digestOf(keyOf(job.offset + task)));
    return sum;
  });
  return (job, task) => {
    // Status asks for every task, and this commonest dependency needs no list to be built.
    if (job.oneToOneParent) return digestOf(keyOf(job.oneToOneParent.offset + task));
    let sum = 0;
    for (const dependency of job.dependencies(task)) {
      sum = addDigests(sum, digestOfDependency(dependency));
    }
    return sum;
  };
}

export function addDigests(a: number, b: number): number {
  return a + b < MODULUS ? a + b : a + b - MODULUS;
}

/** Spreads an attempt's key over 48 bits, so that the sums of different sets differ. */
export function digestOf(attemptKey: number): number {
  const low = mix32((attemptKey >>> 0) ^ mix32(Math.floor(attemptKey / 2 ** 32) + 1));
  return (mix32(low + 1) >>> 16) * 2 ** 32 + low;
}

function mix32(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

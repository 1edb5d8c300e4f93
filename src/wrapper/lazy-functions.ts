// Arranges the wrapper so that bash parses only the functions that a task calls. See parts.sh.

/**
 * The functions that every task calls. Leaving one out costs only time, and a test checks that a
 * task with no files and no needs loads nothing more.
 */
const ALWAYS_CALLED = new Set(
  `load_part read_clock run_element run_attempt reopen exists work_folder_moved reset_row load_row
  exit_if_job_of_other_run claim_attempt dependencies_met create_claim write_claim read_claim
  exit_if_claim_is_lost record_result prepare_files exec_task
  build_program exec_program set_task_environment time_can_be_granted print_log_header has_patterns
  has_stamps open_log_pipe read_first_output set_traps supervise wait_for_script run_with_retries
  run_once classify_exit remove_temporary_files`.split(/\s+/),
);

/** A function's first and last lines are not indented, and all the others are. */
const FUNCTION = /^(\w+)\(\) [{(]\n(?:(?: .*)?\n)*[})].*\n/gm;

interface Part {
  names: string[];
  text: string;
}

/**
 * `files` are bash without comments, and the last one ends in `exit`. The functions of one file are
 * loaded together. `load_all_parts` is for a process that will fork for many tasks.
 */
export function withLazyFunctions(files: string[]): string {
  const parts: Part[] = [];
  const eager = files.map((file) => {
    const part: Part = { names: [], text: "" };
    parts.push(part);
    const rest = file.replace(FUNCTION, (text, name: string) => {
      if (ALWAYS_CALLED.has(name)) return text;
      part.names.push(name);
      part.text += compact(text);
      return "";
    });
    return compact(rest);
  });

  const wordsIn = (text: string): Set<string> => new Set(text.match(/\w+/g));
  const words = [...parts.map(({ text }) => wordsIn(text)), wordsIn(eager.join(""))];
  // Only a function that is named outside its own part can be the first of it to be called.
  const entries = parts.map(({ names }, own) =>
    names.filter((name) => words.some((used, index) => index !== own && used.has(name))),
  );
  const first = lineCount(eager.join("")) + entries.flat().length + 1;
  let skipped = first;
  let stubs = "";
  for (const [index, { text }] of parts.entries()) {
    const load = `load_part ${skipped} ${lineCount(text)}`;
    for (const name of entries[index]!) stubs += `${name}(){ ${load};${name} "$@";}\n`;
    skipped += lineCount(text);
  }
  stubs += `load_all_parts(){ load_part ${first} ${skipped - first};}\n`;
  return [...eager.slice(0, -1), stubs, eager.at(-1), ...parts.map(({ text }) => text)].join("");
}

function compact(text: string): string {
  return text.replace(/^\s+/gm, "");
}

function lineCount(text: string): number {
  return text.split("\n").length - 1;
}

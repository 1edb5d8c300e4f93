// A job's definition as text for a reader, with the values of single-valued variables filled in.
import type { InputEntry, InputPath, Job } from "../pipeline/model.js";
import { isReference } from "../pipeline/references.js";
import { templateText } from "../pipeline/template.js";
import type { Script } from "./methods-types.js";

export function scriptOf(job: Job, values: ReadonlyMap<string, string>): Script {
  const text = (path: InputPath): string =>
    isReference(path)
      ? `${text(path.before)}\${${path.job}.${path.output}}${text(path.after)}`
      : templateText(path, values);
  const entry = ({ name, choices }: Pick<InputEntry, "name" | "choices">): string => {
    const paths = choices.map((choice) => choice.map(text).join(", ")).join(", or else ");
    return name === undefined ? paths : `${name}: ${paths}`;
  };
  const outputs = job.namedOutputs?.map(({ name, paths }) => entry({ name, choices: [paths] }));
  return {
    setup: job.setup?.text ?? null,
    run: job.run.text,
    container: job.container ? text(job.container) : null,
    env: job.env.map(([name, value]) => [name, text(value)]),
    inputs: job.inputEntries?.map(entry) ?? job.inputs.map(text),
    outputs: outputs ?? job.outputs.map(text),
  };
}

import type { Accounting } from "../scheduler.js";
import { type Application, isLive } from "./resource-manager.js";

/** What became of an element that its master never saw end. */
export function accountingFromApplication(
  application: Application | undefined,
  id: string,
): Accounting {
  if (!application)
    return { cause: "lost", detail: `YARN no longer knows ${id || "its application"}` };
  if (isLive(application)) return {};
  const said = application.diagnostics?.trim() ?? "";
  if (application.state === "KILLED")
    return { cause: "cancelled", detail: said || `${application.id} was killed` };
  // The master ended in order, so the diagnostics are its own message.
  if (application.state === "FINISHED") return { cause: "lost", detail: said };
  return { cause: "lost", detail: `the master of ${application.id} failed: ${rootCause(said)}` };
}

/** YARN wraps the cause of a master's failure in a page of words that never change. */
function rootCause(diagnostics: string): string {
  if (/bin\/javac"?'?:? (No such file|is not recognized)/.test(diagnostics)) {
    return (
      "the nodes have no Java compiler; " +
      "set yarn.jar in the site file to a master that is built already"
    );
  }
  const stock =
    /^(Application \S+ failed|For more detailed|Container (id|exited)|Error: (A fatal|Could not create)|Exit code|Last \d+ bytes|Exception from container-launch|at |\|-|\. Failing)/;
  const lines = diagnostics
    .replace(/Failing this attempt\. ?Diagnostics: |\[\d{4}-[-\d :.]+\]/g, "\n")
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "" && !stock.test(line));
  const specific = lines.find((line) => /memory limit|\.java:\d+: error: /.test(line));
  const cause = (specific ?? lines.at(-1) ?? diagnostics.split("\n")[0]!).slice(0, 500);
  if (/memory limit|OutOfMemoryError/.test(cause))
    return `${cause} Raise yarn.master-heap in the site file.`;
  const lacksHadoop =
    /(package|NoClassDefFoundError:|ClassNotFoundException:) org.apache.hadoop/.test(cause);
  return lacksHadoop
    ? `${cause}; set yarn.classpath in the site file to Hadoop's jars on the nodes`
    : cause;
}

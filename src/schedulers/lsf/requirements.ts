// volclava takes `-R` once, and IBM takes `span` once, so flow's own requirement and the user's
// become one string.

/** Separates the values of `-R` from the other raw arguments. */
export function splitRequirements(args: string[]): { requirements: string[]; others: string[] } {
  const requirements: string[] = [];
  const others: string[] = [];
  for (let i = 0; i < args.length; i++) {
    const argument = args[i]!;
    if (argument.startsWith("-R")) requirements.push(argument.slice(2).trim() || (args[++i] ?? ""));
    else others.push(argument);
  }
  return { requirements, others };
}

const SECTION = /\b(select|order|rusage|span|same|cu|affinity)\s*\[([^\]]*)\]/g;

/**
 * Every `select` holds. Of the other sections, and of each resource in `rusage`, the last one given
 * holds.
 */
export function joinRequirements(requirements: string[]): string {
  // Nothing can be added to a compound or an alternative requirement.
  const compound = requirements.findLast((requirement) => requirement.includes("{"));
  if (compound) return compound;

  const conditions: string[] = [];
  const usage = new Map<string, string>();
  const rest = new Map<string, string>();
  for (const requirement of requirements) {
    // Text outside any section is a selection.
    conditions.push(requirement.replace(SECTION, "").trim());
    for (const [whole, name, body = ""] of requirement.matchAll(SECTION)) {
      if (name === "select") conditions.push(body);
      else if (name !== "rusage") rest.set(name!, whole);
      // Commas, durations and alternatives give the order a meaning, so such a section stays in one
      // piece.
      else
        for (const item of /[,|(]|duration/.test(body) ? [body] : body.split(":"))
          addUsage(usage, item);
    }
  }
  const given = conditions.filter(Boolean);
  const select =
    given.length > 1 ? given.map((condition) => `(${condition})`).join(" && ") : given[0];
  const reserved = [...new Set(usage.values())];
  const rusage = reserved.join(reserved.some((item) => /[,:|(]/.test(item)) ? "," : ":");
  return [select && `select[${select}]`, rusage && `rusage[${rusage}]`, ...rest.values()]
    .filter(Boolean)
    .join(" ");
}

function addUsage(usage: Map<string, string>, item: string): void {
  const names = [...item.matchAll(/(\w+)\s*=/g)].map(([, name]) => name!);
  for (const name of names.length > 0 ? names : [item]) usage.set(name, item.trim());
}

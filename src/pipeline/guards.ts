// Finds the statements of a bash script that only decide whether it fails or waits, such as
// `[ -e ready ] || exit 1`. What they test for cannot change the result of a task that succeeded.
import type * as Bash from "unbash";

const HARMLESS = /^(test|\[|sleep|true|:)$/;
/** Scripts often fail through a function of their own, with one of the last names. */
const FAILS = /^(false|kill -\w+ \$\$|exit [1-9]\d*|die|fail|fatal|error|abort)( |$)/;
const ARITHMETIC_ASSIGNMENT = /\+\+|--|[^=!<>]=(?!=)/;

/** Conditions and functions are not entered, since there the answer of a test is used. */
export function guardsIn(statements: readonly Bash.Statement[]): Bash.Statement[] {
  return statements.flatMap((statement) =>
    isHarmless(statement.command)
      ? statement
      : bodiesOf(statement.command).flatMap(({ commands }) => guardsIn(commands)),
  );
}

function bodiesOf(node: Bash.SyntaxNode): Bash.CompoundList[] {
  switch (node.type) {
    case "If":
      return [node.then, ...node.elif.map(({ then }) => then), node.else ?? []].flat();
    case "Case":
      return node.items.map(({ body }) => body);
    case "For":
    case "While":
    case "BraceGroup":
      return [node.body];
    default:
      return [];
  }
}

function isHarmless(node: Bash.SyntaxNode): boolean {
  switch (node.type) {
    case "Command":
      return fails(node) || (HARMLESS.test(node.name?.text ?? "") && node.redirects.length === 0);
    case "TestCommand":
      return true;
    case "ArithmeticCommand":
      return !ARITHMETIC_ASSIGNMENT.test(node.body);
    case "Statement":
      return isHarmless(node.command);
    case "Pipeline":
    case "AndOr":
      return node.commands.every(isHarmless);
    case "CompoundList":
      // Whatever a branch does before it fails is no result.
      return fails(node.commands.at(-1)?.command) || node.commands.every(isHarmless);
    case "If":
      return (
        [node, ...node.elif].every(({ clause }) => isHarmless(clause)) &&
        bodiesOf(node).every(isHarmless)
      );
    case "While":
      return isHarmless(node.clause) && isHarmless(node.body);
    case "BraceGroup":
      return isHarmless(node.body);
    default:
      return false;
  }
}

function fails(node: Bash.SyntaxNode | undefined): boolean {
  if (node?.type !== "Command" || !node.name) return false;
  return FAILS.test([node.name, ...node.args.slice(0, 2)].map(({ text }) => text).join(" "));
}

import fc from "fast-check";
import MarkdownIt from "markdown-it";
import { expect, test } from "vitest";
import { cell, code, codeBlock, table } from "../../src/render/markup.js";

const parser = new MarkdownIt({ html: true, linkify: true });
const pieces = [..."`\\| *_#[]()!~$a", "```", "<b>", "&amp;", "www.example.org", "a@example.org"];
const texts = fc.array(fc.constantFrom(...pieces), { minLength: 1 }).map((all) => all.join(""));
const options = { seed: 16, numRuns: 500 };

/** The text of each paragraph or cell. Anything but text and code, such as a link, is an error. */
function rendered(markdown: string): string[] {
  const inlines = parser.parse(markdown, {}).filter(({ type }) => type === "inline");
  return inlines.map(({ children }) => {
    for (const { type } of children) expect(["text", "code_inline"]).toContain(type);
    return children.map(({ content }) => content).join("");
  });
}

test("text in a line stays that text", () => {
  const staysText = (text: string) => {
    expect(rendered(`a ${code(text)} b`)).toEqual([`a ${text} b`]);
  };
  fc.assert(
    fc.property(
      texts.filter((text) => text.trim() !== ""),
      staysText,
    ),
    options,
  );
});

test("text in a table stays that text, in its own cell", () => {
  const staysText = (text: string) => {
    const cells = rendered(table(["a", "b"], [[cell(text), "end"]]));
    expect(cells.map((one) => one.trim())).toEqual(["a", "b", text.trim(), "end"]);
  };
  fc.assert(fc.property(texts, staysText), options);
  expect(cell("two\nlines")).toBe("`two\\nlines`");
});

test("a script stays in its block", () => {
  const script = "cat <<EOF\n```\n\t# title\n````\nEOF";
  const tokens = parser.parse(codeBlock(script, "bash"), {});
  expect(tokens.map(({ type, content }) => [type, content])).toEqual([["fence", `${script}\n`]]);
});

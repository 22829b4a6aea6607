// The page on the `vibe` command. It exports nothing, so its sections are the doc comments in src/cli that end with
// `@reference Title`. If such a comment is on the schema of a table, the section lists the table's keys.
import { readFileSync } from "node:fs";
import ts from "typescript";

/** In the order of the page. */
const SOURCES = [
  "flags",
  "headless/entries",
  "headless/export",
  "config/schema",
  "config/tool-names",
  "config/hook-files",
  "config/keys",
  "original/sessions",
];
/** What a key takes, by the name of its schema. */
const KINDS = {
  text: "text",
  texts: "list",
  textTable: "table",
  toggle: "true or false",
  amount: "number",
  number: "number",
  pattern: "pattern",
  patterns: "list of patterns",
};

export function commandSections() {
  return SOURCES.flatMap((name) => {
    const path = `src/cli/${name}.ts`;
    const file = ts.createSourceFile(path, readFileSync(path, "utf8"), ts.ScriptTarget.Latest, true);
    // A schema is declared after those that it is made of, and is better read before them.
    return file.statements.toReversed().flatMap((statement) => {
      const title = ts.getJSDocTags(statement).find(({ tagName }) => tagName.text === "reference")?.comment;
      if (!title) return [];
      const keys = ts.isVariableStatement(statement) ? keysIn(statement) : [];
      return [`## ${title}`, commentOf(statement), keys.join("\n")];
    });
  });
}

const commentOf = (node) => ts.getTextOfJSDocComment(node.jsDoc?.at(-1).comment);

/** A bullet for each key of the objects in `node`. Those of a nested table are indented. */
function keysIn(node) {
  if (ts.isSpreadAssignment(node)) return keysIn(constantNamed(node.expression));
  if (!ts.isPropertyAssignment(node)) return node.getChildren().flatMap(keysIn);
  const [kind, comment] = [KINDS[node.initializer.getText()], commentOf(node)];
  const bullet = `- \`${node.name.text}\`${kind ? ` (${kind})` : ""}${comment ? `: ${comment.replaceAll("\n", " ")}` : ""}`;
  return [bullet, ...keysIn(node.initializer).map((line) => `  ${line}`)];
}

function constantNamed(name) {
  const declarations = name.getSourceFile().statements.flatMap((each) => each.declarationList?.declarations ?? []);
  return declarations.find((each) => each.name.text === name.text);
}

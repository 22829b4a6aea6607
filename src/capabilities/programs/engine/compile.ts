/** Turns what a model wrote into JavaScript with the same line numbers. */
import { type AnyNode, type Program, parse } from "acorn";
import { ancestor, full } from "acorn-walk";
import { transform } from "sucrase";
import { TRACK } from "./messages.js";

const FENCE = /^(\s*)```\w*|```\s*$/g;
const SHEBANG = /^#!.*/;
const EXPORTED_ENTRY = /^(exports\. ?(default|main)|module\.exports)$/;
const FIND_ENTRY =
  '[typeof main === "function" && main, exports.main, exports.default, module.exports].find((f) => typeof f === "function")';
const GRAMMAR = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowReturnOutsideFunction: true,
  preserveParens: true,
} as const;

/** Puts `text` in place of what lies between two offsets. */
type Edit = [start: number, end: number, text: string];

/**
 * Gives the code in two forms, each of which evaluates to a promise of `{ value }`. In `script`, the value is the last
 * expression. `body` is for code with a top-level `return`, which a script cannot have. Throws on a syntax error.
 */
export function compile(written: string): { script: string; body: string } {
  const source = written.trimStart().startsWith("```") ? written.replace(FENCE, "$1") : written.replace(SHEBANG, "");
  const plain = toJavaScript(source);
  const tree = parse(plain, GRAMMAR);
  const code = edited(plain, trackingEdits(tree, plain));
  const entry = entryCall(tree, plain);
  return {
    script: `${code}\n;${entry}`,
    body: `({ value: (async () => {${code}\n;return ${entry}})() })`,
  };
}

function toJavaScript(source: string): string {
  const { code } = transform(source, { transforms: ["typescript", "imports"], disableESTransforms: true });
  return code.replace(/^"use strict";(Object\.defineProperty\(exports.*?;)?/, "");
}

/**
 * Code that calls the program's `main` or exported function, if the program defines one and never calls it. Otherwise
 * empty.
 */
function entryCall(tree: Program, code: string): string {
  const textOf = (node: AnyNode | null | undefined): string => (node ? code.slice(node.start, node.end) : "");
  const isMain = (node: AnyNode): boolean => "id" in node && textOf(node.id) === "main";
  const isExport = (node: AnyNode): boolean =>
    node.type === "AssignmentExpression" && EXPORTED_ENTRY.test(textOf(node.left));
  const isUse = (ancestors: AnyNode[]): boolean => !ancestors.some((outer) => isMain(outer) || isExport(outer));
  let definition: AnyNode | null | undefined;
  let used = false;
  ancestor(tree, {
    FunctionDeclaration(node) {
      if (isMain(node)) definition = node;
    },
    VariableDeclarator(node) {
      if (isMain(node) && node.init && "params" in node.init) definition = node.init;
    },
    AssignmentExpression(node) {
      if (isExport(node)) definition ??= node.right;
    },
    MemberExpression(node, _, ancestors) {
      used ||= textOf(node) === "exports.main" && isUse(ancestors);
    },
    Identifier({ name }, _, ancestors) {
      used ||= name === "main" && isUse(ancestors);
    },
  });
  if (!definition || used) return "";
  const takesTools = "params" in definition && textOf(definition.params[0]) === "tools";
  return `${FIND_ENTRY}?.(${takesTools ? "tools" : ""})`;
}

/** Rewrites `async () => body` as `() => TRACK((async () => body)())`, and every other async function likewise. */
function trackingEdits(tree: Program, code: string): Edit[] {
  const edits: Edit[] = [];
  full(tree, (node) => {
    const isMethod = node.type === "MethodDefinition" || (node.type === "Property" && node.method);
    const inner = isMethod ? node.value : node;
    if (!("async" in inner) || !inner.async || inner.generator) return;
    // A method's `async` comes before its function node. That node is visited too, and is skipped here.
    const keyword = /(static\s+)?async\b/y;
    keyword.lastIndex = node.start;
    if (!keyword.test(code)) return;
    const { body } = inner;
    const [open, close] = body.type === "BlockStatement" ? ["{ return ", " }"] : ["", ""];
    // The parameters are passed to the inner function, so that a `var` with a parameter's name starts with its value.
    const names = inner.params.flatMap(boundNames).join();
    edits.push(
      [keyword.lastIndex - "async".length, keyword.lastIndex, ""],
      [body.start, body.start, `${open}${TRACK}((async (${names}) => `],
      [body.end, body.end, `)(${names}))${close}`],
    );
  });
  return edits;
}

function boundNames(pattern: AnyNode | null): string[] {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "AssignmentPattern":
      return boundNames(pattern.left);
    case "RestElement":
      return boundNames(pattern.argument);
    case "Property":
      return boundNames(pattern.value);
    case "ArrayPattern":
      return pattern.elements.flatMap(boundNames);
    case "ObjectPattern":
      return pattern.properties.flatMap(boundNames);
    default:
      return [];
  }
}

function edited(code: string, edits: Edit[]): string {
  let result = "";
  let from = 0;
  for (const [start, end, text] of edits.toSorted((a, b) => a[0] - b[0] || a[1] - b[1])) {
    result += code.slice(from, start) + text;
    from = end;
  }
  return result + code.slice(from);
}

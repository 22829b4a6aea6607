import { ToolError } from "../../protocol/tool-result.js";
import { invalidConfig } from "../../support/options.js";
import type { ToolContext } from "../../tools/tool.js";
import { runCommand } from "../../workspace/run-command.js";

const MOST_RESULT_CHARS = 10_000_000;
const MOST_LOG_CHARS = 2000;
/** The outcome leaves by descriptor 3, so that the function is free to print. */
const COMMAND = `set -o pipefail; { node --input-type=module 2>&1 | tail -c ${MOST_LOG_CHARS} >&2; } 3>&1`;
/** The start of a function's source. Any other source is a method's, which is not an expression by itself. */
const FUNCTION_EXPRESSION = /^(async\s*)?(function\b|\(|[\w$]+\s*=>)/;

type Outcome = { value?: unknown; failure?: string; thrown?: string };

/** Runs the source of a `sandboxTool` in the workspace. */
export async function runFunction(
  source: string,
  args: unknown,
  inputs: object,
  { workspace, signal }: ToolContext,
): Promise<unknown> {
  if (!workspace || workspace.emulated) {
    throw invalidConfig("A sandboxTool needs a sandbox with Node: hostSandbox or isolatedSandbox.");
  }
  const input = programFor(source, JSON.stringify([args, { root: workspace.root, inputs }]));
  const result = await runCommand(workspace, COMMAND, { input, signal, maxChars: MOST_RESULT_CHARS });
  const { stdout, stderr, returncode, was_truncated } = result;
  if (was_truncated) throw new ToolError(`The tool ran, but its result is over ${MOST_RESULT_CHARS} characters.`);
  if (!stdout) throw new Error(`The function ended with code ${returncode} and no result. ${stderr}`);
  const { value, failure, thrown }: Outcome = JSON.parse(stdout);
  if (failure !== undefined) throw new ToolError(failure);
  if (thrown === undefined) return value;
  const hint = thrown.startsWith("ReferenceError") ? "\nA sandboxTool cannot use anything declared outside it." : "";
  throw new Error(thrown + hint);
}

function programFor(source: string, json: string): string {
  // The first two names are helpers that tsx and Vitest write into functions.
  return `const __name = (target) => target, __vite_ssr_dynamic_import__ = (name) => import(name);
const __execute = ${FUNCTION_EXPRESSION.test(source) ? source : `Object.values({ ${source} })[0]`};
{
  const [args, context] = JSON.parse(${JSON.stringify(json)});
  class Failure extends Error {}
  let outcome;
  try {
    const value = await __execute(args, { ...context, fail(message) { throw new Failure(message); } });
    outcome = JSON.stringify({ value });
  } catch (error) {
    outcome = JSON.stringify(error instanceof Failure ? { failure: error.message } : { thrown: String(error?.stack ?? error) });
  }
  (await import("node:fs")).writeFileSync(3, outcome);
  process.exit();
}`;
}

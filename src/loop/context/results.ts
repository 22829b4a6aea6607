/** The part of showing results that is always loaded: the `read_output` tool, and a way to reach the rest. */
import { INTEGER, object, STRING } from "../../support/json-schema.js";
import type { Tool, ToolContext } from "../../tools/tool.js";
import { READ_OUTPUT } from "./pointers.js";
import type { ReadOutputArgs } from "./read-output.js";

type ResultCode = Pick<typeof import("../calls/result-text.js"), "remarksOn" | "resultText"> &
  Pick<typeof import("./shorten.js"), "shorten"> &
  Pick<typeof import("./read-output.js"), "readOutput">;

/** Set by `loadCalls` before there is a result to show. Importing `calls/load.ts` here would make a cycle. */
export let resultCode: ResultCode;

export function provideResultCode(loaded: ResultCode): void {
  resultCode = loaded;
}

export const readOutputTool = (maxChars: number, toolNamed: (name: string) => Tool | undefined): Tool => ({
  name: READ_OUTPUT,
  description: "Read or search an earlier result in full.",
  inputSchema: object(
    { id: INTEGER },
    { pattern: STRING, context: INTEGER, start_line: INTEGER, limit: INTEGER, column: INTEGER },
  ),
  access: "direct",
  idempotent: true,
  isExemptFromPermissions: true,
  expires: true,
  async execute(args: ReadOutputArgs, { history }: ToolContext) {
    return resultCode.readOutput(args, { history, maxChars, toolNamed });
  },
});

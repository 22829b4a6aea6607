/** Declares `read_output`. A first request may offer it, so this is apart from its work, which loads with the calls. */

import { INTEGER, object, STRING } from "../../support/json-schema.js";
import type { Tool, ToolContext } from "../../tools/tool.js";
import { loadCalls } from "../calls/load.js";
import { READ_OUTPUT } from "./pointers.js";
import type { ReadOutputArgs } from "./read-output.js";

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
    return (await loadCalls()).readOutput(args, { history, maxChars, toolNamed });
  },
});

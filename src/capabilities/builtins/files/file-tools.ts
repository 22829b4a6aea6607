import { declaredBriefly } from "../../../tools/define.js";
import type { Tool } from "../../../tools/tool.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { searchReplace } from "./edit/search-replace.js";
import { writeFile } from "./edit/write-file.js";
import { readFile } from "./read-file.js";
import { glob } from "./search/glob.js";
import { grep } from "./search/grep.js";

/**
 * The tools that every sandbox has. A result's `was_truncated` is set unless the call got all that it asked for. The
 * model learns of `column`, `encoding`, `offset` and `include_ignored` from the result that calls for one.
 *
 * A call that can only fail, such as an edit that matches nothing, fails without asking. The exceptions are a file that
 * the model may not read freely, and a step with several writes, where one may depend on another. These ask without a
 * diff.
 *
 * A file is read in the encoding that its byte order mark names, else in `encoding`, else as UTF-8 if it is valid, else
 * as Windows-1252. In the last case `read_file` says so, and the model can pass an `encoding` such as `shift_jis`. An
 * edit is refused if the encoding cannot hold the new text, if it could split a character, or if it adds anything but
 * ASCII while the encoding is in doubt.
 */
export function fileTools(workspace: Workspace): Tool[] {
  const tools = [readFile, writeFile, searchReplace, grep, glob].map((create) => create(workspace));
  return tools.map((each) => (each.declaredSchema ? each : declaredBriefly(each)));
}

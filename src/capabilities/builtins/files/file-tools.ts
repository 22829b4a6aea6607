import { declaredBriefly, type Tool } from "../../../tools/tool.js";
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
 */
export function fileTools(workspace: Workspace): Tool[] {
  return [readFile, writeFile, searchReplace, grep, glob].map((create) => declaredBriefly(create(workspace)));
}

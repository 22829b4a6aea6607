import { declaredBriefly, type Tool } from "../../../tools/tool.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { searchReplace } from "./edit/search-replace.js";
import { writeFile } from "./edit/write-file.js";
import { readFile } from "./read-file.js";
import { glob } from "./search/glob.js";
import { grep } from "./search/grep.js";

export function fileTools(workspace: Workspace): Tool[] {
  return [readFile, writeFile, searchReplace, grep, glob].map((create) => declaredBriefly(create(workspace)));
}

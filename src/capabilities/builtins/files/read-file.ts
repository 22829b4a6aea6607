import { atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../support/json-schema.js";
import { type Tool, tool } from "../../../tools/tool.js";
import { type PageRequest, readPage } from "../../../workspace/file-page.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { reading } from "./file-access.js";

export function readFile(workspace: Workspace): Tool {
  return tool({
    name: "read_file",
    description:
      "Read a text file or image, or list a folder. offset (from 0) and limit count lines. To read on, pass the result's next.",
    inputSchema: object(
      { path: STRING },
      { offset: atLeast(0), limit: atLeast(1), column: atLeast(0), encoding: STRING },
    ),
    outputSchema: object(
      { path: STRING, content: STRING, file_size_bytes: INTEGER, lines_read: INTEGER, was_truncated: BOOLEAN },
      { next: object({ offset: INTEGER }, { column: INTEGER }) },
    ),
    ...reading(workspace, async (args: PageRequest & { path: string }, { real, shown, kind, size }, { signal }) => {
      const chunks = kind === "file" ? workspace.files.read(real) : [await listing(workspace, real)];
      return readPage({ path: shown, size: kind === "file" ? size : 0, chunks }, args, signal);
    }),
  });
}

async function listing(workspace: Workspace, folder: string): Promise<Buffer> {
  const entries = await workspace.files.list(folder);
  const lines = entries.map(({ name, kind }) => (kind === "directory" ? `${name}/\n` : `${name}\n`));
  return Buffer.from(lines.sort().join(""));
}

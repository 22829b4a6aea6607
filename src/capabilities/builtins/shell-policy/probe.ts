import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";
import { NotUnderstood } from "./options.js";

const PROBE_TIMEOUT_MS = 3_000;
const MOST_PROBE_BYTES = 32 * 2 ** 20;

/**
 * Runs a program that only lists files, and resolves with its output. Throws `NotUnderstood` if the program is slow,
 * prints too much, or exits with more than `highestCode`.
 */
export async function probe(
  cwd: string,
  start: (options: SpawnOptions) => WorkspaceProcess,
  highestCode = 0,
): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  const child = start({
    cwd,
    onOutput(chunk, stream) {
      size += chunk.length;
      if (size > MOST_PROBE_BYTES) void child.stop();
      else if (stream === "stdout") chunks.push(chunk);
    },
  });
  const timer = setTimeout(() => child.stop(), PROBE_TIMEOUT_MS);
  const code = await child.exited.catch(() => Infinity).finally(() => clearTimeout(timer));
  if (code > highestCode || size > MOST_PROBE_BYTES) throw new NotUnderstood("reads files that could not be listed");
  return Buffer.concat(chunks).toString();
}

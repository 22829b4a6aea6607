/** Runs one hook's command: JSON in, JSON out. */
import * as v from "valibot";
import { runCommand, type SessionContext, type Workspace } from "../../../index.js";
import type { HookConfig } from "../../config/hook-files.js";

const DEFAULT_TIMEOUT_SECONDS = 60;
const QUOTED_CHARS = 500;

const RESPONSE = v.object({
  decision: v.nullish(v.picklist(["allow", "deny"])),
  reason: v.nullish(v.string()),
  system_message: v.nullish(v.string()),
  hook_specific_output: v.nullish(
    v.object({ tool_input: v.nullish(v.record(v.string(), v.any())), additional_context: v.nullish(v.string()) }),
  ),
});
const RESPONSE_TEXT = v.pipe(v.string(), v.startsWith("{"), v.parseJson(), RESPONSE);

export type HookResponse = v.InferOutput<typeof RESPONSE>;

/** Where one session's hooks run. */
export interface HookHost {
  readonly workspace: Workspace;
  readonly keyVariables: readonly string[];
}

/** Rejects with the reason if the hook fails, takes too long or prints anything but a response. */
export async function runHook(
  hook: HookConfig,
  input: object,
  { workspace, keyVariables }: HookHost,
  { signal, secrets }: SessionContext,
): Promise<HookResponse> {
  const seconds = hook.timeout || DEFAULT_TIMEOUT_SECONDS;
  // A hook is the user's own script, so it gets their variables, but none that is or holds a key of the agent's.
  const variables = Object.entries(process.env as Record<string, string>);
  const env = variables.filter(([name, value]) => !keyVariables.includes(name) && !secrets.areIn(value));
  const result = await runCommand(workspace, hook.command, {
    env: Object.fromEntries(env),
    input: JSON.stringify(input),
    signal,
    timeoutMs: seconds * 1000,
  });
  const [stdout, stderr] = [result.stdout.trim(), result.stderr.trim()];
  const quoted = (text: string): string => text.slice(0, QUOTED_CHARS);
  if (result.timed_out) throw new Error(`it took over ${seconds} s`);
  if (result.returncode !== 0) throw new Error(quoted(stderr || stdout) || `it exited with ${result.returncode}`);
  const response = v.safeParse(RESPONSE_TEXT, stdout || "{}");
  if (response.success) return response.output;
  throw new Error(`it printed no valid response: ${quoted(stdout)}`);
}

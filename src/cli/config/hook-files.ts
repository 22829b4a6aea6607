/** `hooks.toml`. */
import { join } from "node:path";
import type * as v from "valibot";
import { meantName } from "../../support/matching.js";
import { configError, type Warning } from "../problems.js";
import { amount, listOf, pattern, table, text, toggle } from "./schema.js";
import { readToml } from "./toml-file.js";

/**
 * One of the `[[hooks]]` in `hooks.toml`. Its command reads JSON with `session_id`, `cwd`, `transcript_path` and
 * `hook_event_name`, and prints nothing or a JSON object.
 *
 * | `type` | Also reads | `{"decision":"deny","reason":"..."}` | `hook_specific_output` |
 * |---|---|---|---|
 * | `pre_tool` | `tool_name`, `tool_call_id`, `tool_input` | Denies the call | `tool_input` replaces the arguments |
 * | `post_tool` | Those, and `tool_status`, `tool_output`, `tool_output_text`, `tool_error` | Replaces the result | `additional_context` is appended |
 * | `post_agent` | | Sends the answer back, up to 3 times | |
 *
 * A `system_message` in the object is shown to the user. A hook that fails, times out or prints anything else gives a
 * warning.
 *
 * @reference Hooks
 */
const HOOK = table(
  {
    /** A project's hook replaces the home's of the same name. */
    name: text,
    /** A hook of an unknown type is not run. That is a warning, or with `strict = true` an error. */
    type: text,
    /** It runs on the host, in the working folder. */
    command: text,
  },
  {
    /** The tools that it is for. `bash` also covers the process tools. Default: all. */
    match: pattern,
    /** In seconds. Default: 60. */
    timeout: amount,
    /** Whether a tool hook's failure also counts as a denial. Default: true for `pre_tool`, and otherwise false. */
    strict: toggle,
  },
);
const HOOKS = table({}, { hooks: listOf(HOOK) });
const TYPES = ["pre_tool", "post_tool", "post_agent"];

export type HookConfig = v.InferOutput<typeof HOOK>;

/**
 * Of hooks with the same name, the earliest folder's is used. A broken file is an error, since a hook may be a guard
 * that must not be skipped.
 */
export function loadHooks(folders: readonly string[], warnings: Warning[]): HookConfig[] {
  const hooks = new Map<string, HookConfig>();
  for (const source of folders.map((folder) => join(folder, "hooks.toml"))) {
    const file = readToml(source, HOOKS);
    const namesInFile = new Set<string>();
    for (const [index, hook] of (file?.value.hooks ?? []).entries()) {
      const whyNotRun = (key: string, cause: string): string =>
        `${file?.locate(["hooks", index, key])}: The hook "${hook.name}" will not run: ${cause}.`;
      if (!TYPES.includes(hook.type)) {
        const message = whyNotRun("type", `its type must be one of ${TYPES.join(", ")}`);
        if (hook.strict || meantName(hook.type, TYPES)) throw configError(message);
        warnings.push({ message, source });
      } else if (namesInFile.has(hook.name)) {
        warnings.push({ message: whyNotRun("name", "an earlier one has that name. Rename either"), source });
      } else {
        namesInFile.add(hook.name);
        if (!hooks.has(hook.name)) hooks.set(hook.name, hook);
      }
    }
  }
  return [...hooks.values()];
}

/** `hooks.toml`. */
import { join } from "node:path";
import type * as v from "valibot";
import { meantName } from "../../support/matching.js";
import { configError, type Warning } from "../problems.js";
import { amount, listOf, pattern, table, text, toggle } from "./schema.js";
import { reportStrayKeys } from "./stray-keys.js";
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
 * warning, and counts as a denial if it is `strict`.
 *
 * @reference Hooks
 */
const HOOK = table(
  {
    /** A project's hook replaces the home's of the same name. */
    name: text,
    /**
     * A hook of an unknown type is not run. That is an error if the type sounds like a guard's, as `PreToolUse` does,
     * and otherwise a warning. `strict` overrides that.
     */
    type: text,
    /**
     * It runs on the host: a project's hook in that project's folder, and the home's in the working folder. From a
     * subfolder, a path such as `scripts/guard.sh` would lead to nothing, or to a file that the agent has written.
     */
    command: text,
  },
  {
    /** The tools that it is for. `bash` also covers the process tools. Default: all. */
    match: pattern,
    /** In seconds. Default: 60. */
    timeout: amount,
    /** Whether a tool hook's failure also counts as a denial. Default: true. */
    strict: toggle,
  },
);
const HOOKS = table({}, { hooks: listOf(HOOK) });
const TYPES = ["pre_tool", "post_tool", "post_agent"];
/** What other agents call the hooks that can stop something, such as `PreToolUse` and `UserPromptSubmit`. */
const GUARDING_TYPE = /^pre|before|tool|prompt|permission/i;

export type HookConfig = v.InferOutput<typeof HOOK> & {
  /** Where it runs. Default: the working folder. */
  folder?: string | undefined;
};

/**
 * A hook replaces those of its name in later folders. A broken file is an error, since a hook may be a guard
 * that must not be skipped.
 */
export function loadHooks(
  folders: readonly string[],
  projectOf: (folder: string) => string | undefined,
  warnings: Warning[],
): HookConfig[] {
  const hooks: HookConfig[] = [];
  for (const folder of folders) {
    const source = join(folder, "hooks.toml");
    const file = readToml(source, HOOKS);
    if (!file) continue;
    const replaced = hooks.map(({ name }) => name);
    for (const [index, hook] of (file.value.hooks ?? []).entries()) {
      if (!TYPES.includes(hook.type)) {
        const cause = `its type must be one of ${TYPES.join(", ")}`;
        const message = `${file.locate(["hooks", index, "type"])}: The hook "${hook.name}" will not run: ${cause}.`;
        if (meantName(hook.type, TYPES) || (hook.strict ?? GUARDING_TYPE.test(hook.type))) throw configError(message);
        warnings.push({ message, source });
      } else if (!replaced.includes(hook.name)) hooks.push({ ...hook, folder: projectOf(folder) });
    }
    reportStrayKeys(file, warnings);
  }
  return hooks;
}

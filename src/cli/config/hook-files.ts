/** `hooks.toml`. */
import { join } from "node:path";
import type * as v from "valibot";
import { meantName } from "../../support/matching.js";
import { configError, type Warning } from "../problems.js";
import { amount, listOf, pattern, table, text, toggle } from "./schema.js";
import { readToml } from "./toml-file.js";

const HOOK = table({ name: text, type: text, command: text }, { match: pattern, timeout: amount, strict: toggle });
const HOOKS = table({}, { hooks: listOf(HOOK) });
const TYPES = ["pre_tool", "post_tool", "post_agent"];

export type HookConfig = v.InferOutput<typeof HOOK>;

/** The first folder that has a name wins. A broken file is an error, since a hook may be a guard. */
export function loadHooks(folders: readonly string[], warnings: Warning[]): HookConfig[] {
  const hooks = new Map<string, HookConfig>();
  for (const source of folders.map((folder) => join(folder, "hooks.toml"))) {
    const file = readToml(source, HOOKS);
    for (const [index, hook] of (file?.value.hooks ?? []).entries()) {
      if (!TYPES.includes(hook.type)) {
        const problem = `The hook "${hook.name}" will not run: its type must be one of ${TYPES.join(", ")}.`;
        const message = `${file?.locate(["hooks", index, "type"])}: ${problem}`;
        if (hook.strict || meantName(hook.type, TYPES)) throw configError(message);
        warnings.push({ message, source });
      } else if (!hooks.has(hook.name)) hooks.set(hook.name, hook);
    }
  }
  return [...hooks.values()];
}

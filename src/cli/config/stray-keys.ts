/** The keys of a file that have no effect: unknown ones, and settings that have ended up inside a table. */
import * as v from "valibot";
import { isObject } from "../../support/json.js";
import { configError, type Warning } from "../problems.js";
import { LAYER_KEYS } from "./schema.js";
import type { TomlFile } from "./toml-file.js";

/** Keys of the original that have no effect here, by their dotted paths: its looks, voice, telemetry and tuning. */
const UNUSED = new RegExp(
  `^(${[
    "(active_)?(transcribe|tts)_\\w+|voice_mode_enabled|narrator_enabled",
    "(routed|catalog|experimental|otel|compaction|show|include|api|output|vibe|nuage)_\\w+",
    "enable_(telemetry|otel|update_checks|auto_update|notifications|mouse_capture|system_trust_store|connectors)",
    "(textual_)?theme|vim_keybindings|cursor_blink|autocopy_to_clipboard|disable_welcome_banner_animation",
    "ask_confirmation_on_exit|file_watcher_for_autocomplete|displayed_workdir|context_warnings|log_level",
    "vision_model|utility_models|title_prompt_id|smart_approve_\\w+|installed_agents|applied_migrations",
    "tool_paths|connectors|experiments|project_context|console_base_url|worktree_limit",
    "enable_(model_catalog|builtin_models|sticky_prompt|user_hints|file_autocomplete|pr_monitoring)|pr_\\w+_new_prs",
    "disable_selection_animation|collapse_turn_details|keep_awake|max_resident_sessions|worktree_copy_on_write",
    "max_(concurrent_)?subagents|managed_shell_tools_enabled|raise_on_compaction_failure",
    "display_name|safety|hooks\\.description|session_logging\\.(session_prefix|generate_titles)",
    "tools\\..+\\.((max|default|create)_\\w+|timeout|model|shell|workdir|user_agent)",
    "tools\\..+\\.(exclude_patterns|codeignore_file|fuzzy_threshold)",
    "providers\\.(browser_auth_\\w+|reasoning_field_name|emits_finish_reason|project_id|region)",
    "models\\.(.+\\.)?(thinking_levels|supports_\\w+)",
    "mcp_servers\\.(prompt|sampling_enabled|auth\\.(client_metadata_url|redirect_port))",
  ].join("|")})$`,
);
/** Tables that have a key of their own with a setting's name. */
const NAMESAKE = /^(mcp_servers|connectors)\.disabled_tools$/;
/** Tables whose keys are the user's own names. */
const BY_NAME = /^(tools|models)$/;
/** Tables of variables and headers, where any name is at home. */
const FREE_NAMES = /^(mcp_servers\.(env|(auth\.)?headers)|providers\.(extra|env_http)_headers)$/;
/** Settings, as `key=value`, that a run can do without: they neither forbid anything nor say where data goes. */
const HARMLESS =
  /^(api_timeout|auto_compact_threshold|\w+_(prompt_id|paths))=|^(enable|bypass|include)_\w+=true$|^default_agent=(auto-approve|accept-edits)$/;
/** Unknown keys that were surely meant to forbid something, such as a `deny` list, or `hooks` in config.toml. */
const GUARD = /^(deny|denied|disallow|blacklist|blocklist|(hooks|permissions?|pre_tool|post_tool)=(?!always))/i;

/** Warns of each such key. It is an error if running on would drop a guard or change the model, or with `strict`. */
export function reportStrayKeys(toml: TomlFile<unknown>, warnings: Warning[], strict = false): void {
  function visit(given: unknown, read: unknown, path: (string | number)[]): void {
    if (Array.isArray(given)) {
      // `[[models]]` is read as a table, by alias.
      const readItem = (item: { alias?: string; name: string }, index: number): unknown =>
        isObject(read) ? read[item.alias ?? item.name] : (read as unknown[] | undefined)?.[index];
      for (const [index, item] of given.entries()) visit(item, readItem(item, index), [...path, index]);
    }
    for (const [key, value] of isObject(given) ? Object.entries(given) : []) {
      const name = [...path, key].filter((each) => typeof each === "string").join(".");
      const problem = (text: string): string => `${toml.locate([...path, key])}: The key "${name}" ${text}`;
      const line = `${key}=${typeof value === "object" ? "" : value}`;
      const isSetting = Object.hasOwn(LAYER_KEYS, key) && v.is(LAYER_KEYS[key as keyof typeof LAYER_KEYS], value);
      const isMisplaced = isSetting && path.length > 0 && !NAMESAKE.test(name) && !BY_NAME.test(path.join("."));
      const remedy = isMisplaced ? ` Move ${key} above the file's first [table].` : "";
      if (isMisplaced && !HARMLESS.test(line))
        throw configError(problem(`is inside a table, where it has no effect.${remedy}`));
      if (isObject(read) && !Object.hasOwn(read, key) && !UNUSED.test(name)) {
        if (GUARD.test(line))
          throw configError(problem("is unknown, so it guards nothing. Use a tool's denylist, or hooks.toml."));
        if (strict) throw configError(problem(`is unknown, and strict_config is on.${remedy}`));
        warnings.push({ message: problem(`is unknown and has no effect.${remedy}`), source: toml.file });
      }
      if (FREE_NAMES.test(name)) continue;
      visit(value, isObject(read) && Object.hasOwn(read, key) ? read[key] : undefined, [...path, key]);
    }
  }
  visit(toml.given, toml.value, []);
}

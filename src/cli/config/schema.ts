/** The keys of one layer of configuration. Numbers and switches may be strings, as they are in the environment. */

import * as v from "valibot";
import type { Json } from "../../index.js";
import { fieldsOf } from "../../support/json.js";
import { meantName } from "../../support/matching.js";
import { compilePattern } from "./patterns.js";

const SWITCHES = new Map<string, boolean>([
  ...["true", "1", "yes", "on", "t", "y"].map((word) => [word, true] as const),
  ...["false", "0", "no", "off", "f", "n"].map((word) => [word, false] as const),
]);

export const text = v.string("must be text in quotes");
export const toggle = v.pipe(
  v.unknown(),
  v.transform((value) => (typeof value === "object" ? value : (SWITCHES.get(`${value}`.toLowerCase()) ?? value))),
  v.boolean("must be true or false"),
);
const number = v.pipe(
  v.unknown(),
  v.transform((value) => (typeof value === "string" && value.trim() ? Number(value) : value)),
  v.number("must be a number"),
);
export const amount = v.pipe(number, v.minValue(0, "must be 0 or more"));
export const pattern = v.pipe(
  text,
  v.check((value) => compilePattern(value) !== undefined, "must be a glob, or re: and a valid regular expression"),
);
export const listOf = <Item extends v.GenericSchema>(item: Item) => v.array(item, "must be a list");
export const choiceOf = <const Choice extends string>(...choices: Choice[]) =>
  v.pipe(text, v.toLowerCase(), v.picklist(choices, `must be one of ${choices.join(", ")}`));
/** Valibot would take a list, such as [[tools.bash]] makes, for a table with the key 0. */
const anyTable = v.custom<unknown>((value) => fieldsOf(value as Json) === value, "must be a table");
const tableOf = <Item extends v.GenericSchema>(item: Item) => v.pipe(anyTable, v.record(v.string(), item));
/** A table in which only the keys of `required` must be present. */
export const table = <Required extends v.ObjectEntries, Optional extends v.ObjectEntries>(
  required: Required,
  optional: Optional,
) => spelledRight(v.object({ ...required, ...v.partial(v.object(optional)).entries }));

/**
 * Refuses a key that looks like a misspelling of one of the table's keys, since it may have been meant to forbid
 * something.
 */
export function spelledRight<Table extends v.GenericSchema & { entries: object }>(schema: Table) {
  const known = Object.keys(schema.entries);
  const hasNoTypo = v.rawCheck<unknown>(({ dataset, addIssue }) => {
    const input = fieldsOf(dataset.value as Json);
    for (const [key, value] of Object.entries(input)) {
      const meant = meantName(key, known);
      const path: [v.IssuePathItem] = [{ type: "object", origin: "key", input, key, value }];
      if (meant) addIssue({ message: `must be spelled ${meant}`, path });
    }
  });
  return v.pipe(anyTable, hasNoTypo, schema);
}

const texts = listOf(text);
const patterns = listOf(pattern);
const textTable = tableOf(text);

const provider = table(
  { name: text, api_base: text },
  {
    api_key_env_var: text,
    api_style: text,
    backend: text,
    extra_headers: textTable,
    env_http_headers: textTable,
    credential_command: texts,
  },
);

const modelKeys = {
  provider: text,
  alias: text,
  display_name: text,
  temperature: amount,
  top_p: amount,
  // This has no effect. It is listed so that it is not refused as a misspelling of top_p.
  top_k: v.unknown(),
  max_output_tokens: amount,
  input_price: amount,
  output_price: amount,
  cached_input_price: amount,
  thinking: text,
  max_context_length: amount,
  auto_compact_threshold: number,
};
const model = table({}, { name: text, ...modelKeys });
const namedModel = v.pipe(
  model,
  v.check(({ name, alias }) => Boolean(name ?? alias), "needs a name"),
);
const modelList = v.pipe(
  listOf(namedModel),
  v.transform((models) => Object.fromEntries(models.map((each) => [each.alias ?? each.name ?? "", each]))),
);
const modelTable = v.record(v.string(), model, "must be a list of [[models]] tables");

const staticAuth = { headers: textTable, api_key_env: text, api_key_header: text, api_key_format: text };
const mcpServer = v.pipe(
  table(
    { name: text, transport: choiceOf("stdio", "http", "streamable-http") },
    {
      command: v.union([text, texts], "must be text or a list"),
      args: texts,
      env: textTable,
      cwd: text,
      url: text,
      startup_timeout_sec: amount,
      tool_timeout_sec: amount,
      disabled: toggle,
      disabled_tools: texts,
      auth: table({}, { type: choiceOf("static", "oauth"), scopes: texts, client_id: text, ...staticAuth }),
      ...staticAuth,
    },
  ),
  v.check(
    ({ transport, command, url }) => Boolean(transport === "stdio" ? command?.length : url),
    "needs a command for stdio, or a url for http",
  ),
);

export const TOOL_KEYS = v.partial(
  v.object({
    permission: choiceOf("always", "ask", "never"),
    allowlist: texts,
    allowlist_extra: texts,
    denylist: texts,
    denylist_standalone: texts,
    sensitive_patterns: texts,
  }),
).entries;
const toolSettings = spelledRight(v.looseObject(TOOL_KEYS));

export const LAYER_KEYS = v.partial(
  v.object({
    active_model: text,
    allowed_models: patterns,
    providers: listOf(provider),
    models: v.lazy((value) => (Array.isArray(value) ? modelList : modelTable)),
    api_timeout: amount,
    auto_compact_threshold: number,
    system_prompt_id: text,
    compaction_prompt_id: text,
    include_project_context: toggle,
    default_agent: text,
    agent_paths: texts,
    enabled_agents: patterns,
    disabled_agents: patterns,
    enable_subagents: toggle,
    tools: tableOf(toolSettings),
    enabled_tools: patterns,
    disabled_tools: patterns,
    enable_background_processes: toggle,
    bypass_tool_permissions: toggle,
    enable_auto_approve: toggle,
    mcp_servers: listOf(mcpServer),
    enable_mcp: toggle,
    skill_paths: texts,
    enabled_skills: patterns,
    disabled_skills: patterns,
    session_logging: table({}, { enabled: toggle, save_dir: text }),
    sandbox: table(
      {},
      {
        // The original's switch. Here it has no effect, and gives a warning.
        enabled: toggle,
        allowed_hosts: texts,
        allowed_secret_files: texts,
        read_only: texts,
        memory_mb: amount,
        processes: amount,
        tmp_mb: amount,
      },
    ),
    strict_config: toggle,
  }),
).entries;

/** Keeps the keys that it does not know, so that they can be warned of. */
export const LAYER = spelledRight(v.looseObject(LAYER_KEYS));

export type Config = v.InferOutput<v.ObjectSchema<typeof LAYER_KEYS, undefined>>;
export type ProviderConfig = v.InferOutput<typeof provider>;
export type ModelConfig = v.InferOutput<typeof model>;
export type McpServerConfig = v.InferOutput<typeof mcpServer>;
export type ToolSettings = v.InferOutput<typeof toolSettings>;

/** Keys of the original that have no effect here: its looks, voice, telemetry, updates and tuning. */
export const UNUSED_KEY = new RegExp(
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
  ].join("|")})$`,
);
export const UNUSED_TOOL_KEY =
  /^((max|default|create)_\w+|timeout|model|shell|workdir|user_agent|exclude_patterns|codeignore_file|fuzzy_threshold)$/;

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
/** Refuses a list, such as `[[tools.bash]]` makes, which Valibot would take for a table with the key 0. */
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

/**
 * A server that has models. `mistral` and `llamacpp` (port 8080 of this machine) are predefined, and `MISTRAL_BASE_URL`
 * moves the first.
 *
 * @reference Providers
 */
const provider = table(
  { name: text, api_base: text },
  {
    /** The variable that holds the key. Without it, no key is sent. */
    api_key_env_var: text,
    /** Only `openai` is supported. */
    api_style: text,
    /** `mistral`, for Mistral's API at another address. */
    backend: text,
    extra_headers: textTable,
    /** For each header, the variable that holds its value. */
    env_http_headers: textTable,
    /** Not supported: it is an error. */
    credential_command: texts,
  },
);

const modelKeys = {
  provider: text,
  /** What `active_model` and `--model` call it. */
  alias: text,
  /** It has no effect. */
  display_name: text,
  temperature: amount,
  top_p: amount,
  /** It has no effect. It is listed so that it is not refused as a misspelling of `top_p`. */
  top_k: v.unknown(),
  max_output_tokens: amount,
  /** In US dollars per million tokens, like the next two. Mistral's prices are built in, and are used in place of 0. */
  input_price: amount,
  output_price: amount,
  cached_input_price: amount,
  /** A level, as for `--thinking`. */
  thinking: text,
  /** Its window, in tokens. Mistral's are built in. */
  max_context_length: amount,
  /** The size, in tokens, at which to compact. 0 is never. */
  auto_compact_threshold: number,
};
/**
 * One of `[[models]]`. Its `name` is the id that its provider knows it by.
 *
 * `active_model` and `--model` may also be any id of Mistral's API. But a name that may be meant for another provider,
 * such as `gpt-5` or `qwen3:8b`, is never sent to Mistral. If you have configured another provider's model, an unknown
 * name is sent only if it looks like one of Mistral's ids and does not resemble that model's name.
 *
 * @reference Models
 */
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

const staticAuth = {
  headers: textTable,
  /** The variable that holds the key. */
  api_key_env: text,
  /** Default: `Authorization`. */
  api_key_header: text,
  /** Default: `Bearer {token}`. */
  api_key_format: text,
};
/**
 * One of `[[mcp_servers]]`. Its `transport` is `stdio`, with a `command`, or `http` or `streamable-http`, with a `url`.
 *
 * ```toml
 * [[mcp_servers]]
 * name = "github"
 * transport = "streamable-http"
 * url = "https://example.com/mcp"
 * auth = { type = "static", api_key_env = "GITHUB_TOKEN" }   # or { type = "oauth", scopes = [] }
 * ```
 *
 * @reference MCP servers
 */
const mcpServer = v.pipe(
  table(
    { name: text, transport: choiceOf("stdio", "http", "streamable-http") },
    {
      command: v.union([text, texts], "must be text or a list"),
      args: texts,
      /** Variables for a stdio server, by value. */
      env: textTable,
      /** Variables that a stdio server gets from your environment or `.env`, as it does `api_key_env`. */
      env_key_names: texts,
      cwd: text,
      url: text,
      /** Default: 10. */
      startup_timeout_sec: amount,
      /** Default: 60. */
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

/**
 * A `[tools.NAME]` table. For each call, the first of these that matches decides:
 *
 * 1. `denylist` and `denylist_standalone`.
 * 2. The `permission` `never`. A file tool's `allowlist` makes exceptions to it.
 * 3. `sensitive_patterns`.
 * 4. `allowlist`.
 * 5. The profile.
 * 6. The `permission` `always` or `ask`.
 * 7. The tool's own default.
 *
 * The lists hold the starts of commands for `bash`, addresses or hosts for `web_fetch`, and paths for file tools. A path
 * in the `denylist` or `sensitive_patterns` of `write_file` or `search_replace` counts for both.
 *
 * @reference Tool rules
 */
const TOOL_KEYS = v.partial(
  v.object({
    /**
     * `always`, `ask` or `never`. On a file tool, `always` does not cover secrets, files such as git hooks and your
     * hooks' scripts, or anything outside the workspace.
     */
    permission: choiceOf("always", "ask", "never"),
    /** These run unasked. Each command of a chain must pass. */
    allowlist: texts,
    /** Adds to `allowlist`. Mistral's own `vibe` saves approvals here. */
    allowlist_extra: texts,
    /** These are denied, even under `--auto-approve`. */
    denylist: texts,
    /** Commands that are denied if they are just this, with no further arguments. */
    denylist_standalone: texts,
    /** These ask, except under `--auto-approve`. */
    sensitive_patterns: texts,
  }),
).entries;
const toolSettings = spelledRight(v.object(TOOL_KEYS));

/**
 * The keys of `config.toml`. A profile can have them too. A pattern is a glob, or `re:` and a regular expression. It
 * matches whole names, in any case.
 *
 * From one layer to the next, `models` and `tools` merge key by key. An entry of `providers` or `mcp_servers` replaces
 * the one of the same name. These lists add up, so that no layer lifts another's denial: `denylist`,
 * `denylist_standalone`, `sensitive_patterns`, `disabled_tools`, `disabled_agents` and `disabled_skills`. So do
 * `agent_paths` and `skill_paths`, the later layer's first.
 *
 * Files are UTF-8, or UTF-16 with a BOM, with any line endings. The keys of Mistral's own `vibe` for themes, voice,
 * telemetry, updates, connectors, Python tools and tool tuning are accepted and have no effect. Its
 * administrator-managed files and plugins are not read.
 *
 * @reference Settings
 */
export const LAYER_KEYS = v.partial(
  v.object({
    /** The alias of a model, or an id of Mistral's API. Default: `mistral-large-4-0`. */
    active_model: text,
    allowed_models: patterns,
    /** See [Providers](#providers). */
    providers: listOf(provider),
    /** See [Models](#models). */
    models: v.lazy((value) => (Array.isArray(value) ? modelList : modelTable)),
    /** Seconds to wait for a reply to begin. Default: 600. */
    api_timeout: amount,
    /** For the models that do not set their own. */
    auto_compact_threshold: number,
    /** `prompts/ID.md` replaces the built-in instructions. */
    system_prompt_id: text,
    /** `prompts/ID.md` replaces the instructions for summarising a conversation. */
    compaction_prompt_id: text,
    /** Whether the project's AGENTS.md joins the system prompt. Default: true. */
    include_project_context: toggle,
    /** The profile. Default: `accept-edits`. `smart-approve` and `lean` become `ask`. */
    default_agent: text,
    /** More folders of profiles. A relative one counts only in a trusted folder. */
    agent_paths: texts,
    enabled_agents: patterns,
    disabled_agents: patterns,
    /** Default: true. */
    enable_subagents: toggle,
    /** See [Tool rules](#tool-rules). */
    tools: tableOf(toolSettings),
    /** Offers only these, to subagents too. */
    enabled_tools: patterns,
    /**
     * Takes these away, also from `enabled_tools` and from subagents. Disabling `bash` also disables the `process_*`
     * tools.
     */
    disabled_tools: patterns,
    /** Default: true. */
    enable_background_processes: toggle,
    /** As `--auto-approve`. Default: false. */
    bypass_tool_permissions: toggle,
    /** `false` forbids auto-approval. */
    enable_auto_approve: toggle,
    /** See [MCP servers](#mcp-servers). */
    mcp_servers: listOf(mcpServer),
    /** Default: true. */
    enable_mcp: toggle,
    /** More folders of skills. Skills come from these, the project, the home and `~/.agents/skills`, in that order. */
    skill_paths: texts,
    enabled_skills: patterns,
    disabled_skills: patterns,
    session_logging: table(
      {},
      {
        /** `false` keeps no sessions, and none of the messages that you type. */
        enabled: toggle,
        /** Sessions go in its `vibe-sdk/sessions`. Default: the home. */
        save_dir: text,
      },
    ),
    sandbox: table(
      {},
      {
        /** As `--sandbox`, but tools still ask as on the host. `--no-sandbox` overrides it. Default: false. */
        enabled: toggle,
        /** Hosts that commands reach unasked. */
        allowed_hosts: texts,
        /** Secret files to show, such as `.env.test`. */
        allowed_secret_files: texts,
        /** Further paths of the host to show. */
        read_only: texts,
        /** This and the next two are the sandbox's [limits](vibe-sdk.md#sandboxlimits). */
        memory_mb: amount,
        processes: amount,
        tmp_mb: amount,
      },
    ),
    /** Makes an unknown key an error, and not a warning. */
    strict_config: toggle,
  }),
).entries;

/** One file of configuration. */
export const LAYER = spelledRight(v.object(LAYER_KEYS));

export type Config = v.InferOutput<v.ObjectSchema<typeof LAYER_KEYS, undefined>>;
export type ProviderConfig = v.InferOutput<typeof provider>;
export type ModelConfig = v.InferOutput<typeof model>;
export type McpServerConfig = v.InferOutput<typeof mcpServer>;
export type ToolSettings = v.InferOutput<typeof toolSettings>;

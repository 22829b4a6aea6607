/** The user's `hooks.toml`, as the SDK's hooks. Each runs a command, which reads JSON and prints JSON. */

import { join } from "node:path";
import * as v from "valibot";
import {
  type Capability,
  type HookedCall,
  type Hooks,
  hostSandbox,
  type Json,
  type JsonObject,
  lastTurnIndex,
  RecordView,
  runCommand,
  type SessionContext,
  type TaskOutput,
  ToolResult,
  type Workspace,
} from "../../index.js";
import { messageOf } from "../../support/errors.js";
import { asText } from "../../support/json.js";
import type { HookConfig } from "../config/hook-files.js";
import { matcher } from "../config/patterns.js";
import { guardedNamesOf, qualifiedName, type ToolSources } from "../config/tool-names.js";
import type { Project } from "../project.js";

const MAX_RETRIES = 3;

/** Hooks always run on the host, even with `--sandbox`. The capability gives each session a place to run them. */
export function commandHooks(
  { hooks: configs, cwd, sessionFolder }: Project,
  sources: ToolSources,
  notify: (message: string) => void,
): { hooks: Hooks; capability: Capability } {
  const hosts = new Map<string, HookHost>();
  /** When each call passed its `pre_tool` hooks, for the `duration_ms` that `post_tool` hooks read. */
  const startedAt = new Map<string, number>();
  const capability: Capability = {
    async open(context) {
      const host = await hostSandbox({ root: cwd }).open({ ...context, reopened: false });
      hosts.set(context.sessionId, { workspace: host, keyVariables: context.secretEnvVars });
      return { close: () => host.close().finally(() => hosts.delete(context.sessionId)) };
    },
  };

  const select = (type: string, tool?: string): HookConfig[] =>
    configs.filter(
      (hook) => hook.type === type && (!tool || matcher([hook.match || "*"])(...guardedNamesOf(tool, sources))),
    );

  /**
   * Runs a hook. If the hook fails, the user is warned. If it is strict, the call is also denied, so that a broken
   * guard lets nothing through.
   */
  async function ask(hook: HookConfig, fields: object, context: SessionContext): Promise<HookResponse> {
    const { sessionId, signal } = context;
    const transcript_path = join(sessionFolder, `${sessionId}.jsonl`);
    const session = { session_id: sessionId, parent_session_id: null, transcript_path };
    const input = { ...session, cwd, hook_event_name: hook.type, ...fields };
    try {
      const response = await runHook(hook, input, hosts.get(sessionId) as HookHost, context);
      if (response.system_message) notify(`${hook.name}: ${response.system_message}`);
      return response;
    } catch (error) {
      signal.throwIfAborted();
      const reason = `The hook "${hook.name}" failed: ${messageOf(error)}`;
      const { type, strict = true } = hook;
      const denies = strict && type !== "post_agent";
      const effect = type === "pre_tool" ? "The call is denied" : "The result is withheld";
      notify(denies && !hook.strict ? `${reason}\n${effect}. With strict = false it would go through.` : reason);
      if (!denies) return {};
      // A failed `post_tool` hook's output may quote the result that it was meant to withhold, so the model is not told
      // it.
      const withheld = `The call ran, but the hook "${hook.name}" failed, so its result is withheld.`;
      return { decision: "deny", reason: type === "pre_tool" ? reason : withheld };
    }
  }

  const describe = (call: HookedCall) => ({
    tool_name: qualifiedName(call.name, sources.servers),
    tool_call_id: call.id,
    tool_input: toHookInput(call),
  });
  const reasonOf = (hook: HookConfig, { reason }: HookResponse): string => reason || `The hook "${hook.name}" refused.`;

  const hooks: Hooks = {
    async beforeTool(given, context) {
      let call = given;
      for (const hook of select("pre_tool", call.name)) {
        const response = await ask(hook, describe(call), context);
        if (response.decision === "deny") return { refuse: reasonOf(hook, response) };
        const rewritten = response.hook_specific_output?.tool_input;
        if (rewritten) call = { ...call, arguments: fromHookInput(call, rewritten) };
      }
      startedAt.set(call.id, Date.now());
      return { arguments: call.arguments };
    },

    async afterTool(call, context) {
      const result = { ...resultFields(call.output), duration_ms: Date.now() - (startedAt.get(call.id) ?? Date.now()) };
      startedAt.delete(call.id);
      let text = result.tool_output_text;
      // The rest of the result, such as its images, stays unless a hook denies.
      let kept = call.output.status === "completed" ? call.output : undefined;
      for (const hook of select("post_tool", call.name)) {
        const response = await ask(hook, { ...describe(call), ...result, tool_output_text: text }, context);
        if (response.decision === "deny") [text, kept] = [reasonOf(hook, response), undefined];
        const added = response.hook_specific_output?.additional_context;
        if (added) text += `\n${added}`;
      }
      if (text === result.tool_output_text) return undefined;
      return call.output.status === "failed" ? { error: text } : { value: new ToolResult({ ...kept, value: text }) };
    },

    async afterTurn(_answer, context) {
      const { items } = new RecordView(context.history.slice(lastTurnIndex(context.history)));
      const retries = items.filter((item) => item.type === "user" && item.source === "feedback").length;
      for (const hook of select("post_agent")) {
        const response = await ask(hook, {}, context);
        if (response.decision === "deny")
          return retries < MAX_RETRIES ? { feedback: reasonOf(hook, response) } : undefined;
      }
      return undefined;
    },
  };
  return { hooks, capability };
}

function resultFields(output: TaskOutput) {
  const value: Json = output.status === "completed" ? output.value : null;
  const error = output.status === "failed" ? output.error : null;
  return {
    tool_status: error === null ? "success" : "failure",
    tool_output: value,
    tool_output_text: error ?? asText(value),
    tool_error: error,
  };
}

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

type HookResponse = v.InferOutput<typeof RESPONSE>;

/** Where one session's hooks run. */
interface HookHost {
  readonly workspace: Workspace;
  readonly keyVariables: readonly string[];
}

/** Rejects with the reason if the hook fails, takes too long or prints anything but a response. */
async function runHook(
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
    cwd: hook.folder,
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

const TAKES_PATH = ["read_file", "write_file"];

/** Hooks that were written for the original know a file tool's arguments by the original's names. */
function toHookInput({ name, arguments: args }: HookedCall): JsonObject {
  if (TAKES_PATH.includes(name)) {
    const { path = null, ...rest } = args;
    return { file_path: path, ...rest };
  }
  if (name !== "search_replace") return args;
  // The original's tool makes one change in each call. Ours can make several, which are joined, so that a guard still
  // reads all of the text.
  const changes = args.content as JsonObject[];
  const joined = (key: string): string => changes.map((change) => change[key]).join("\n");
  const replace_all = changes.some((change) => change.replace_all);
  return { ...args, old_string: joined("old_str"), new_string: joined("new_str"), replace_all };
}

/** The reverse of `toHookInput`, for arguments that a hook has rewritten. Throws if the rewrite cannot be applied. */
function fromHookInput(call: HookedCall, input: JsonObject): JsonObject {
  if (TAKES_PATH.includes(call.name)) {
    const { file_path, ...rest } = input;
    return file_path === undefined ? rest : { ...rest, path: file_path };
  }
  if (call.name !== "search_replace") return input;
  const { old_string, new_string, replace_all = false, ...rest } = input;
  const before = toHookInput(call);
  const untouched =
    old_string === before.old_string && new_string === before.new_string && replace_all === before.replace_all;
  if (old_string === undefined || untouched) return { content: before.content ?? null, ...rest };
  if ((before.content as Json[]).length > 1) throw new Error("it can rewrite only one change; make one change a call");
  return { ...rest, content: [{ old_str: old_string, new_str: new_string ?? null, replace_all }] };
}

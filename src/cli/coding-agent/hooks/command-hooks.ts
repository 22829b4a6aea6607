/** The user's `hooks.toml`, as the SDK's hooks. */

import { join } from "node:path";
import {
  type Capability,
  type HookedCall,
  type Hooks,
  hostSandbox,
  type Json,
  lastTurnIndex,
  type SessionContext,
  type TaskOutput,
  ToolResult,
} from "../../../index.js";
import { messageOf } from "../../../support/errors.js";
import type { HookConfig } from "../../config/hook-files.js";
import { matcher } from "../../config/patterns.js";
import { guardedNamesOf, qualifiedName, type ToolSources } from "../../config/tool-names.js";
import type { Project } from "../../project.js";
import { fromHookInput, toHookInput } from "./hook-input.js";
import { type HookHost, type HookResponse, runHook } from "./hook-process.js";

const MAX_RETRIES = 3;

/** Hooks always run on the host, even with `--sandbox`. The capability gives each session a place to run them. */
export function commandHooks(
  { hooks: configs, cwd, sessionFolder }: Project,
  sources: ToolSources,
  notify: (message: string) => void,
): { hooks: Hooks; capability: Capability } {
  const hosts = new Map<string, HookHost>();
  /** When each call passed its `pre_tool` hooks. */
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

  /** A hook that fails gives a warning. A strict one also denies the call, so that a broken guard lets nothing through. */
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
      const { type, strict = type === "pre_tool" } = hook;
      const denies = strict && type !== "post_agent";
      notify(denies && !hook.strict ? `${reason}\nThe call is denied. With strict = false it would run.` : reason);
      if (!denies) return {};
      // After a tool, the hook's own output may quote the result that it was meant to hold back.
      return { decision: "deny", reason: type === "pre_tool" ? reason : `The hook "${hook.name}" withheld this.` };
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
      let kept = call.output.status === "completed" ? call.output : undefined;
      for (const hook of select("post_tool", call.name)) {
        const response = await ask(hook, { ...describe(call), ...result, tool_output_text: text }, context);
        if (response.decision === "deny") [text, kept] = [reasonOf(hook, response), undefined];
        const added = response.hook_specific_output?.additional_context;
        if (added) text += `\n${added}`;
      }
      return text === result.tool_output_text ? undefined : { value: new ToolResult({ ...kept, value: text }) };
    },

    async afterTurn(_answer, context) {
      const turn = context.history.slice(lastTurnIndex(context.history));
      const retries = turn.filter((entry) => entry.annotations?.source === "feedback").length;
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
    tool_output_text: error ?? (typeof value === "string" ? value : JSON.stringify(value)),
    tool_error: error,
  };
}

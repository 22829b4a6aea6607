/** A tool call as the original's JSON formats print it. They call it an "effect". */

import {
  type CallItem,
  type CallSummary,
  hasFailed,
  type JsonObject,
  summarizeCall,
  type TaskOutput,
} from "../../index.js";
import { fieldsOf, isObject } from "../../support/json.js";
import { qualifiedName } from "../config/tool-names.js";

/** Turns a tool's arguments and its result into the original's. */
interface Translation {
  input(args: JsonObject): object;
  output(value: JsonObject, args: JsonObject): object;
}

/** The translation for each kind of effect. Any other kind is printed as it is. */
const TRANSLATIONS: Record<string, Translation> = {
  shell: {
    input: ({ command }) => ({ command }),
    output: ({ stdout = "", stderr = "", was_truncated = false, returncode }) => {
      return { stdout, stderr, output: "", truncated: was_truncated, returncode };
    },
  },
  file_read: {
    input: ({ path, start_line, offset = start_line ? Number(start_line) - 1 : null, limit = null }) => ({
      filePath: path,
      offset,
      limit,
    }),
    output: (value, { offset = value.offset || null, limit = null }) => ({
      filePath: value.path,
      content: value.content,
      numLines: value.lines_read,
      startLine: Number(value.offset ?? offset) + 1,
      requestedOffset: offset,
      requestedLimit: limit,
      totalLines: value.total_lines ?? null,
      wasTruncated: value.was_truncated,
    }),
  },
  file_write: {
    input: ({ path, content }) => ({ filePath: path, content }),
    output: (value, { path, content }) => {
      return { filePath: value.path ?? path, content, fileExisted: value.file_existed, previousContent: null };
    },
  },
  file_edit: {
    input: (args) => ({
      filePath: args.file_path,
      changes: changesOf(args).map(({ old_str, new_str, replace_all = false }) => {
        return { oldString: old_str, newString: new_str, replaceAll: replace_all };
      }),
    }),
    output: (value, args) => ({
      file: value.file ?? args.file_path,
      oldString: null,
      newString: null,
      occurrences: changesOf(args).map(({ old_str, new_str }) => {
        return { startLine: null, newStartLine: null, oldText: old_str, newText: new_str };
      }),
      previousContent: null,
    }),
  },
};

function effectOf({ name, input, items }: CallItem): NonNullable<CallSummary["effect"]> {
  const { effect } = summarizeCall(name, input);
  if (effect) return effect;
  if (items.some(({ type }) => type === "turn")) return ["subagent", "Asking", "Asked"];
  return [name.startsWith("process_") ? "process" : "tool", "Running", "Ran"];
}

export function effectDetail(call: CallItem) {
  const { name } = call;
  const [kind, verb, settledVerb] = effectOf(call);
  const args = fieldsOf(call.input);
  const { argument, subject } = summarizeCall(name, args);
  const message = (argument && subject) || name;
  const summary = `${verb} ${message}`;
  return {
    toolName: qualifiedName(name),
    kind,
    input: TRANSLATIONS[kind]?.input(args) ?? args,
    display: {
      summary,
      content: null,
      suffix: "",
      verb,
      message,
      settledVerb,
      settledMessage: message,
      statusText: verb,
    },
  };
}

/** How the call ended. `wasAsked` says whether an approver was asked about it, and answered. */
export function effectState(call: CallItem, { kind, display }: ReturnType<typeof effectDetail>, wasAsked: boolean) {
  const { name, output, startedAt, endedAt } = call;
  const durationMs = startedAt && endedAt ? endedAt - startedAt : 0;
  const skipped = call.state === "denied";
  const shown = (success: boolean, verb: string, text: string) => ({
    durationMs,
    display: { success, verb, message: text, warnings: [], approvalNote: null, suffix: "" },
    decision: skipped ? "skip" : "execute",
    approvalType: wasAsked ? "ask" : skipped ? "never" : "always",
    approvalSource: wasAsked ? "user" : skipped ? "never" : "config",
  });

  if (output.status === "completed") {
    const translation = isObject(output.value) ? TRANSLATIONS[kind] : undefined;
    return {
      status: "completed",
      output: translation?.output(fieldsOf(output.value), fieldsOf(call.input)) ?? output.value,
      outputText: textOfOutput(name, output),
      ...shown(!hasFailed(output), display.settledVerb, display.message),
    };
  }
  if (output.status !== "failed") {
    return { status: "cancelled", reason: "Interrupted", outputText: "", ...shown(false, "", "Interrupted") };
  }
  const error = { message: output.error, code: skipped ? "tool_denied" : "tool_failed" };
  return {
    status: "failed",
    error: { ...error, details: null },
    output: { type: "failure", content: [], error: { ...error, retryable: false } },
    outputText: "",
    ...shown(false, "", output.error),
  };
}

function textOfOutput(name: string, { value }: TaskOutput & { status: "completed" }): string {
  if (typeof value === "string") return value;
  const { stdout = "", stderr = "" } = fieldsOf(value);
  return name === "bash" ? `${stdout}${stderr}` : "";
}

function changesOf({ content }: JsonObject): JsonObject[] {
  return Array.isArray(content) ? content.map(fieldsOf) : [];
}

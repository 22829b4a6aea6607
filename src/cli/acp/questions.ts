/** Puts one run's callbacks to the editor's user. */

import type {
  AgentContext,
  ElicitationSchema,
  PermissionOption,
  SessionUpdate,
  ToolCallUpdate,
} from "@agentclientprotocol/sdk";
import {
  type ApprovalDecision,
  type ApprovalRequest,
  approvalChoices,
  type Callback,
  type Json,
  type JsonObject,
  MCP_ELICITATION,
  MCP_SIGN_IN,
  type McpElicitation,
  type RunOptions,
  type UserAnswers,
  type UserQuestions,
} from "../../index.js";
import { fieldsOf } from "../../support/json.js";
import { spelledOut } from "../../support/text.js";
import { parseDiff } from "../../support/unified-diff.js";
import type { Chat } from "../interactive/chat.js";
import { QuestionQueue } from "../interactive/question-queue.js";
import { aside, callIdOf, codeBlock, describeCall, diffContent } from "./updates.js";

/** What asking a question needs of an `EditorSession`. */
export interface Editor {
  readonly chat: Chat;
  readonly client: AgentContext;
  readonly hasForms: boolean;
  /** Sends the updates that have gathered so far, and then `more`. */
  sendUpdates(...more: SessionUpdate[]): void;
  cancel(): void;
}

export function callbackHandlers(editor: Editor): RunOptions {
  const queue = new QuestionQueue();
  return {
    onApproval: (request, signal) => queue.approve(request, signal, () => askApproval(editor, request, signal)),
    onCallback: (callback, signal) => queue.ask(signal, () => askUser(editor, callback, signal)),
  };
}

async function askApproval(
  editor: Editor,
  request: ApprovalRequest & { id: string },
  signal: AbortSignal,
): Promise<ApprovalDecision> {
  const { tool, arguments: args, preview, reason, id } = request;
  const { history, project } = editor.chat;
  const path = history.questions.find((question) => question.id === id)?.path ?? [id];
  const call = describeCall(callIdOf(path), tool, args, project.cwd);
  const diff = preview?.diff ? parseDiff(spelledOut(preview.diff)) : undefined;
  const file = call.locations?.[0]?.path;
  const shown =
    diff?.isWhole && file ? diffContent(diff, file) : [codeBlock(spelledOut(JSON.stringify(args, null, 2)))];
  const ways = approvalChoices(request);
  const content = reason ? [...shown, codeBlock(spelledOut(reason))] : shown;
  const chosen = await choose(
    editor,
    { ...call, title: spelledOut(call.title), content },
    ways.map(({ label }) => spelledOut(label)),
    signal,
  );
  return ways[chosen]?.decision ?? "deny";
}

/** The index of the chosen label, or -1 for a refusal. The first label allows once, and the others for longer. */
async function choose(
  editor: Editor,
  toolCall: ToolCallUpdate,
  labels: string[],
  signal: AbortSignal,
): Promise<number> {
  const allowing = labels.map(
    (name, index): PermissionOption => ({
      optionId: `allow-${index}`,
      name,
      kind: index === 0 ? "allow_once" : "allow_always",
    }),
  );
  const options: PermissionOption[] = [...allowing, { optionId: "deny", name: "Deny", kind: "reject_once" }];
  editor.sendUpdates();
  const { outcome } = await editor.client.request(
    "session/request_permission",
    { sessionId: editor.chat.id, toolCall, options },
    { cancellationSignal: signal, stopWaitingOnCancel: true },
  );
  if (outcome.outcome === "selected") return allowing.findIndex(({ optionId }) => optionId === outcome.optionId);
  editor.cancel();
  return -1;
}

async function askUser(editor: Editor, { id, name, input }: Callback, signal: AbortSignal): Promise<Json | undefined> {
  if (name === "ask_user_question") return askQuestions(editor, input as UserQuestions, signal);
  if (name !== MCP_SIGN_IN && name !== MCP_ELICITATION) return undefined;
  const { server, message = "Sign in", schema = {}, url } = input as Partial<McpElicitation>;
  const title = `${server}: ${message}`;
  if (!url) return fillForm(editor, title, schema, signal);
  const chosen = await choose(editor, { toolCallId: id, title, content: [codeBlock(url)] }, ["Show the link"], signal);
  const agreed = chosen === 0;
  if (agreed) editor.sendUpdates(aside(`Open <${new URL(url).href}> to go on.`));
  return name === MCP_SIGN_IN ? agreed : { action: agreed ? "accept" : "decline" };
}

async function askQuestions(editor: Editor, asked: UserQuestions, signal: AbortSignal): Promise<UserAnswers> {
  const fields = asked.questions.flatMap(({ question, options, multi_select, hide_other }, index) => {
    const labels = { type: "string", enum: options.map(({ label }) => label) };
    const description = options
      .flatMap((option) => (option.description ? `${option.label}: ${option.description}` : []))
      .join("\n");
    const choice = [
      `choice${index}`,
      { title: question, description, ...(multi_select ? { type: "array", items: labels } : labels) },
    ];
    return hide_other ? [choice] : [choice, [`other${index}`, { type: "string", title: "Something else" }]];
  });
  const schema = { type: "object", properties: Object.fromEntries(fields) };
  const { action, content } = await fillForm(editor, asked.content_preview ?? "The agent asks", schema, signal);
  if (action !== "accept") return { answers: [], cancelled: true };
  return {
    answers: asked.questions.map(({ question }, index) => {
      const { [`choice${index}`]: choice, [`other${index}`]: other } = fieldsOf(content);
      return { question, answer: [choice, other].flat().filter(Boolean).join(", "), is_other: Boolean(other) };
    }),
  };
}

async function fillForm(editor: Editor, message: string, schema: JsonObject, signal: AbortSignal): Promise<JsonObject> {
  if (!editor.hasForms) return { action: "decline" };
  editor.sendUpdates();
  const { action, content } = (await editor.client.request(
    "elicitation/create",
    { mode: "form", sessionId: editor.chat.id, message, requestedSchema: schema as ElicitationSchema },
    { cancellationSignal: signal, stopWaitingOnCancel: true },
  )) as { action: string; content?: JsonObject | null };
  return content ? { action, content } : { action };
}

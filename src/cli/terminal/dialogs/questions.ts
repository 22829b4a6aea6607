/** Dialogs for what the agent and its MCP servers ask of the user. */

import { spawn } from "node:child_process";
import {
  type Callback,
  type Json,
  type JsonObject,
  MCP_ELICITATION,
  MCP_SIGN_IN,
  type McpElicitation,
  type McpSignIn,
  type UserAnswers,
  type UserQuestions,
} from "../../../index.js";
import { fieldsOf } from "../../../support/json.js";
import type { Screen } from "../screen.js";
import { cyan, literal } from "../style.js";
import { type Choice, type Dialogs, paragraphs } from "./dialogs.js";

/** Undefined for a kind of callback that has no dialog. */
export async function askUser(dialogs: Dialogs, screen: Screen, { name, input }: Callback): Promise<Json | undefined> {
  if (name === "ask_user_question") return askQuestions(dialogs, input as UserQuestions);
  if (name === MCP_SIGN_IN) {
    const { server, url } = input as McpSignIn;
    return visit(dialogs, screen, `Sign in to ${server}?`, url);
  }
  if (name !== MCP_ELICITATION) return undefined;
  const { server, message, schema, url } = input as McpElicitation;
  const title = `The MCP server ${server} asks`;
  if (!url) return fillForm(dialogs, title, message, schema ?? {});
  return { action: (await visit(dialogs, screen, title, url, message)) ? "accept" : "decline" };
}

async function askQuestions(dialogs: Dialogs, { questions, content_preview }: UserQuestions): Promise<UserAnswers> {
  const answers: UserAnswers["answers"] = [];
  for (let asked = questions[0]; asked; asked = questions[answers.length]) {
    const { question, header = "Question", options, multi_select, hide_other } = asked;
    const title = questions.length > 1 ? `${header} (${answers.length + 1} of ${questions.length})` : header;
    const heading = { title, body: paragraphs(content_preview, question) };
    const choices: Choice<string | null>[] = options.map((option) => ({ ...option, value: option.label }));
    if (!hide_other) choices.push({ label: "Something else…", value: null });
    const chosen = await dialogs.chooseSome({ ...heading, choices, mode: multi_select ? "several" : undefined });
    if (!chosen) return { answers, cancelled: true };
    const is_other = chosen.includes(null);
    const typed = is_other ? await dialogs.text({ ...heading, escape: "back" }) : "";
    if (is_other && !typed) continue;
    answers.push({ question, answer: chosen.map((label) => label ?? typed).join(", "), is_other });
  }
  return { answers };
}

/** Whether the user agreed. The address is printed unbroken, so that it can be copied. */
async function visit(dialogs: Dialogs, screen: Screen, title: string, url: string, message?: string): Promise<boolean> {
  const choices = [
    { label: "Open it in my browser", value: "open" },
    { label: "I will open it myself", value: "print" },
    { label: "Not now", value: "decline" },
  ];
  const choice = (await dialogs.choose({ title, body: paragraphs(message, literal(url)), choices })) ?? "decline";
  if (choice === "decline") return false;
  screen.print(["", cyan(literal(url))]);
  if (choice === "open" && /^https?:\/\//.test(url)) {
    const opener = { darwin: "open", win32: "explorer" }[process.platform as string] ?? "xdg-open";
    // Without a browser, the printed address still serves.
    spawn(opener, [url], { stdio: "ignore", detached: true })
      .on("error", () => {})
      .unref();
  }
  return true;
}

async function fillForm(dialogs: Dialogs, title: string, message: string, schema: JsonObject): Promise<JsonObject> {
  const fields = Object.entries(fieldsOf(schema.properties));
  const choices = [
    { label: fields.length > 0 ? "Answer" : "Accept", value: "accept" },
    { label: "Decline", value: "decline" },
  ];
  const action = (await dialogs.choose({ title, body: paragraphs(message), choices })) ?? "cancel";
  if (action !== "accept") return { action };
  const content: JsonObject = {};
  for (const [name, field] of fields) {
    const required = Array.isArray(schema.required) && schema.required.includes(name);
    const value = await askField(dialogs, name, fieldsOf(field), required);
    if (value === undefined) return { action: "cancel" };
    if (value !== null) content[name] = value;
  }
  return { action, content };
}

/** Null for a field that is left empty. */
async function askField(
  dialogs: Dialogs,
  name: string,
  field: JsonObject,
  required: boolean,
): Promise<Json | undefined> {
  const { type, description, default: fallback } = field;
  const title = `${field.title ?? name}${required ? "" : " (optional)"}`;
  const about = [String(description ?? ""), fallback === undefined ? "" : `Default: ${fallback}`];
  const choices = choicesOf(type === "array" ? fieldsOf(field.items) : field);
  if (choices.length > 0) {
    if (!required) choices.push({ label: "Skip", value: null });
    const menu = { title, body: paragraphs(...about), choices };
    if (type !== "array") return dialogs.choose(menu);
    return (await dialogs.chooseSome({ ...menu, mode: "several" }))?.filter((value) => value !== null);
  }
  for (let problem = ""; ; ) {
    const text = await dialogs.text({ title, body: paragraphs(...about, problem) });
    if (text === undefined) return undefined;
    if (!text && (fallback !== undefined || !required)) return fallback ?? null;
    const isNumeric = type === "number" || type === "integer";
    if (text && !isNumeric) return text;
    if (text && (type === "integer" ? Number.isInteger : Number.isFinite)(Number(text))) return Number(text);
    problem = isNumeric ? `Give a ${type === "integer" ? "whole " : ""}number.` : "This one is required.";
  }
}

function choicesOf({ type, enum: values, oneOf, anyOf }: JsonObject): Choice<Json>[] {
  if (type === "boolean") return [true, false].map((value) => ({ label: value ? "Yes" : "No", value }));
  if (Array.isArray(values)) return values.map((value) => ({ label: String(value), value }));
  const titled = oneOf ?? anyOf;
  if (!Array.isArray(titled)) return [];
  return titled.map(fieldsOf).map(({ const: value = null, title }) => ({ label: String(title ?? value), value }));
}

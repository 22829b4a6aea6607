/** The slash commands. */

import { inspectMcp, mcpStatus } from "../../index.js";
import { inert } from "../../support/text.js";
import { modelAliases, requireModel } from "../config/models.js";
import { selectable } from "../config/profiles.js";
import { BUILT_IN_SKILLS, invocableSkills } from "../interactive/attachments.js";
import { Chat, THINKING_LEVELS } from "../interactive/chat.js";
import { inCommandTerms } from "../problems.js";
import { profileInForce } from "../project.js";
import { listSessions, sessionById } from "../sessions.js";
import type { App } from "./app.js";
import { askTrust, settleKey } from "./dialogs/first-run.js";
import { metersOf, shortPath } from "./input-view.js";
import { literal } from "./style.js";
import { rewind, showDiff } from "./undo.js";

export interface Command {
  name: string;
  description: string;
  /** What may follow the name. A command without a hint refuses an argument. */
  argumentHint?: string;
  /** It changes nothing, so it need not wait for a turn to end. */
  instant?: true;
  run(app: App, argument: string, signal: AbortSignal): unknown;
}

/**
 * The terminal's commands. During a turn the `instant` ones run at once, and the others wait for it to end. A command
 * that takes no argument is refused if it is given an argument.
 * - `/model` and `/agent` keep MCP servers and background processes running, unless the new profile has other servers,
 *   skills or subagents, or no tools. Choosing a profile also ends `bypass_tool_permissions`.
 * - `/thinking` holds until the user leaves, and `default` goes back to the configured level.
 * - `/copy` asks the terminal to copy (OSC 52) over SSH, or with no clipboard program.
 * - `/resume` shows the last 100 records. `/rewind` leaves the cost shown as it is.
 * - A skill named `init` or `review` takes the place of the built-in one.
 */
export const COMMANDS: readonly Command[] = [
  { name: "help", description: "List commands and keys", instant: true, run: help },
  { name: "model", argumentHint: "[alias]", description: "Change the model", run: chooseModel },
  { name: "thinking", argumentHint: "[level]", description: "Change how long the model thinks", run: chooseThinking },
  { name: "agent", argumentHint: "[name]", description: "Change the profile: what needs approval", run: chooseProfile },
  { name: "permissions", description: "List what you have allowed, and take it back", run: permissions },
  { name: "trust", description: "Use or ignore this folder's own configuration", run: chooseTrust },
  { name: "clear", description: "Start a new session", run: clear },
  {
    name: "compact",
    argumentHint: "[what to keep]",
    description: "Summarise the conversation to make room",
    run: compact,
  },
  { name: "resume", argumentHint: "[id]", description: "Open an earlier session", run: resume },
  { name: "fork", description: "Go on in a copy of this session", run: fork },
  { name: "rewind", description: "Go back to before one of your messages, files too", run: rewind },
  { name: "diff", description: "Show what this session has changed", run: showDiff },
  { name: "copy", description: "Copy the last reply", run: copy },
  { name: "mcp", description: "Show MCP servers and their tools", run: listServers },
  { name: "skills", description: "List skills", instant: true, run: listSkills },
  { name: "status", description: "Show the session, its tokens and its cost", instant: true, run: status },
  { name: "exit", description: "Leave", instant: true, run: (app) => app.quit() },
];

const KEYS: [string, string][] = [
  ["@path", "Attach a file"],
  ["!command", "Run a command yourself; the agent sees it with your next message"],
  ["Enter", "Send; during a turn, steer it"],
  ["Ctrl+J", "New line (also Shift+Enter, or \\ then Enter)"],
  ["Ctrl+G", "Write the message in your own editor"],
  ["Shift+Tab", "Next profile: accept-edits, plan (read-only), ask"],
  ["↑ ↓", "Earlier messages"],
  ["Esc", "Interrupt"],
  ["Ctrl+O", "Show the last call and its output in full"],
  ["Ctrl+C", "Clear the input, or interrupt; twice to leave"],
];

function help(app: App): void {
  app.list([
    ...COMMANDS.map(({ name, argumentHint = "", description }) => [`/${name} ${argumentHint}`, description] as const),
    ...BUILT_IN_SKILLS.map(({ name, description }) => [`/${name} [text]`, description] as const),
    ["/<skill>", "Use a skill"],
  ]);
  app.list(KEYS);
}

async function chooseModel(app: App, argument: string): Promise<void> {
  const { chat, dialogs } = app;
  const choices = modelAliases(chat.project).map((value) => choice(value, value === chat.model.alias));
  const alias = argument || (await dialogs.choose({ title: "Model", choices, mode: "search" }));
  if (!alias) return;
  const model = requireModel(chat.project, alias);
  if (!(await settleKey(dialogs, chat.project.home, model))) return;
  chat.model = model;
  app.say(`The model is now ${model.alias}.`);
}

async function chooseProfile(app: App, argument: string): Promise<void> {
  const { project } = app.chat;
  const choices = selectable(project.profiles).map(({ name, description }) => ({
    ...choice(name, name === profileInForce(project)),
    description,
  }));
  const name = argument || (await app.dialogs.choose({ title: "Profile", choices, mode: "search" }));
  if (!name) return;
  await app.chat.useProfile(name);
  app.say(`The profile is now ${app.chat.project.profile.name}.`);
}

async function chooseThinking(app: App, argument: string): Promise<void> {
  const { chat, dialogs } = app;
  const choices = THINKING_LEVELS.map((level) => choice(level, level === chat.thinking));
  const level = argument || (await dialogs.choose({ title: "Thinking", choices }));
  if (!level) return;
  chat.useThinking(level);
  app.say(`Thinking is now ${chat.thinking}. A model that lacks that level uses the nearest that it has.`);
}

async function chooseTrust(app: App): Promise<void> {
  const { chat, dialogs } = app;
  const trusted = await askTrust(dialogs, chat.project, "cancel");
  if (typeof trusted !== "boolean") return;
  await chat.useTrust(trusted);
  await app.switchTo(chat, { replay: false });
  const isUsed = chat.project.trust.state === "trusted";
  app.say(`This folder's configuration is ${isUsed ? "used" : "ignored"} from your next message on.`);
}

async function copy(app: App): Promise<void> {
  const reply = app.chat.history.items.filter((item) => item.type === "reply").findLast(({ text }) => text.trim());
  if (!reply) return app.say("There is no reply to copy.");
  // An escape code could end a paste early, and have a shell run the rest.
  const text = inert(reply.text);
  const { writeText } = await import("tinyclip");
  // Over SSH, this machine's clipboard is not the user's.
  const isCopied = !process.env.SSH_CONNECTION && (await succeeds(writeText(text)));
  if (!isCopied) app.screen.offerToClipboard(text);
  app.say(isCopied ? "Copied the last reply." : "Sent the last reply to your terminal's clipboard, if it allows that.");
}

function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}

async function permissions(app: App): Promise<void> {
  const choices = (await app.chat.grants()).map((value) => ({
    label: literal(value.name),
    description: value.scope,
    value,
  }));
  if (choices.length === 0) return app.say("You have allowed nothing beyond the profile and config.toml.");
  const chosen = await app.dialogs.choose({ title: "Allowed. Choose one to remove", choices, mode: "search" });
  if (!chosen) return;
  await chosen.remove();
  app.say(`Removed: ${chosen.name}`);
}

function choice(value: string, isCurrent: boolean): { label: string; value: string } {
  return { label: isCurrent ? `${value} (current)` : value, value };
}

async function clear(app: App): Promise<void> {
  await app.switchTo(new Chat(app.chat.project, app.extras, app.chat.model));
  app.say("This is a new session. /resume opens earlier ones.");
}

async function compact(app: App, instructions: string, signal: AbortSignal): Promise<void> {
  if (!(await app.chat.compact(instructions, signal))) app.say("There is nothing to summarise.");
}

async function resume(app: App, argument: string, signal: AbortSignal): Promise<void> {
  const { project, id: current } = app.chat;
  const choices = (await listSessions(project))
    .filter(({ id }) => id !== current)
    .map(({ id, metadata, updated_at }) => ({
      label: String(metadata.title || "Untitled"),
      description: `${ago(updated_at)} · ${id.slice(0, 8)}${metadata.imported ? " · from the original vibe" : ""}`,
      value: id,
    }));
  if (!argument && choices.length === 0) return app.say("This folder has no earlier sessions.");
  const id = argument || (await app.dialogs.choose({ title: "Resume a session", choices, mode: "search" }));
  if (!id) return;
  const stored = await sessionById(project, id);
  if (stored.id === current) return app.say("That is this session.");
  // The command line was about this session only if it is the one picked for a bare `--resume`.
  const meantForIt = app.flags.resume === true && app.chat === app.firstChat && !app.chat.session;
  await app.switchTo(await Chat.resume(project, app.extras, stored, { given: app.flags, meantForIt }));
  await app.finishTurn(signal);
}

async function fork(app: App): Promise<void> {
  const { chat } = app;
  if (!chat.session) return app.say("There is nothing to copy yet.");
  await app.switchTo(await chat.fork(), { replay: false });
  app.say(`You are in a copy. /resume ${chat.id.slice(0, 8)} goes back.`);
}

async function listServers(app: App): Promise<void> {
  const { project, session } = app.chat;
  if (Object.keys(project.mcps).length === 0) return app.say("No MCP servers. Add [[mcp_servers]] to config.toml.");
  const known = mcpStatus(session?.history ?? []);
  const servers = known.length > 0 ? known : await inspectMcp(project.mcps);
  const states = { ok: "connected", error: "unavailable", sign_in: "needs sign-in" };
  app.list(
    servers.map(({ name, status, tools, error }) => [
      name,
      `${states[status]}: ${error ? inCommandTerms(error) : tools.join(", ")}`,
    ]),
  );
}

function listSkills(app: App): void {
  const { project } = app.chat;
  const invocable = invocableSkills(project);
  if (project.skills.length === 0) app.say(`No skills. Add one as ${shortPath(project.home)}/skills/NAME/SKILL.md.`);
  else
    app.list(
      project.skills.map((skill) => [invocable.includes(skill) ? `/${skill.name}` : skill.name, skill.description]),
    );
}

function status(app: App): void {
  const { id, model, project, usage, session } = app.chat;
  const { context, cost } = metersOf(app.chat);
  const { input_tokens, cache_read_tokens, output_tokens } = usage;
  const [input, cached, output] = [input_tokens, cache_read_tokens, output_tokens].map((n) => n.toLocaleString("en"));
  app.list([
    ["Session", session ? id : "starts with your first message"],
    ["Folder", `${shortPath(project.cwd)} (${project.trust.state === "trusted" ? "trusted" : "not trusted"})`],
    ["Model", `${model.alias} (${model.provider})`],
    ["Thinking", app.chat.thinking],
    ["Profile", `${profileInForce(project)}${project.config.sandbox?.enabled ? ", in the isolated sandbox" : ""}`],
    ["Context", context],
    ["Tokens", `${input} in (${cached} cached), ${output} out`],
    ["Cost", cost || "unknown: the model has no price"],
  ]);
}

function ago(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / (24 * 60))} days ago`;
}

import type {
  AgentContext,
  ContentBlock,
  PromptResponse,
  SessionConfigOption,
  SessionModeState,
  SessionUpdate,
  StopReason,
} from "@agentclientprotocol/sdk";
import { type ErrorCode, RecordView, type TaskOutput, VibeError } from "../../index.js";
import { requireKey } from "../config/keys.js";
import { modelAliases, requireModel } from "../config/models.js";
import { allowsAllOf, selectable } from "../config/profiles.js";
import { invocableSkills, invokedSkill, parseCommand, partsOf } from "../interactive/attachments.js";
import { type Chat, THINKING_LEVELS } from "../interactive/chat.js";
import { usageError } from "../problems.js";
import { profileInForce } from "../project.js";
import { COMMANDS } from "./commands.js";
import { promptBlock } from "./from-editor.js";
import { callbackHandlers, type Editor } from "./questions.js";
import { aside, Updates } from "./updates.js";

/** Changes are gathered for this long. Sending each token would be costly, and nobody would see the difference. */
const GATHER_MS = 40;

const STOP_REASONS: Partial<Record<ErrorCode, StopReason>> = {
  step_limit: "max_turn_requests",
  no_progress: "max_turn_requests",
  token_limit: "max_tokens",
  output_truncated: "max_tokens",
  refusal: "refusal",
};

/** One session as an editor sees it. */
export class EditorSession implements Editor {
  readonly chat: Chat;
  readonly client: AgentContext;
  readonly hasForms: boolean;
  readonly #updates: Updates;
  /** Sent at the first prompt, since an editor may drop an update that comes before it knows the session's id. */
  readonly #warnings: string[];
  #turn: { cancel: AbortController; done: Promise<unknown> } | undefined;
  #sendTimer: NodeJS.Timeout | undefined;

  constructor(chat: Chat, client: AgentContext, { hasForms, replay }: { hasForms: boolean; replay: boolean }) {
    const { cwd, trust } = chat.project;
    this.chat = chat;
    this.client = client;
    this.hasForms = hasForms;
    this.#warnings = chat.takeWarnings();
    if (trust.ignored.length > 0) {
      this.#warnings.push(
        `This folder is not trusted: ${trust.ignored.join(", ")} ignored. Run vibe in it, and then /trust.`,
      );
    }
    this.#updates = new Updates(cwd);
    if (replay) this.#updates.gather(new RecordView().update(chat.session?.history ?? []), true);
    this.sendUpdates();
    chat.history.onChange = (events) => {
      this.#updates.gather(events);
      this.#sendTimer ??= setTimeout(() => this.sendUpdates(), GATHER_MS);
    };
    setImmediate(() => this.#send([this.#commands()]));
  }

  get id(): string {
    return this.chat.id;
  }

  settings(): Settings {
    return describeSettings(this.chat);
  }

  /**
   * A running turn keeps its old profile. So the turn is stopped if the old profile allows anything that the new one
   * does not.
   */
  async configure(option: string, value: string): Promise<void> {
    const { chat } = this;
    const before = profileInForce(chat.project);
    if (option === "mode") await chat.useProfile(value);
    else if (option === "model") chat.model = requireModel(chat.project, value);
    else if (option === "thought_level") chat.useThinking(value);
    else throw usageError(`There is no option "${option}". The options are mode, model and thought_level.`);
    // Every option is sent again, since a change of profile can change the model too.
    this.sendUpdates({ sessionUpdate: "config_option_update", configOptions: this.settings().configOptions });
    if (!this.#turn) return;
    const mayGoOn = allowsAllOf(profileInForce(chat.project), before, chat.project.profiles);
    if (!mayGoOn) this.cancel();
    this.sendUpdates(aside(`${mayGoOn ? "" : "The turn is stopped. "}${value} holds from your next message on.`));
  }

  async prompt(blocks: ContentBlock[], signal: AbortSignal): Promise<PromptResponse> {
    if (this.#turn?.cancel.signal.aborted) await this.#turn.done;
    if (this.#turn) throw usageError("This session is answering a prompt. Cancel it, or wait.");
    const cancel = new AbortController();
    const answer = this.#answer(blocks, AbortSignal.any([signal, cancel.signal]));
    const end = (): void => {
      this.#turn = undefined;
      this.sendUpdates(...this.#usage());
    };
    this.#turn = { cancel, done: answer.then(end, end) };
    try {
      return { stopReason: await answer };
    } catch (error) {
      if (cancel.signal.aborted) return { stopReason: "cancelled" };
      throw error;
    }
  }

  cancel(): void {
    this.#turn?.cancel.abort();
  }

  sendUpdates(...more: SessionUpdate[]): void {
    clearTimeout(this.#sendTimer);
    this.#sendTimer = undefined;
    this.#send([...this.#updates.take(), ...more]);
  }

  async close(): Promise<void> {
    this.cancel();
    await this.#turn?.done;
    await this.chat.close();
  }

  async #answer(blocks: ContentBlock[], signal: AbortSignal): Promise<StopReason> {
    const { chat } = this;
    const content = blocks.map((block) => promptBlock(block, chat.project));
    const { typed, attached } = partsOf(content);
    requireKey(chat.model);
    this.sendUpdates(...this.#warnings.splice(0).map(aside));
    const { name, argument = "" } = parseCommand(typed) ?? {};
    const command = COMMANDS.find((each) => each.name === name);
    if (command) {
      if (argument && !command.hint) throw usageError(`/${name} takes no argument.`);
      if (attached.length > 0) throw usageError(`/${name} takes no attachment.`);
      const text = await command.run(chat, argument.trim(), signal);
      if (text) this.sendUpdates({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
      return "end_turn";
    }
    const session = await chat.open(typed);
    this.sendUpdates(...chat.takeWarnings().map(aside));
    const prompt = [...content, ...invokedSkill(chat.project, typed)];
    return stopReasonOf((await session.runToCompletion(prompt, { ...callbackHandlers(this), signal })).output);
  }

  #commands(): SessionUpdate {
    const skills = invocableSkills(this.chat.project).map((skill) => ({ ...skill, hint: "anything to add" }));
    const availableCommands = [...COMMANDS, ...skills].map(({ name, description, hint }) => ({
      name,
      description,
      ...(hint && { input: { hint } }),
    }));
    return { sessionUpdate: "available_commands_update", availableCommands };
  }

  #usage(): SessionUpdate[] {
    const { history, model, usage } = this.chat;
    const size = model.model.contextWindow;
    const amount = usage.cost_usd;
    const cost = amount === null ? null : { amount, currency: "USD" };
    return size ? [{ sessionUpdate: "usage_update", used: history.contextTokens, size, cost }] : [];
  }

  /** Sending fails only once the editor has gone, which closes the session. */
  #send(updates: SessionUpdate[]): void {
    for (const update of updates) this.client.notify("session/update", { sessionId: this.id, update }).catch(() => {});
  }
}

function stopReasonOf(output: TaskOutput): StopReason {
  if (output.status !== "failed") return output.status === "completed" ? "end_turn" : "cancelled";
  const code = (output.code ?? "internal") as ErrorCode;
  const reason = STOP_REASONS[code];
  if (!reason) throw new VibeError(code, output.error);
  return reason;
}

/** What an editor's user can choose for a session: the profile, which is its mode, the model and its thinking. */
export interface Settings {
  modes: SessionModeState;
  configOptions: SessionConfigOption[];
}

function describeSettings({ project, model, thinking }: Chat): Settings {
  const currentModeId = profileInForce(project);
  const availableModes = selectable(project.profiles).map(({ name, description }) => ({ id: name, name, description }));
  const modeIds = availableModes.map(({ id }) => id);
  return {
    modes: { currentModeId, availableModes },
    configOptions: [
      select("mode", "Profile", currentModeId, modeIds),
      select("model", "Model", model.alias, modelAliases(project)),
      select("thought_level", "Thinking", thinking, THINKING_LEVELS),
    ],
  };
}

function select(
  id: "mode" | "model" | "thought_level",
  name: string,
  currentValue: string,
  values: string[],
): SessionConfigOption {
  const options = [...new Set([...values, currentValue])].map((value) => ({ value, name: value }));
  return { type: "select", id, category: id, name, currentValue, options };
}

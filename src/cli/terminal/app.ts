import { type Editor, visibleWidth } from "@earendil-works/pi-tui";
import type { PromptBlock, TextBlock } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import type { AgentExtras } from "../coding-agent/create-agent.js";
import { allowsAllOf } from "../config/profiles.js";
import { invocableSkills, invokedSkill, parseCommand } from "../interactive/attachments.js";
import { Chat } from "../interactive/chat.js";
import { type Project, profileInForce } from "../project.js";
import { COMMANDS } from "./commands.js";
import { createEditor, remember } from "./composer.js";
import { callbackHandlers } from "./dialogs/callbacks.js";
import { Dialogs, paragraphs } from "./dialogs/dialogs.js";
import { settleKey } from "./dialogs/first-run.js";
import { Folder } from "./folder.js";
import { InputView } from "./input-view.js";
import type { Screen } from "./screen.js";
import { runShellCommand } from "./shell-command.js";
import { accent, dim, oneLine, plain, wrap } from "./style.js";
import { Display } from "./transcript/display.js";
import { loadHighlighter } from "./transcript/markdown.js";
import { failure, notice, promptRows, wholeCallRows } from "./transcript/rows.js";

const CYCLED_PROFILES = ["plan", "ask", "accept-edits"];

/** From any profile outside the cycle, the next one is `plan`. */
function profileAfter(project: Project): string {
  const cycle = CYCLED_PROFILES.filter((name) => project.profiles.some((profile) => profile.name === name));
  return cycle[(cycle.indexOf(profileInForce(project)) + 1) % cycle.length] ?? "plan";
}

/** The chat in the terminal. It does one job at a time: a turn, a slash command or a shell command. */
export class App {
  chat: Chat;
  /** As the command line gave them. The chat's own follow its session and the user's choices. */
  readonly flags: Project["flags"];
  /** The chat that the app began with, before any was resumed or cleared. */
  readonly firstChat: Chat;
  readonly editor: Editor;
  readonly dialogs: Dialogs;
  readonly extras: AgentExtras = { notify: (message) => this.warn(message) };
  readonly quit: () => void;
  readonly screen: Screen;
  readonly #display: Display;
  readonly #folder: Folder;
  readonly #leaving: AbortSignal;
  #jobs: Promise<void> = Promise.resolve();
  #current: AbortController | undefined;
  /** The output of the user's `!` commands since their last message. It goes to the model with the next message. */
  #commandsRun: TextBlock[] = [];

  /** The app runs until `lifetime` aborts. */
  constructor(screen: Screen, project: Project, lifetime: AbortController) {
    this.screen = screen;
    this.flags = project.flags;
    this.#leaving = lifetime.signal;
    this.quit = () => lifetime.abort(0);
    this.dialogs = new Dialogs(screen, lifetime.signal);
    this.firstChat = new Chat(project, this.extras);
    this.chat = this.firstChat;
    this.#folder = new Folder(project);
    this.editor = createEditor(screen, project, this.#folder, () => [
      ...COMMANDS,
      ...invocableSkills(this.chat.project).map(({ name, description }) => ({
        name,
        description: oneLine(description, 200),
      })),
    ]);
    this.editor.onSubmit = (text) => {
      if (text) remember(this.editor, project, text);
      this.submit(text);
    };
    screen.view = new InputView(this);
    this.#display = new Display(screen);
  }

  get busy(): boolean {
    return this.#current !== undefined;
  }

  submit(text: string): void {
    const { name, argument = "" } = parseCommand(/^(exit|quit|:q)$/i.test(text) ? "/exit" : text) ?? {};
    const command = COMMANDS.find((each) => each.name === name);
    if (command && argument && !command.argumentHint) {
      this.warn(`/${name} takes no argument, so it was not run.`);
      this.editor.setText(text);
    } else if (command) {
      const run = async (signal: AbortSignal): Promise<void> => {
        this.#echo(text);
        await command.run(this, argument, signal);
      };
      if (command.instant) void run(this.#leaving);
      else this.enqueue(run, text);
    } else if (name && invokedSkill(this.chat.project, text).length === 0) {
      this.warn(`There is no /${name}. ${name === "undo" ? "/rewind goes back." : "/help lists the commands."}`);
      this.editor.setText(text);
    } else if (text.startsWith("!")) {
      this.enqueue((signal) => this.#runCommand(text, signal), text);
    } else if (text) this.send(text);
  }

  /** Steers the turn that is running, or else starts one. */
  send(text: string): void {
    const prompt = this.#promptOf(text);
    const startTurn = (): void => this.enqueue(async (signal) => this.#runTurn(text, await prompt, signal), text);
    const { session } = this.chat;
    if (!session?.running || this.#current?.signal.aborted) startTurn();
    else {
      prompt
        .then(async (content) => (await session.steer(content)) || startTurn())
        .catch((error: unknown) => this.#fail(error));
    }
  }

  /** Runs `job` after the jobs before it. Esc aborts its signal. While it waits, `typed` is shown as queued. */
  enqueue(job: (signal: AbortSignal) => Promise<void>, typed = ""): void {
    this.#display.waiting.push(typed);
    this.#jobs = this.#jobs.then(async () => {
      this.#display.waiting.shift();
      if (this.#leaving.aborted) return;
      this.#current = new AbortController();
      const { signal } = this.#current;
      this.#display.busy = true;
      await job(signal).catch((error: unknown) => (signal.aborted ? this.warn("Interrupted.") : this.#fail(error)));
      this.#current = undefined;
      this.#display.busy = false;
    });
  }

  readonly interrupt = (): void => this.#current?.abort();

  /**
   * Shift+Tab. A running turn keeps its old profile. So the turn is stopped if the old profile allows anything that the
   * next one does not.
   */
  cycleProfile(): void {
    const { project, session } = this.chat;
    if (session?.running && !allowsAllOf(profileAfter(project), profileInForce(project), project.profiles))
      this.interrupt();
    this.enqueue(() => this.chat.useProfile(profileAfter(this.chat.project)), this.busy ? "Shift+Tab" : "");
  }

  /** Ctrl+G. A turn goes on meanwhile, and its output shows afterwards. */
  async editOutside(): Promise<void> {
    this.screen.stop();
    try {
      const { editExternally } = await import("./external-editor.js");
      const text = await editExternally(this.editor.getExpandedText(), this.#leaving);
      if (text === undefined) this.warn("The editor failed, so the message stays as it was.");
      else this.editor.setText(plain(text));
    } catch (error) {
      this.#fail(error);
    }
    if (!this.#leaving.aborted) this.screen.start();
  }

  /** Shows `chat`, and closes the previous chat if that was another. With `replay`, its history is printed too. */
  async switchTo(chat: Chat, { replay = true } = {}): Promise<void> {
    if (chat.session) await loadHighlighter();
    const previous = this.chat;
    this.chat = chat;
    this.#commandsRun = [];
    this.#display.follow(chat.history, replay);
    for (const message of chat.takeWarnings()) this.warn(message);
    if (previous !== chat) await previous.close();
  }

  /** Offers to go on with a turn that a crash or a question left unfinished. */
  async finishTurn(signal: AbortSignal): Promise<void> {
    const { session, history } = this.chat;
    if (!session || !history.turn || history.turn.outcome) return;
    const goOn = await this.dialogs.choose({
      title: "The last turn is unfinished",
      body: paragraphs("A command that was running is not run again."),
      choices: [
        { label: "Go on with it", value: true },
        { label: "Cancel it", value: false },
      ],
      escape: "leave it",
    });
    if (goOn) await session.resumeToCompletion({ ...callbackHandlers(this.screen, this.chat, this.interrupt), signal });
    else if (goOn === false) await session.cancel();
  }

  showLastCall(): void {
    const call = this.chat.history.items.findLast((item) => item.type === "call");
    if (call) this.#display.print(["", ...wholeCallRows(call, this.screen.width)]);
  }

  get width(): number {
    return this.screen.width;
  }

  print(rows: string[]): void {
    this.#display.print(rows);
  }

  say(text: string): void {
    this.#display.print(wrap(plain(text), this.screen.width, "  ", dim));
  }

  warn(text: string): void {
    this.#display.print(notice(text, this.screen.width));
  }

  /** Prints names and their descriptions in two columns, or stacked where there is no room. */
  list(items: readonly (readonly [string, string])[]): void {
    const { width } = this.screen;
    const column = Math.max(...items.map(([name]) => visibleWidth(name))) + 2;
    const rows = items.flatMap(([name, text]) =>
      column > width / 2
        ? [...wrap(plain(name), width, "  ", accent), ...wrap(plain(text), width, "    ")]
        : wrap(plain(text), width, `  ${accent(plain(name).padEnd(column))}`),
    );
    this.#display.print(["", ...rows]);
  }

  async close(): Promise<void> {
    this.interrupt();
    await this.#jobs;
    this.#display.print([]);
    await Promise.all([this.chat.close(), this.#folder.close()]);
  }

  async #runTurn(text: string, prompt: PromptBlock[], signal: AbortSignal): Promise<void> {
    const { chat } = this;
    if (!(await settleKey(this.dialogs, chat.project.home, chat.model))) return this.editor.setText(plain(text));
    const [session] = await Promise.all([chat.open(text), loadHighlighter()]);
    for (const message of chat.takeWarnings()) this.warn(message);
    const handlers = callbackHandlers(this.screen, this.chat, this.interrupt);
    await session.runToCompletion([...prompt, ...this.#commandsRun.splice(0)], { ...handlers, signal });
  }

  async #promptOf(text: string): Promise<PromptBlock[]> {
    return [
      { type: "text", text },
      ...invokedSkill(this.chat.project, text),
      ...(await this.#folder.mentionedIn(text)),
    ];
  }

  async #runCommand(typed: string, signal: AbortSignal): Promise<void> {
    this.#echo(typed);
    this.#commandsRun.push(await runShellCommand(typed.slice(1).trim(), this.#folder, this.#display, signal));
  }

  #echo(text: string): void {
    this.#display.print(promptRows(text, this.screen.width));
  }

  #fail(error: unknown): void {
    this.#display.print(failure(messageOf(error), this.screen.width));
  }
}

/** `vibe` in a terminal. */
import { once } from "node:events";
import { basename } from "node:path";
import { shellWord } from "../../support/text.js";
import { type Flags, VERSION } from "../flags.js";
import { Chat } from "../interactive/chat.js";
import { usageError } from "../problems.js";
import { loadProject, type Project } from "../project.js";
import { findSession } from "../sessions.js";
import { enterWorkspace } from "../workspace.js";
import { App } from "./app.js";
import { Dialogs } from "./dialogs/dialogs.js";
import { askForKey, settleModel, settleTrust } from "./dialogs/first-run.js";
import { shortPath } from "./input-view.js";
import { withScreen } from "./screen.js";
import { accent, bold, dim, plain, wrap } from "./style.js";

/** Resolves with the exit code. */
export async function runTerminal(given: Flags): Promise<number> {
  requireTerminal("Interactive mode needs a terminal. Use -p/--prompt to run without one.");
  const flags = await enterWorkspace(given);
  const loaded = await loadProject(flags);
  let wantsTour = false;
  const code = await withScreen(async (screen, lifetime) => {
    screen.title = `vibe · ${basename(loaded.cwd)}`;
    screen.print(banner(loaded.cwd, screen.width));
    const dialogs = new Dialogs(screen, lifetime.signal);
    const settled = await settleTrust(dialogs, loaded);
    if (!settled) return 1;
    const stored = await findSession(settled);
    const project = stored ? settled : await settleModel(dialogs, settled);
    wantsTour = project === "tour";
    if (!project || project === "tour") return 1;

    const app = new App(screen, project, lifetime);
    try {
      await app.switchTo(stored ? await Chat.resume(project, app.extras, stored) : app.chat);
      const { ignored } = project.trust;
      if (ignored.length > 0)
        app.warn(`This folder is not trusted: ${ignored.join(", ")} ignored. /trust changes that.`);
      if (stored) app.enqueue((signal) => app.finishTurn(signal));
      if (flags.resume === true) app.submit("/resume");
      if (flags.initialPrompt?.trim()) app.send(flags.initialPrompt);
      if (!lifetime.signal.aborted) await once(lifetime.signal, "abort");
    } finally {
      await app.close();
    }
    const isStored = app.chat.session && project.keepsSessions;
    if (isStored) screen.print(["", `${dim("To go on:")} ${plain(resumeCommand(app.chat.project, app.chat.id))}`]);
    return 0;
  });
  return wantsTour ? (await import("./tour.js")).runTour() : code;
}

/** Asks for a key and saves it. Resolves with the exit code. */
export async function runSetup(flags: Flags): Promise<number> {
  requireTerminal("--setup needs a terminal. Set MISTRAL_API_KEY instead.");
  const { home, model } = await loadProject(flags);
  return withScreen(async (screen, { signal }) => {
    const file = await askForKey(new Dialogs(screen, signal), home, model);
    screen.print([file ? `The key is saved in ${plain(file)}.` : "No key was saved."]);
    return file ? 0 : 1;
  });
}

function banner(cwd: string, width: number): string[] {
  const title = `${bold(accent("vibe"))} ${dim(VERSION)}  ${plain(shortPath(cwd))}`;
  return [
    "",
    ...wrap(title, width, accent("▌ ")),
    ...wrap("/help · @file · !command · Shift+Tab to plan", width, accent("▌ "), dim),
  ];
}

function requireTerminal(complaint: string): void {
  if (!process.stdin.isTTY || !process.stdout.isTTY) throw usageError(complaint);
}

/**
 * The command that resumes a session. It repeats the flags, such as the server and the limits, except `--trust` and
 * `--auto-approve`, which the user should choose again.
 */
function resumeCommand({ flags, cwd }: Project, id: string): string {
  const each = (flag: string, values: string | number | string[] = []): string[] =>
    [values].flat().flatMap((value) => [flag, shellWord(String(value))]);
  return [
    `vibe --resume ${id.slice(0, 8)}`,
    ...each("--workdir", cwd === process.cwd() ? undefined : cwd),
    ...each("--add-dir", flags.addDir),
    ...each("--base-url", flags.baseUrl),
    ...each("--api-key-env", flags.apiKeyEnv),
    ...each("--agent", flags.agent),
    ...each("--thinking", flags.thinking),
    ...each("--system-prompt", flags.systemPrompt),
    ...each("--system-prompt-file", flags.systemPromptFile),
    ...each("--max-turns", flags.maxTurns),
    ...each("--max-price", flags.maxPrice),
    ...each("--max-tokens", flags.maxTokens),
    ...each("--enabled-tools", flags.enabledTools),
    ...each("--disabled-tools", flags.disabledTools),
    ...(flags.sandbox === true ? ["--sandbox"] : []),
  ].join(" ");
}

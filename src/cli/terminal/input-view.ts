import { homedir } from "node:os";
import { sep } from "node:path";
import { matchesKey, visibleWidth } from "@earendil-works/pi-tui";
import type { Chat } from "../interactive/chat.js";
import type { App } from "./app.js";
import { safePaste, type View } from "./screen.js";
import { accent, cyan, dim, oneLine, plain, red, yellow } from "./style.js";

/** The editor and the status line, and the keys that are not the editor's. */
export class InputView implements View {
  readonly #app: App;
  #aboutToLeave = false;

  constructor(app: App) {
    this.#app = app;
  }

  render(width: number): string[] {
    const { editor, chat } = this.#app;
    editor.borderColor = editor.getLines()[0]?.startsWith("!") ? yellow : dim;
    const [border = "", first = "", ...rest] = editor.render(width);
    const status = this.#aboutToLeave ? yellow(" Ctrl+C again to leave") : statusLine(chat, width);
    // Without their padding, rows do not wrap when the terminal narrows.
    return ["", border, first.replace(/^ /, accent("›")), ...rest, status].map((row) => row.trimEnd());
  }

  handleInput(data: string): void {
    const app = this.#app;
    const { editor } = app;
    const wasAboutToLeave = this.#aboutToLeave;
    this.#aboutToLeave = false;
    if (matchesKey(data, "ctrl+c")) {
      if (editor.getText()) editor.setText("");
      else if (wasAboutToLeave) app.quit();
      else {
        this.#aboutToLeave = !app.busy;
        app.interrupt();
      }
    } else if (matchesKey(data, "ctrl+d") && !editor.getText()) app.quit();
    else if (matchesKey(data, "escape") && !editor.isShowingAutocomplete()) app.interrupt();
    else if (matchesKey(data, "shift+tab")) app.cycleProfile();
    else if (matchesKey(data, "ctrl+g")) void app.editOutside();
    else if (matchesKey(data, "ctrl+o")) app.showLastCall();
    else editor.handleInput(matchesKey(data, "ctrl+j") ? "\n" : safePaste(data));
  }
}

export function metersOf({ history, model, usage }: Chat): { context: string; cost: string } {
  const used = history.contextTokens;
  const cost = usage.cost_usd;
  const window = model.model.contextWindow;
  return {
    context: window ? `${Math.round((100 * used) / window)}% of ${compactly(window)}` : `${compactly(used)} tokens`,
    cost: cost === null ? "" : `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`,
  };
}

/** As the screen narrows, the folder is dropped from the line first, and then the model. */
function statusLine(chat: Chat, width: number): string {
  const { model, project } = chat;
  const { context, cost } = metersOf(chat);
  const right = [context, cost].filter(Boolean).join(" · ");
  const room = width - visibleWidth(right) - 4;
  const { readsOnly } = project.profile;
  const unguarded = project.config.bypass_tool_permissions && !readsOnly;
  const profile = unguarded ? "auto-approve" : `${project.profile.name}${readsOnly ? " (read-only)" : ""}`;
  const variants = [
    [profile, model.alias, shortPath(project.cwd)],
    [profile, model.alias],
  ];
  const left =
    variants.map((parts) => plain(parts.join(" · "))).find((text) => visibleWidth(text) <= room) ??
    oneLine(profile, room);
  const gap = " ".repeat(Math.max(room - visibleWidth(left) + 2, 1));
  return ` ${(unguarded ? red : readsOnly ? cyan : dim)(left)}${gap}${dim(right)}`;
}

export function shortPath(path: string): string {
  const home = homedir();
  return `${path}${sep}`.startsWith(home + sep) ? `~${path.slice(home.length)}` : path;
}

function compactly(tokens: number): string {
  if (tokens < 1000) return String(tokens);
  return tokens < 1e6 ? `${Math.round(tokens / 1000)}k` : `${Number((tokens / 1e6).toFixed(1))}M`;
}

import { fuzzyFilter, Input, parseKey, visibleWidth } from "@earendil-works/pi-tui";
import { isLeaving, type Screen, safePaste, type View } from "../screen.js";
import { accent, bold, dim, oneLine, plain, wrap, yellow } from "../style.js";

/** Puts questions to the user. Each method resolves with undefined if the user leaves, or once `signal` aborts. */
export class Dialogs {
  readonly #screen: Screen;
  readonly #signal: AbortSignal | undefined;

  constructor(screen: Screen, signal?: AbortSignal) {
    this.#screen = screen;
    this.#signal = signal;
  }

  async choose<T>(options: MenuOptions<T>): Promise<T | undefined> {
    return (await this.chooseSome(options))?.[0];
  }

  chooseSome<T>(options: MenuOptions<T>): Promise<T[] | undefined> {
    return this.#show(new Menu(options));
  }

  text(options: Heading & { secret?: boolean }): Promise<string | undefined> {
    return this.#show(new TextField(options));
  }

  #show<T>(dialog: View & { onDone: (answer: T | undefined) => void }): Promise<T | undefined> {
    const screen = this.#screen;
    const signal = this.#signal;
    if (signal?.aborted) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const leave = (): void => dialog.onDone(undefined);
      dialog.onDone = (answer) => {
        signal?.removeEventListener("abort", leave);
        screen.dialog = undefined;
        screen.requestRender();
        resolve(answer);
      };
      signal?.addEventListener("abort", leave);
      screen.dialog = dialog;
      screen.requestRender();
    });
  }
}

/** Makes a dialog's body from texts that need not be safe to print. */
export function paragraphs(...texts: (string | undefined)[]): Heading["body"] {
  const text = plain(texts.filter(Boolean).join("\n\n"));
  return (width) => (text ? wrap(text, width) : []);
}

/** What is shown above a dialog's menu or text field: a title, and a body that is paged if it is long. */
interface Heading {
  title: string;
  /** Rows that are safe to print. */
  body?: ((width: number) => string[]) | undefined;
  /** What Esc does. Default: "cancel". */
  escape?: string;
}

export interface Choice<T> {
  label: string;
  description?: string | undefined;
  value: T;
}

interface MenuOptions<T> extends Heading {
  choices: readonly Choice<T>[];
  /** `several` lets Space tick choices. `search` filters a long list by what is typed. */
  mode?: "several" | "search" | undefined;
}

const MOST_CHOICES_SHOWN = 9;

abstract class Dialog<T> implements View {
  /** Gets undefined if the user leaves. */
  onDone: (answer: T | undefined) => void = () => {};
  readonly #heading: Heading;
  #body: { width: number; rows: string[] } | undefined;
  /** The first row of the body that is shown, and how many rows fit. */
  #top = 0;
  #page = 1;

  constructor(heading: Heading) {
    this.#heading = heading;
  }

  protected abstract readonly keys: string;
  protected abstract controls(width: number, height: number): string[];
  protected abstract press(data: string): void;

  render(width: number, height: number): string[] {
    const { title, body, escape: leaving = "cancel" } = this.#heading;
    if (this.#body?.width !== width) this.#body = { width, rows: body?.(width - 2) ?? [] };
    const { rows } = this.#body;
    const above = [accent("─".repeat(width)), ` ${bold(oneLine(title, width - 1))}`];
    const below = [...this.controls(width, height), ...wrap(`${this.keys} · Esc ${leaving}`, width, " ", dim)];
    const room = height - above.length - below.length - 2;
    if (rows.length === 0) return ["", ...above, ...below];
    if (rows.length <= room) return ["", ...above, "", ...rows.map((row) => ` ${row}`), "", ...below];

    this.#page = Math.max(room, 1);
    this.#top = Math.max(Math.min(this.#top, rows.length - this.#page), 0);
    const end = this.#top + this.#page;
    const place = yellow(` ${this.#top + 1}–${end} of ${rows.length} rows · PgUp PgDn or ← → for the rest`);
    return [...above, ...rows.slice(this.#top, end).map((row) => ` ${row}`), place, ...below];
  }

  handleInput(data: string): void {
    const key = parseKey(data);
    const arrowsPage = this instanceof Menu;
    if (isLeaving(data)) this.onDone(undefined);
    else if (key === "pageDown" || (key === "right" && arrowsPage)) this.#top += this.#page;
    else if (key === "pageUp" || (key === "left" && arrowsPage)) this.#top -= this.#page;
    else this.press(data);
  }
}

class Menu<T> extends Dialog<T[]> {
  protected readonly keys: string;
  readonly #options: MenuOptions<T>;
  readonly #search = new Input();
  readonly #ticked = new Set<Choice<T>>();
  #shown: readonly Choice<T>[];
  #at = 0;
  /**
   * Set when the user types words, such as "no" or a message. Until they press an arrow, Enter and digits are then
   * ignored, so that the typing cannot choose anything.
   */
  #hasStrayTyping = false;

  constructor(options: MenuOptions<T>) {
    super(options);
    this.#options = options;
    this.#shown = options.choices;
    const keys = { several: "Space tick · Enter confirm", search: "Type to filter · Enter choose" };
    this.keys = options.mode ? keys[options.mode] : "↑↓ Enter choose";
  }

  protected controls(width: number, height: number): string[] {
    const most = Math.max(Math.min(MOST_CHOICES_SHOWN, height >> 1), 1);
    const first = Math.max(Math.min(this.#at - (most >> 1), this.#shown.length - most), 0);
    const rows = this.#shown
      .slice(first, first + most)
      .flatMap((choice, index) => this.#rows(choice, first + index, width));
    if (this.#shown.length > most) rows.push(dim(`   ${this.#at + 1} of ${this.#shown.length}`));
    if (this.#search.getValue()) rows.unshift(` ${dim("Filter:")} ${plain(this.#search.getValue())}`);
    if (this.#hasStrayTyping)
      rows.push(...wrap("Typing does not answer this. Press ↑ or ↓ to choose.", width, " ", yellow));
    return rows;
  }

  #rows(choice: Choice<T>, index: number, width: number): string[] {
    const { mode } = this.#options;
    const { label, description = "" } = choice;
    const paint = index === this.#at ? accent : String;
    const pointer = index === this.#at ? " ❯ " : "   ";
    if (mode === "search") {
      const name = oneLine(label, Math.max(width - 5 - description.length, width >> 1));
      return [`${paint(pointer + name)}  ${dim(oneLine(description, width - 5 - visibleWidth(name)))}`];
    }
    const mark = mode === "several" ? `[${this.#ticked.has(choice) ? "x" : " "}]` : `${index + 1}.`;
    return wrap(
      `${paint(plain(label))}${description && `  ${dim(plain(description))}`}`,
      width,
      paint(`${pointer}${mark} `),
    );
  }

  protected press(data: string): void {
    const { mode, choices } = this.#options;
    const key = parseKey(data) ?? "";
    const total = this.#shown.length || 1;
    const current = this.#shown[this.#at];
    const numbered = /^[1-9]$/.test(key) ? choices[Number(key) - 1] : undefined;
    const ticked = key === "space" ? current : numbered;
    if (key === "up" || key === "down") {
      this.#at = (this.#at + (key === "up" ? total - 1 : 1)) % total;
      this.#hasStrayTyping = false;
    } else if (this.#hasStrayTyping) return;
    else if (key === "enter" && current) {
      const chosen = this.#ticked.size > 0 ? choices.filter((choice) => this.#ticked.has(choice)) : [current];
      this.onDone(chosen.map(({ value }) => value));
    } else if (mode === "search") {
      this.#search.handleInput(data);
      this.#shown = fuzzyFilter([...choices], this.#search.getValue(), ({ label }) => label);
      this.#at = 0;
    } else if (mode === "several" && ticked) {
      if (!this.#ticked.delete(ticked)) this.#ticked.add(ticked);
    } else if (numbered) this.onDone([numbered.value]);
    else this.#hasStrayTyping = true;
  }
}

class TextField extends Dialog<string> {
  protected readonly keys = "Enter confirm";
  readonly #input = new Input();
  readonly #secret: boolean;

  constructor(options: Heading & { secret?: boolean }) {
    super(options);
    this.#secret = options.secret === true;
    this.#input.focused = true;
    this.#input.onSubmit = (text) => this.onDone(text.trim());
  }

  protected controls(width: number): string[] {
    if (this.#secret) return [` > ${"•".repeat(this.#input.getValue().length)}`];
    return this.#input.render(width - 1).map((row) => ` ${row}`);
  }

  protected press(data: string): void {
    this.#input.handleInput(safePaste(data));
  }
}

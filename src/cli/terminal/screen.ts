import { constants } from "node:os";
import { CURSOR_MARKER, isKeyRelease, matchesKey, ProcessTerminal, visibleWidth } from "@earendil-works/pi-tui";
import { STOP_SIGNALS, WIND_DOWN_MS } from "../problems.js";
import { clip, oneLine, plain } from "./style.js";

/** The part at the bottom of the screen that takes the keyboard's input. */
export interface View {
  render(width: number, height: number): string[];
  handleInput(data: string): void;
}

const FRAME_MS = 25;
const LEAST_COLUMNS = 12;
const MOST_TITLE_COLUMNS = 80;

const SAVE_TITLE = "\x1b[22;0t";
/** A terminal that does not know this code is left with an empty title, and so shows its default. */
const RESTORE_TITLE = "\x1b[23;0t";
/** The terminal shows what is written between these two all at once, without flicker. */
const BEGIN_FRAME = "\x1b[?2026h";
const END_FRAME = "\x1b[?2026l";
const HIDE_CURSOR = "\x1b[?25l";
const RESET_STYLE = "\x1b[0m";
/**
 * Erases the cursor's row and all below it. It erases downwards from the second column, since doing so from the top
 * left corner would make tmux copy the screen into its scrollback.
 */
const ERASE_DOWN = "\r\x1b[2K\x1b[C\x1b[J\r";
const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";

/**
 * Finished lines go to the terminal's own scrollback, once. Only the few rows under them are ever redrawn, so a frame
 * costs the same however long the session. (The library's renderer keeps every line, and wipes the scrollback.)
 */
export class Screen {
  readonly terminal = new ProcessTerminal();
  /** Gives the unfinished rows that go above the view. It may also `print` the rows that have become final. */
  activity: (width: number) => string[] = () => [];
  view: View | undefined;
  /** Takes the view's place while it is set. */
  dialog: View | undefined;
  /** When the view last got a key. */
  typedAt = 0;
  /** The window's title. */
  title = "vibe";
  #isWaiting = false;
  #drawnTitle = "";
  #finished: string[] = [];
  #drawn: string[] = [];
  #cursor = { row: 0, column: 0 };
  #timer: NodeJS.Timeout | undefined;
  #drawnAt = 0;
  #drawnWidth = 0;
  #running = false;

  get width(): number {
    return Math.max(this.terminal.columns, LEAST_COLUMNS);
  }

  start(): void {
    this.#running = true;
    process.on("exit", this.stop);
    this.terminal.write(SAVE_TITLE);
    this.terminal.start(
      (data) => this.#handleInput(data),
      () => this.requestRender(),
    );
    this.requestRender();
  }

  /** Leaves the finished lines, and gives the terminal back as it was. */
  readonly stop = (): void => {
    if (!this.#running) return;
    this.#running = false;
    process.off("exit", this.stop);
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#paint([]);
    this.#showTitle("");
    this.terminal.write(RESTORE_TITLE);
    this.terminal.showCursor();
    this.terminal.stop();
  };

  /** Adds finished lines. They are written as they are, so the caller must have made outside text safe. */
  print(lines: readonly string[]): void {
    for (const line of lines) this.#finished.push(line);
    if (lines.length > 0) this.requestRender();
  }

  /** Rings the bell, and marks the title until `question` ends, so that a user in another window notices it. */
  async callUser<T>(question: () => Promise<T>): Promise<T> {
    this.#isWaiting = true;
    this.terminal.write("\x07");
    try {
      return await question();
    } finally {
      this.#isWaiting = false;
      this.requestRender();
    }
  }

  /** Asks the terminal itself to copy `text`. It may refuse, and does not say so. */
  offerToClipboard(text: string): void {
    this.terminal.write(`\x1b]52;c;${Buffer.from(text).toString("base64")}\x07`);
  }

  requestRender(): void {
    if (!this.#running) return;
    this.#timer ??= setTimeout(() => this.#draw(), Math.max(this.#drawnAt + FRAME_MS - performance.now(), 0));
  }

  #handleInput(data: string): void {
    if (isKeyRelease(data)) return;
    if (matchesKey(data, "ctrl+z") && process.platform !== "win32") {
      this.stop();
      process.kill(0, "SIGTSTP");
      this.start();
      return;
    }
    if (!this.dialog) this.typedAt = performance.now();
    (this.dialog ?? this.view)?.handleInput(data);
    this.requestRender();
  }

  #draw(): void {
    const { width } = this;
    const height = Math.max(this.terminal.rows - 1, 1);
    const rows = [...this.activity(width), ...((this.dialog ?? this.view)?.render(width, height) ?? [])];
    this.#showTitle(this.#isWaiting ? `? ${this.title} needs an answer` : this.title);
    this.#paint(rows.slice(-height).map((row) => clip(row, width)));
    this.#timer = undefined;
    this.#drawnAt = performance.now();
  }

  #showTitle(title: string): void {
    if (title !== this.#drawnTitle) this.terminal.write(`\x1b]0;${oneLine(title, MOST_TITLE_COLUMNS)}\x07`);
    this.#drawnTitle = title;
  }

  /**
   * Writes the finished lines, and then the `marked` rows in place of those that were drawn before. One of the rows may
   * have a marker where the cursor goes. Rows at the top that have not changed are not written again.
   */
  #paint(marked: string[]): void {
    const rows = marked.map((row) => row.replace(CURSOR_MARKER, ""));
    const finished = this.#finished.splice(0);
    const resized = this.#drawnWidth !== this.width;
    let kept = 0;
    if (finished.length === 0 && !resized) {
      while (kept < Math.min(rows.length, this.#drawn.length) - 1 && rows[kept] === this.#drawn[kept]) kept++;
    }
    const markedRow = marked.findIndex((row) => row.includes(CURSOR_MARKER));
    const lastRow = Math.max(rows.length - 1, 0);
    const cursor =
      markedRow < 0
        ? { row: lastRow, column: 0 }
        : { row: markedRow, column: visibleWidth(marked[markedRow]?.split(CURSOR_MARKER)[0] ?? "") };
    const written = [...finished, ...(rows.length > 0 ? rows.slice(kept) : [""])];
    this.terminal.write(
      [
        BEGIN_FRAME + HIDE_CURSOR,
        moveBy(kept - (resized ? this.#rowAfterReflow() : this.#cursor.row)),
        ERASE_DOWN,
        written.join(`${RESET_STYLE}\r\n`) + RESET_STYLE,
        moveBy(cursor.row - lastRow) + moveToColumn(cursor.column),
        END_FRAME,
      ].join(""),
    );
    this.#drawn = rows;
    this.#cursor = cursor;
    this.#drawnWidth = this.width;
  }

  /** The cursor's row after a resize. A terminal that narrows wraps the rows on show, which moves the cursor down. */
  #rowAfterReflow(): number {
    const { row, column } = this.#cursor;
    const heightOf = (line: string): number => Math.max(Math.ceil(visibleWidth(line) / this.width), 1);
    return this.#drawn.slice(0, row).reduce((sum, line) => sum + heightOf(line), Math.floor(column / this.width));
  }
}

function moveBy(rows: number): string {
  return rows === 0 ? "" : `\x1b[${Math.abs(rows)}${rows < 0 ? "A" : "B"}`;
}

function moveToColumn(column: number): string {
  return `\x1b[${column + 1}G`;
}

/**
 * Takes over the terminal for `work`, and gives it back however that ends.
 * `lifetime` aborts on a signal, with the exit code as its reason.
 */
export async function withScreen(
  work: (screen: Screen, lifetime: AbortController) => Promise<number>,
): Promise<number> {
  const screen = new Screen();
  const lifetime = new AbortController();
  const stopFor = (signal: NodeJS.Signals) => () => lifetime.abort(128 + constants.signals[signal]);
  for (const signal of STOP_SIGNALS) process.on(signal, stopFor(signal));
  // The terminal has gone.
  for (const stream of [process.stdin, process.stdout]) stream.on("error", stopFor("SIGHUP"));
  process.stdin.on("end", stopFor("SIGHUP"));
  const { signal } = lifetime;
  signal.addEventListener("abort", () => setTimeout(() => process.exit(signal.reason), WIND_DOWN_MS).unref());
  screen.start();
  try {
    const code = await work(screen, lifetime);
    return signal.aborted ? signal.reason : code;
  } finally {
    // Key releases and replies that are still on their way must not reach the shell.
    await screen.terminal.drainInput(200, 30);
    screen.stop();
  }
}

/** Input with the escape codes taken out of what was pasted. */
export function safePaste(data: string): string {
  if (!data.startsWith(PASTE_START)) return data;
  const pasted = data.slice(PASTE_START.length, -PASTE_END.length);
  return PASTE_START + plain(pasted.replace(/\r\n?/g, "\n")) + PASTE_END;
}

export function isLeaving(data: string): boolean {
  return matchesKey(data, "escape") || matchesKey(data, "ctrl+c");
}

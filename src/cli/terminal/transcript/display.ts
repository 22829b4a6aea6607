import type { LiveHistory } from "../../live-history.js";
import type { Screen } from "../screen.js";
import { accent, dim } from "../style.js";
import { queuedRows } from "./rows.js";
import { Transcript } from "./transcript.js";

const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const SPIN_MS = 100;

/** Draws a history on the screen as it grows. It reads the history at most once a frame, and only after a change. */
export class Display {
  /** What the user has typed that is waiting for the current job to end. */
  readonly waiting: string[] = [];
  readonly #screen: Screen;
  #transcript: Transcript | undefined;
  /** The unfinished rows as they were last laid out. Undefined once the history has changed. */
  #open: { width: number; rows: string[] } | undefined;
  #extra: () => string[] = () => [];
  #busySince: number | undefined;
  #spin: NodeJS.Timeout | undefined;

  constructor(screen: Screen) {
    this.#screen = screen;
    screen.activity = (width) => [
      ...this.#catchUp(),
      ...this.#extra(),
      ...this.waiting.filter(Boolean).flatMap((typed) => queuedRows(typed, width)),
      ...this.#spinner(width),
    ];
  }

  /** Without `replay`, what the history already holds counts as shown. */
  follow(history: LiveHistory, replay: boolean): void {
    this.#transcript = new Transcript(history);
    if (!replay) this.#transcript.read(this.#screen.width);
    history.onChange = () => this.#changed();
    this.#changed();
  }

  get width(): number {
    return this.#screen.width;
  }

  /** Shows work that is not in the history, such as a `!` command's output. `rows` is called for each frame. */
  showExtra(rows: () => string[]): void {
    this.#extra = rows;
    this.#screen.requestRender();
  }

  /** Prints below everything that the history holds so far. */
  print(rows: readonly string[]): void {
    this.#catchUp();
    this.#screen.print(rows);
  }

  set busy(busy: boolean) {
    this.#busySince = busy ? performance.now() : undefined;
    this.#changed();
  }

  #changed(): void {
    this.#open = undefined;
    this.#screen.requestRender();
  }

  /** Prints the rows that have become final, and returns those that are still open. */
  #catchUp(): string[] {
    if (!this.#transcript) return [];
    const { width } = this.#screen;
    if (this.#open?.width === width) return this.#open.rows;
    const { finished, open } = this.#transcript.read(width);
    this.#screen.print(finished);
    this.#open = { width, rows: open };
    return open;
  }

  /** The next frame is requested only while the spinner shows, so no frames are drawn while waiting for the user. */
  #spinner(width: number): string[] {
    clearTimeout(this.#spin);
    if (this.#busySince === undefined || this.#screen.dialog) return [];
    this.#spin = setTimeout(() => this.#screen.requestRender(), SPIN_MS);
    const elapsed = performance.now() - this.#busySince;
    const frame = SPINNER.charAt(Math.floor(elapsed / SPIN_MS) % SPINNER.length);
    const hint = width < 50 ? "Esc stops" : "Esc to interrupt";
    return ["", `${accent(frame)} Working ${dim(`${Math.floor(elapsed / 1000)}s · ${hint}`)}`];
  }
}

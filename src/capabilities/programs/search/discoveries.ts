import type { HistoryEntry } from "../../../protocol/record.js";
import type { Tool } from "../../../tools/tool.js";

/** The annotation of a search's result entry that lists the tools to declare from then on. */
export const LOADED_TOOLS = "loaded_tools";

/** What searches have found, read off the record. Compaction leaves the record whole, so it forgets none. */
export class Discoveries {
  /**
   * The tools' names, in the order in which they were first found. A higher number means that a tool was found more
   * recently.
   */
  readonly #found = new Map<string, number>();
  #finds = 0;
  #read = 0;
  #lastRead: HistoryEntry | undefined;

  /** Reads the entries that are new, and says whether anything may have changed. */
  update(history: readonly HistoryEntry[]): boolean {
    const before = this.#finds;
    const rewound = history[this.#read - 1]?.payload !== this.#lastRead?.payload;
    if (rewound) {
      this.#found.clear();
      this.#read = 0;
    }
    for (; history[this.#read]?.generation_status === "complete"; this.#read++) {
      const names = history[this.#read]?.annotations?.[LOADED_TOOLS];
      if (Array.isArray(names)) for (const name of names) this.#found.set(name, ++this.#finds);
    }
    this.#lastRead = history[this.#read - 1];
    return rewound || this.#finds > before;
  }

  /**
   * The `most` tools among `tools` that were found most recently. They are in the order in which they were first found,
   * so that a request's list of tools grows only at its end.
   */
  among(tools: ReadonlyMap<string, Tool>, most: number): Tool[] {
    const found = [...this.#found].filter(([name]) => tools.has(name));
    const latest = new Set(found.toSorted((a, b) => b[1] - a[1]).slice(0, Math.max(0, most)));
    return found.filter((find) => latest.has(find)).map(([name]) => tools.get(name) as Tool);
  }
}

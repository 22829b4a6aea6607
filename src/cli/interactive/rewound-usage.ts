/** What a session's rewound turns used. A rewind takes them out of the record, but the money stays spent. */
import { join } from "node:path";
import { addUsage, type Usage, usageOf } from "../../index.js";
import { readText, writePrivately } from "../config/files.js";
import type { Project } from "../project.js";

export class RewoundUsage {
  /** Undefined if sessions are not kept. */
  readonly #file: string | undefined;
  #total: Usage | undefined;

  constructor({ config, sessionFolder }: Project, sessionId: string) {
    const isKept = config.session_logging?.enabled !== false;
    this.#file = isKept ? join(sessionFolder, "..", "rewound", `${sessionId}.json`) : undefined;
  }

  get total(): Usage {
    const saved = this.#total || !this.#file ? undefined : readText(this.#file);
    this.#total ??= saved ? (JSON.parse(saved) as Usage) : usageOf([]);
    return this.#total;
  }

  add(usage: Usage): void {
    this.#total = addUsage(this.total, usage);
    if (this.#file) writePrivately(this.#file, JSON.stringify(this.#total));
  }
}

import type { Patch } from "../protocol/patches.js";
import type { SessionWriter } from "../stores/store.js";
import { messageOf, VibeError } from "../support/errors.js";

/** The store refused a write. The turn stays unfinished, so that it can be resumed. */
export class StoreFailure extends VibeError {}

/** The `append` of a writer that stores nothing. */
export function keepNothing(): void {}

const DONE = Promise.resolve();

/** Carries a session's patches to its listener at once, and to its store at each commit. */
export class Journal {
  /** Set only while someone listens, so that an unwatched token costs no patch. */
  listener: ((patch: Patch) => void) | undefined;
  readonly #writer: SessionWriter;
  #unsaved: Patch[] = [];
  #writing: Promise<void> | undefined;
  /** The one write that everyone shares who asked during the current one. */
  #next: Promise<void> | undefined;

  constructor(writer: SessionWriter) {
    this.#writer = writer;
  }

  get watched(): boolean {
    return this.listener !== undefined || this.#writer.publish !== undefined;
  }

  /** False while a patch would reach neither a store nor a listener, and need not be made. */
  get wanted(): boolean {
    return this.#writer.append !== keepNothing || this.listener !== undefined;
  }

  write(patch: Patch): void {
    this.#unsaved.push(patch);
    this.listener?.(patch);
  }

  /** For a change that a later write supersedes. */
  show(patch: Patch): void {
    this.listener?.(patch);
    this.#writer.publish?.(patch, () => this.commit());
  }

  /** Resolves once every write so far is durable. After a failure, the next commit tries the same patches again. */
  commit(): Promise<void> {
    if (this.#next) return this.#next;
    if (this.#writing) {
      const again = (): Promise<void> => {
        this.#next = undefined;
        return this.commit();
      };
      this.#next = this.#writing.then(again, again);
      return this.#next;
    }
    const patches = this.#unsaved;
    if (patches.length === 0) return DONE;
    this.#unsaved = [];
    try {
      const appending = this.#writer.append(patches);
      if (!appending) return DONE;
      this.#writing = appending.then(
        () => (this.#writing = undefined),
        (cause: unknown) => this.#fail(patches, cause),
      );
      return this.#writing;
    } catch (cause) {
      return this.#fail(patches, cause);
    }
  }

  #fail(patches: Patch[], cause: unknown): Promise<never> {
    this.#writing = undefined;
    this.#unsaved = patches.concat(this.#unsaved);
    return Promise.reject(
      new StoreFailure(cause instanceof VibeError ? cause.code : "store_failed", messageOf(cause), { cause }),
    );
  }
}

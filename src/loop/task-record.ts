import { mayAnswer } from "../protocol/events.js";
import { detach, openCallbacks, withoutDrafts } from "../protocol/history.js";
import type { Patch } from "../protocol/patches.js";
import type {
  Annotations,
  HistoryEntry,
  MessageEntry,
  TaskCallEntry,
  TaskOutput,
  TaskResultEntry,
  TextBlock,
  ThinkingBlock,
} from "../protocol/record.js";
import { checkPartSize, MAX_REPLY_CHARS, SessionSize } from "../session/session-size.js";
import type { SessionWriter } from "../stores/store.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";

/**
 * A handle for writing one history: the session's, or the one nested in a call. Every change emits its patch. A
 * generating entry is changed in place, so readers get copies of it. A complete entry never changes, and is shared.
 */
export class TaskRecord {
  readonly history: HistoryEntry[];
  readonly journal: Journal;
  readonly #path: string;
  readonly #isWritable: () => boolean;
  #sealed = false;

  constructor(history: HistoryEntry[], journal: Journal, path = "/history", isWritable = () => true) {
    this.history = history;
    this.journal = journal;
    this.#path = path;
    this.#isWritable = isWritable;
  }

  get writable(): boolean {
    return !this.#sealed && this.#isWritable();
  }

  /** Another handle on the same history, which can be sealed by itself. Each run of a turn writes through its own. */
  newHandle(): TaskRecord {
    return new TaskRecord(this.history, this.journal, this.#path, () => this.writable);
  }

  /** Makes this handle, and those made from it, refuse to write. */
  seal(): void {
    this.#sealed = true;
  }

  /** The history inside the result entry at `index`, writable until that entry is settled. */
  nested(index: number): TaskRecord {
    const path = `${this.#path}/${index}/payload/state/history`;
    return new TaskRecord(
      this.result(index).payload.state.history,
      this.journal,
      path,
      () => this.isOpen(index) && this.writable,
    );
  }

  result(index: number): TaskResultEntry {
    return this.history[index] as TaskResultEntry;
  }

  /** The call whose result entry is at `index`. */
  call(index: number): TaskCallEntry {
    return this.history[index - 1] as TaskCallEntry;
  }

  isOpen(index: number): boolean {
    return this.history[index]?.generation_status === "generating";
  }

  add(entry: HistoryEntry): number {
    this.#assertWritable();
    if (entry.type === "state") this.journal.size.checkUnlessSmall("A note", entry);
    else if (entry.type === "message") checkPartSize("A message", entry.payload.content);
    this.journal.size.count(entry);
    const index = this.history.push(entry) - 1;
    if (this.journal.needsPatches) this.#emit("add", "-", detach(entry));
    return index;
  }

  /** Adds a call and its open result entry, and returns the index of the result entry. */
  addCall(payload: TaskCallEntry["payload"], given?: TaskCallEntry["annotations"], redactedInput?: Json): number {
    const redaction = redactedInput === undefined ? undefined : { redacted_input: redactedInput };
    const annotations = redaction ? { ...given, ...redaction } : given;
    const { id, name, input } = payload;
    // Both entries hold the input.
    this.journal.size.check(`A call of ${name}`, [input, input]);
    if (payload.type === "callback" && !mayAnswer(payload)) this.journal.mayAwaitApprover = true;
    const call: TaskCallEntry = { type: "task_call", payload, generation_status: "complete" };
    this.add(annotations ? { ...call, annotations } : call);
    const state = { id, input, output: { status: "running" as const }, history: [] };
    return this.add({
      type: "task_result",
      payload: { id, name, state },
      generation_status: "generating",
      annotations: redaction ?? {},
    });
  }

  replace(index: number, entry: HistoryEntry): void {
    this.#assertWritable();
    if (entry.type === "message") checkPartSize("A message", entry.payload.content);
    this.journal.size.count(entry);
    this.history[index] = entry;
    if (this.journal.needsPatches) this.#emit("replace", index, detach(entry));
  }

  annotate(index: number, more: Annotations): void {
    this.#assertWritable();
    this.journal.size.count(more);
    let entry = this.history[index] as HistoryEntry;
    if (entry.generation_status === "complete") entry = this.history[index] = { ...entry };
    entry.annotations = entry.annotations ? Object.assign({}, entry.annotations, more) : more;
    if (this.journal.needsPatches) this.#emit("add", `${index}/annotations`, entry.annotations);
  }

  /** Completes a result entry, cancelling whatever is still open inside it. */
  settle(index: number, given: TaskOutput): void {
    const output = this.#fitted(given);
    this.journal.size.count(output);
    const entry = this.result(index);
    const { state } = entry.payload;
    if (state.history.length > 0) this.nested(index).cancelOpenEntries();
    this.annotate(index, { ended_at: Date.now() });
    state.output = output;
    entry.generation_status = "complete";
    if (!this.journal.needsPatches) return;
    this.#emit("replace", `${index}/payload/state/output`, output);
    this.#emit("replace", `${index}/generation_status`, "complete");
  }

  /** Completes every entry from `from` on. Open calls are cancelled, and a reply keeps the text that it has. */
  cancelOpenEntries(from = 0): void {
    for (let index = from, entry = this.history[index]; entry; entry = this.history[++index]) {
      if (entry.generation_status === "complete") continue;
      if (entry.type === "task_result") this.settle(index, { status: "canceled" });
      else this.replace(index, { ...withoutDrafts(entry), generation_status: "complete" });
    }
  }

  truncate(length: number): void {
    this.#assertWritable();
    while (this.history.length > length) {
      this.history.pop();
      this.journal.write({ op: "remove", path: `${this.#path}/${this.history.length}` });
    }
  }

  /** Appends text to a generating message. Watchers see it, but the store waits for `replace` and the whole text. */
  stream(index: number, delta: string): void {
    this.#assertWritable();
    const block = (this.history[index] as MessageEntry).payload.content[0] as TextBlock | ThinkingBlock;
    if ((block.type === "text" ? block.text : block.thinking).length + delta.length > MAX_REPLY_CHARS)
      throw new VibeError("output_truncated", `The reply ran past ${MAX_REPLY_CHARS} characters. Set maxTokens.`);
    if (block.type === "text") block.text += delta;
    else block.thinking += delta;
    if (!this.journal.watched) return;
    this.journal.show({ op: "append", path: `${this.#path}/${index}/payload/content/0/${block.type}`, value: delta });
  }

  /** Appends to the arguments of a call that the model is still writing, the one at `place` in the reply's drafts. */
  draft(index: number, place: number, name: string, delta: string): void {
    this.#assertWritable();
    const { payload } = this.history[index] as MessageEntry;
    const drafts = [...(payload.drafts ?? [])];
    if (place > drafts.length) return;
    const before = drafts[place];
    const path = `${this.#path}/${index}/payload/drafts`;
    // Watchers keep the lists that they are sent, so the list is copied and never changed.
    drafts[place] = { name, arguments: before?.arguments ?? "" };
    if (name !== before?.name) this.journal.show({ op: "add", path, value: [...drafts] });
    drafts[place] = { name, arguments: (before?.arguments ?? "") + delta };
    payload.drafts = drafts;
    if (delta) this.journal.show({ op: "append", path: `${path}/${place}/arguments`, value: delta });
  }

  /** Shows how a running call is going. Not stored, and ignored once the call is over. */
  progress(index: number, progress: Json): void {
    if (!this.isOpen(index) || !this.writable) return;
    const output = { status: "running" as const, progress };
    this.result(index).payload.state.output = output;
    this.journal.show({ op: "replace", path: `${this.#path}/${index}/payload/state/output`, value: output });
  }

  /** A result that is too large for the session becomes a failure, which tells the model that the tool did run. */
  #fitted(output: TaskOutput): TaskOutput {
    try {
      this.journal.size.checkUnlessSmall("It", output);
      return output;
    } catch (cause) {
      const error = `The tool ran, but its result was lost. ${messageOf(cause)}`;
      return { status: "failed", code: "result_lost", error };
    }
  }

  #emit(op: "add" | "replace", at: string | number, value: unknown): void {
    this.journal.write({ op, path: `${this.#path}/${at}`, value });
  }

  #assertWritable(): void {
    if (!this.writable) throw new VibeError("canceled", "This call or turn has already ended.");
  }
}

/** The store refused a write. The turn stays unfinished, so that it can be resumed. */
export class StoreFailure extends VibeError {}

/** The `append` of a writer that stores nothing. The journal recognises it, and then makes no patches. */
export function keepNothing(): void {}

const DONE = Promise.resolve();

/** Carries a session's patches to its listener at once, and to its store at each commit. */
export class Journal {
  /** Set only while someone listens, so that no patch is made for streamed text that nobody sees. */
  listener: ((patch: Patch) => void) | undefined;
  readonly size: SessionSize;
  /** Whether an approval that names roles may be open. Stores are told, so that approvers can list such sessions. */
  mayAwaitApprover = true;
  readonly #history: readonly HistoryEntry[];
  readonly #writer: SessionWriter;
  #unsaved: Patch[] = [];
  #writing: Promise<void> | undefined;
  /** The commit that follows the write under way. All commits that are asked for during that write share it. */
  #next: Promise<void> | undefined;

  constructor(writer: SessionWriter, history: readonly HistoryEntry[]) {
    this.size = new SessionSize(history);
    this.#history = history;
    this.#writer = writer;
  }

  /** Whether anyone sees streamed text and progress: a listener, or other processes through the store. */
  get watched(): boolean {
    return this.listener !== undefined || this.#writer.publish !== undefined;
  }

  /** False while a patch would reach neither a store nor a listener, and so need not be made. */
  get needsPatches(): boolean {
    return this.#writer.append !== keepNothing || this.listener !== undefined;
  }

  write(patch: Patch): void {
    this.#unsaved.push(patch);
    this.listener?.(patch);
  }

  /** Sends a patch to those who are watching, without storing it: a later write brings the finished value. */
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
      this.mayAwaitApprover &&= openCallbacks(this.#history).some((callback) => !mayAnswer(callback));
      const appending = this.#writer.append(patches, this.mayAwaitApprover);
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

export function newId(): string {
  return crypto.randomUUID();
}

/** 24 random hex digits, made once. With a counter after them, an id costs a tenth of a new UUID. */
let stem: string | undefined;
let count = 0x10000000;

/** A call's id in the record. It is unique whatever the provider sent, and `providerIdOf` gets that back from it. */
export function newCallId(providerId: string): string {
  stem ??= newId().replaceAll("-", "").slice(0, 24);
  return `llm:${JSON.stringify(providerId)}:${stem}${(count++).toString(16)}`;
}

export function providerIdOf(callId: string): string {
  return /^llm:"([^"\\]*)":\w+$/.exec(callId)?.[1] ?? callId;
}

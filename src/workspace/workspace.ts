/** The contract between sandboxes and the tools that use them. */
import type { MaybePromise } from "../support/async.js";

/** An open sandbox: the files and commands of one session. Paths are absolute, as its commands see them. */
export interface Workspace {
  readonly root: string;
  /** Further folders that count as inside the workspace. */
  readonly extraRoots: readonly string[];
  /** Nothing in it can reach the host, so its tools run without asking. */
  readonly isolated: boolean;
  /** Its shell is an interpreter: it has no real programs, and gives output only when a command ends. */
  readonly emulated?: boolean | undefined;
  /** What the model should know of the sandbox's rules, in a sentence or two. */
  readonly rules?: string | undefined;
  /** The same folders without the sandbox. With it, `bash` takes `outside_sandbox`, which needs approval. */
  readonly outside?: Workspace | undefined;
  readonly files: WorkspaceFiles;
  /** Starts a bash command. No process outlives the workspace. */
  spawn(command: string, options?: SpawnOptions): WorkspaceProcess;
  /** Starts ripgrep with these arguments. */
  ripgrep(args: readonly string[], options?: SpawnOptions): WorkspaceProcess;
}

/**
 * Reads and writes a workspace's files. Failures carry Node's `code`, such as `ENOENT`.
 *
 * The file tools are built on these. Their finer rules:
 * - Writes keep extended attributes and ACLs on Linux with GNU `cp`, and lose them elsewhere. `lines` gives where each
 *   change starts, for the first 20.
 * - `edit({ file_path, old_string, new_string })`, as Mistral's own command has it, is taken as `search_replace`.
 * - An `old_str` or a path that matches nothing may match the one text that looks the same: no-break spaces, curly
 *   quotes, hyphens, decomposed accents and trailing spaces do not count. What the edit does not change keeps the
 *   file's characters.
 * - A call that can only fail, such as an edit that matches nothing, fails without asking. The exceptions are a file
 *   that the model may not read freely, and a step with several writes, where one may depend on another. These ask
 *   without a diff.
 * - Several changes to one file in one step all land, in call order, or in the order of their approvals if those come
 *   later.
 * - A file is read in the encoding that its byte order mark names, else in `encoding`, else as UTF-8 if it is valid,
 *   else as Windows-1252. In the last case `read_file` says so, and the model can pass an `encoding` such as
 *   `shift_jis`. An edit is refused if the encoding cannot hold the new text, if it could split a character, or if it
 *   adds anything but ASCII while the encoding is in doubt.
 * - It learns of `column`, `encoding`, `offset` and `include_ignored` from the result that calls for one.
 *   `was_truncated` is set unless a call got all that it asked for.
 * - A glob without a slash matches names at any depth, and `!` negates it. It can have 1,000 characters, eight `{a,b}`
 *   groups, four `**`, and four `*` in each name.
 * - In `grep`, lines of `context` read `path:line-text`. Of a long run of them, the model is given the range in place
 *   of each number. If the search itself was approved, the rule or function that asked does not hide files again.
 *   `glob` shows those files' names, 500 to a page.
 */
export interface WorkspaceFiles {
  /** Follows symbolic links. For a path that does not exist yet, resolves its nearest existing ancestor. */
  resolve(path: string): Promise<string>;
  stat(path: string): Promise<FileInfo | undefined>;
  list(path: string): Promise<{ name: string; kind: FileInfo["kind"] }[]>;
  /** Reads in chunks, and stops when the caller does. */
  read(path: string): AsyncIterable<Uint8Array>;
  /** Atomic. Creates parent folders, and keeps an existing file's mode unless one is given. */
  write(path: string, content: Uint8Array, options?: { mode?: number | undefined }): Promise<void>;
}

/** What is at a path in a workspace. `size` is in bytes. */
export interface FileInfo {
  readonly kind: "file" | "directory" | "other";
  readonly size: number;
}

/** The options of `workspace.spawn`. */
export interface SpawnOptions {
  cwd?: string | undefined;
  /** Added to the workspace's environment. */
  env?: Readonly<Record<string, string>> | undefined;
  /** Keeps standard input open for `write`. It is closed by default. */
  interactive?: boolean | undefined;
  /** Lets the host program exit while the process runs, which ends the process. */
  background?: boolean | undefined;
  onOutput?: ((chunk: Uint8Array, stream: "stdout" | "stderr") => void) | undefined;
}

/**
 * A command that has been started in a workspace.
 *
 * A timeout, a cancelled turn and `process_stop` send SIGTERM to the command's process group. When that has ended, or a
 * second later, SIGKILL goes to what is left, and to its descendants in other groups. A job left with `&` runs on until
 * the session closes, and its output is discarded. On the host, one escapes only by leaving its process group and, on
 * Linux, also clearing its environment.
 *
 * In a worker thread of your own, the host's commands write to sockets, so use `>&2` in place of `> /dev/stderr`. While
 * `bash` runs, its progress is `{ output }`: the last 2,000 characters, at most ten times a second.
 */
export interface WorkspaceProcess {
  /**
   * The exit code, once all output has been delivered. A signal gives 128 plus its number, and a process that could
   * not start gives 127 with the reason on `stderr`. It never rejects.
   */
  readonly exited: Promise<number>;
  write(input: Uint8Array): MaybePromise<void>;
  endInput(): void;
  /** Ends the process and all that it started, politely and then by force. */
  stop(): Promise<void>;
}

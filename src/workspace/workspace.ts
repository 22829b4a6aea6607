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
  /** Starts ripgrep, 13 or later, with these arguments. */
  ripgrep(args: readonly string[], options?: SpawnOptions): WorkspaceProcess;
}

/** Reads and writes a workspace's files. Failures carry Node's `code`, such as `ENOENT`. */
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
 * the session closes, and its output is discarded. On the host, a job escapes only by leaving its process group and, on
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

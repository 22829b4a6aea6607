import { posix } from "node:path";
import type * as JustBash from "just-bash";
import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";
import { hiddenNames } from "../hidden-files.js";
import { existingFolder, optionalPackage } from "../local/host-setup.js";
import { CLOSED, unstartedProcess } from "../local/processes.js";
import type { OpenWorkspace } from "../sandbox.js";
import type { MemorySandboxOptions } from "../sandboxes.js";
import { type FileChange, trackChanges } from "./changes.js";
import { corrections } from "./corrections.js";
import { hidingFiles, memoryFiles } from "./files.js";
import { type Interpreter, type Job, startJob } from "./job.js";
import { ripgrepJob } from "./ripgrep.js";
import { shellFiles } from "./shell-files.js";
import { interpret } from "./shell-pool.js";

const ROOT = "/workspace";
/** Files are read whole, so their size is limited. */
const MOST_FILE_BYTES = 256 * 2 ** 20;
/** The total size of the files that a workspace holds in memory. */
const MOST_STORED_BYTES = 512 * 2 ** 20;

/** The workspace of a `memorySandbox`. */
export interface MemoryWorkspace extends OpenWorkspace {
  /** The files that differ from the sandbox's `root` and `files`, sorted by path. */
  changes(): Promise<FileChange[]>;
}

export async function openMemoryWorkspace(options: MemorySandboxOptions): Promise<MemoryWorkspace> {
  const library = optionalPackage("just-bash", "memorySandbox needs the just-bash package: npm install just-bash");
  const { createRequire } = process.getBuiltinModule("node:module");
  const justBash: typeof JustBash = createRequire(library)(library);
  const { Bash, InMemoryFs, OverlayFs } = justBash;
  const root = options.root === undefined ? undefined : await existingFolder(options.root);

  async function startingFiles(): Promise<JustBash.IFileSystem> {
    const fs: JustBash.IFileSystem = root
      ? new OverlayFs({ root, mountPoint: ROOT, maxFileReadSize: MOST_FILE_BYTES, maxMemoryBytes: MOST_STORED_BYTES })
      : new InMemoryFs({}, { maxTotalBytes: MOST_STORED_BYTES });
    for (const folder of [ROOT, "/tmp"]) await fs.mkdir(folder, { recursive: true });
    const files = memoryFiles(fs);
    for (const [path, content] of Object.entries(options.files ?? {})) {
      await files.write(posix.resolve(ROOT, path), Buffer.from(content));
    }
    return fs;
  }

  const [original, current] = [await startingFiles(), await startingFiles()];
  // Creating a shell adds /bin, /dev and /proc to the files. This shell is made only for that, and never runs.
  new Bash({ fs: current, cwd: ROOT, customCommands: corrections(justBash).commands });
  const { fs: tracked, changes } = trackChanges(original, current, ROOT);
  const hasHiddenName = hiddenNames(options.allowSecretFiles);
  // A file that the session made itself is no secret from it.
  const isHidden = async (path: string): Promise<boolean> =>
    hasHiddenName(posix.relative(ROOT, path)) && (await original.stat(path).catch(() => {}))?.isFile === true;
  const fs = hidingFiles(tracked, isHidden);

  const interpreter: Interpreter = async (script, signal) => {
    const warnings = new Set<string>();
    const files = shellFiles(fs, (reason) => warnings.add(`bash: ${reason}\n`));
    // As on the host, a number becomes text, and a variable with no value stays unset.
    const variables = Object.entries({ ...options.env, ...script.env }).filter(([, value]) => value !== undefined);
    const env = Object.fromEntries(variables.map(([name, value]) => [name, String(value)]));
    const outcome = await interpret({ library, owner: fs, script: { ...script, env }, files, signal });
    return { ...outcome, stderr: outcome.stderr + [...warnings].join("") };
  };
  const running = new Set<WorkspaceProcess>();
  let closed = false;

  function start(job: Job, given: SpawnOptions = {}): WorkspaceProcess {
    if (closed) return unstartedProcess(CLOSED, given);
    const child = startJob(interpreter, job, { ...given, cwd: given.cwd ?? ROOT });
    running.add(child);
    void child.exited.then(() => running.delete(child));
    return child;
  }

  return {
    root: ROOT,
    extraRoots: [],
    isolated: true,
    emulated: true,
    rules:
      "Secret files such as .env are hidden. grep -r skips names that start with a dot: use the grep tool for those.",
    files: memoryFiles(fs),
    changes,
    spawn: (command, given) => start(async ({ run, print }) => print(await run(command)), given),
    ripgrep: (args, given) => start(ripgrepJob(args, fs), given),
    async close() {
      closed = true;
      await Promise.all(Array.from(running, (child) => child.stop()));
    },
  };
}

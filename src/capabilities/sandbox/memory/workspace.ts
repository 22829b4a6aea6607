import { posix } from "node:path";
import type { IFileSystem } from "just-bash";
import { VibeError } from "../../../support/errors.js";
import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";
import { existingFolder } from "../local/host-setup.js";
import { CLOSED, unstartedProcess } from "../local/processes.js";
import type { OpenWorkspace } from "../sandbox.js";
import type { MemorySandboxOptions } from "../sandboxes.js";
import { type FileChange, trackChanges } from "./changes.js";
import { memoryFiles, withNullDevice } from "./files.js";
import { type Job, startJob } from "./job.js";
import { pausingLoops, withPauses } from "./pauses.js";
import { ripgrepJob } from "./ripgrep.js";

const ROOT = "/workspace";
/** Enough for a loop to reach its own limit of 100,000 rounds. */
const MOST_COMMANDS = 200_000;
/** A file is read whole. */
const MOST_FILE_BYTES = 256 * 2 ** 20;

export interface MemoryWorkspace extends OpenWorkspace {
  /** The files that differ from the sandbox's `root` and `files`, sorted by path. */
  changes(): Promise<FileChange[]>;
}

export async function openMemoryWorkspace(options: MemorySandboxOptions): Promise<MemoryWorkspace> {
  const { Bash, InMemoryFs, OverlayFs, parse } = await import(/* webpackIgnore: true */ "just-bash").catch((cause) => {
    throw new VibeError("unavailable", "memorySandbox needs the just-bash package: npm install just-bash", { cause });
  });
  const root = options.root === undefined ? undefined : await existingFolder(options.root);

  async function startingFiles(): Promise<IFileSystem> {
    const fs: IFileSystem = root
      ? new OverlayFs({ root, mountPoint: ROOT, maxFileReadSize: MOST_FILE_BYTES })
      : new InMemoryFs();
    for (const folder of [ROOT, "/tmp"]) await fs.mkdir(folder, { recursive: true });
    const files = memoryFiles(fs);
    for (const [path, content] of Object.entries(options.files ?? {})) {
      await files.write(posix.resolve(ROOT, path), Buffer.from(content));
    }
    return fs;
  }

  const { fs, changes } = trackChanges(await startingFiles(), withNullDevice(await startingFiles()), ROOT);
  const pausing = withPauses(fs);
  const executionLimits = { maxCommandCount: MOST_COMMANDS };
  const bash = new Bash({ fs: pausing, cwd: ROOT, env: { ...options.env }, executionLimits });
  bash.registerTransformPlugin(pausingLoops(parse));
  const running = new Set<WorkspaceProcess>();
  let closed = false;

  function start(job: Job, given: SpawnOptions = {}): WorkspaceProcess {
    if (closed) return unstartedProcess(CLOSED, given);
    const child = startJob(bash, job, given);
    running.add(child);
    void child.exited.then(() => running.delete(child));
    return child;
  }

  return {
    root: ROOT,
    extraRoots: [],
    isolated: true,
    emulated: true,
    files: memoryFiles(fs),
    changes,
    spawn: (command, given) => start(async ({ run, print }) => print(await run(command)), given),
    ripgrep: (args, given) => start(ripgrepJob(args, pausing), given),
    async close() {
      closed = true;
      await Promise.all(Array.from(running, (child) => child.stop()));
    },
  };
}

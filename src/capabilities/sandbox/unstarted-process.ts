import type { MaybePromise } from "../../support/async.js";
import type { SpawnOptions, WorkspaceProcess } from "../../workspace/workspace.js";

export const CLOSED = "The workspace is closed.";

/** Reports a failure to start as a shell would. */
export function unstartedProcess(reason: MaybePromise<string>, { onOutput }: SpawnOptions): WorkspaceProcess {
  const exited = Promise.resolve(reason).then((text) => {
    onOutput?.(Buffer.from(`${text}\n`), "stderr");
    return 127;
  });
  return { exited, write() {}, endInput() {}, stop: async () => void (await exited) };
}

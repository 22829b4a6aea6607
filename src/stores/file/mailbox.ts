/** Messages between the processes that share a folder. Each has a folder of its own, which the others drop files into. */

import { mkdir, readdir, readFile, rename, rm, rmdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseJson } from "../../support/json.js";
import type { Mailbox } from "../store.js";

/** A network file system gives no notice of changes, so the folder is polled: often while there is traffic. */
const POLL_MS = { busy: 10, quiet: 150 };
const BUSY_FOR_MS = 500;
/** A process rewrites this file to show that it is alive. If it has long stopped doing so, its folder is removed. */
const ALIVE = "alive";
const HEARTBEAT_MS = 10_000;
const SILENCE_MS = 60_000;
const SUFFIX = ".json";

export async function openMailbox(root: string, address: string, hear: (message: unknown) => void): Promise<Mailbox> {
  const own = join(root, address);
  let sent = 0;
  let beatAt = 0;
  let busyUntil = 0;
  let timer: NodeJS.Timeout | undefined;
  let polling: Promise<void> | undefined;
  let closed = false;

  async function beat(): Promise<void> {
    beatAt = Date.now();
    // Not recursively, so that this does not bring back a store that has been removed.
    for (const folder of [root, own]) await mkdir(folder, { mode: 0o700 }).catch(() => {});
    await writeFile(join(own, ALIVE), "", { mode: 0o600 });
  }

  async function collect(): Promise<void> {
    if (Date.now() - beatAt > HEARTBEAT_MS) await beat();
    for (const name of (await readdir(own)).filter((each) => each.endsWith(SUFFIX)).sort()) {
      const message = parseJson(await readFile(join(own, name), "utf8"));
      await rm(join(own, name));
      busyUntil = Date.now() + BUSY_FOR_MS;
      if (message !== undefined) hear(message);
    }
  }

  function pollSoon(): void {
    clearTimeout(timer);
    if (closed || polling) return;
    const poll = (): void => {
      // A failure is a lost message, which senders are ready for.
      polling = collect()
        .catch(() => {})
        .then(() => {
          polling = undefined;
          pollSoon();
        });
    };
    timer = setTimeout(poll, Date.now() < busyUntil ? POLL_MS.busy : POLL_MS.quiet).unref();
  }

  async function deliver(to: string, text: string): Promise<void> {
    const path = join(root, to, `${address}-${String(sent++).padStart(16, "0")}`);
    await writeFile(path, text, { mode: 0o600 });
    await rename(path, path + SUFFIX);
    const wasQuiet = Date.now() >= busyUntil;
    busyUntil = Date.now() + BUSY_FOR_MS;
    if (wasQuiet) pollSoon();
  }

  async function deliverIfAlive(to: string, text: string): Promise<void> {
    const { mtimeMs } = await stat(join(root, to, ALIVE));
    if (Date.now() - mtimeMs < SILENCE_MS) await deliver(to, text);
    else await rm(join(root, to), { recursive: true });
  }

  await beat();
  pollSoon();
  return {
    async send(to, message) {
      const text = JSON.stringify(message);
      if (to !== undefined) return deliver(to, text);
      const others = (await readdir(root)).filter((name) => name !== address);
      await Promise.allSettled(others.map((other) => deliverIfAlive(other, text)));
    },
    async close() {
      closed = true;
      clearTimeout(timer);
      await polling;
      await rm(own, { recursive: true, force: true, maxRetries: 3 });
      await rmdir(root).catch(() => {});
    },
  };
}

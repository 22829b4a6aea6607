/**
 * The guest is the program inside an isolated sandbox. It does all the file work and starts all the commands, so the
 * kernel confines both.
 */
import { once } from "node:events";
import { writeSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";
import { localFiles } from "../local/files.js";
import { type Argv, LocalProcesses } from "../local/processes.js";
import { BARE_TUNNEL, encodeFrame, readFrames } from "./frames.js";

export type Operations = ReturnType<typeof operationsFor>;
type GuestRequest = { id: number; operation: keyof Operations; args: unknown[] };
/** A reply with `stream` carries output. Any other is the last for its request. */
export type GuestReply = {
  id: number;
  stream?: "stdout" | "stderr";
  value?: unknown;
  error?: { message: string; code?: string | undefined };
};

const processes = new LocalProcesses(process.cwd(), () => ({}));
// The running commands and open files, by the keys that the host gave them.
const children = new Map<number, WorkspaceProcess>();
const readers = new Map<number, AsyncIterator<Uint8Array>>();

function operationsFor(id: number, body: Uint8Array) {
  const { resolve, stat, list } = localFiles;
  return {
    ping() {},
    bridge,
    resolve,
    stat,
    list,
    write: (path: string, options: { mode?: number | undefined }) => localFiles.write(path, body, options),
    /** Sends the next chunk as output. Returns whether there was one. */
    async read(key: number, path: string) {
      const reader = readers.get(key) ?? localFiles.read(path)[Symbol.asyncIterator]();
      readers.set(key, reader);
      const { done, value } = await reader.next();
      if (!done) send({ id, stream: "stdout" }, value);
      return !done;
    },
    async endRead(key: number) {
      await readers.get(key)?.return?.();
      readers.delete(key);
    },
    run(key: number, argv: Argv, options: SpawnOptions) {
      const child = processes.start(argv, { ...options, onOutput: (chunk, stream) => send({ id, stream }, chunk) });
      children.set(key, child);
      void (child.groupEnded ?? child.exited).then(() => children.delete(key));
      return child.exited;
    },
    input: (key: number) => children.get(key)?.write(body),
    endInput: (key: number) => children.get(key)?.endInput(),
    stop: (key: number) => children.get(key)?.stop(),
    close: () => processes.close(),
  };
}

/**
 * Listens on the sandbox's loopback, forwards each connection to the host's proxy, and returns the port. If `port` is
 * given, it listens there, and the proxy forwards each connection to the same port of the host's loopback.
 */
async function bridge(proxySocket: string, port?: number): Promise<number> {
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const proxy = connect({ path: proxySocket, allowHalfOpen: true });
    if (port) proxy.write(`CONNECT 127.0.0.1:${port} HTTP/1.1\r\nHost: 127.0.0.1\r\n${BARE_TUNNEL}: 1\r\n\r\n`);
    pipeline(client, proxy, () => {});
    pipeline(proxy, client, () => {});
  });
  await once(server.listen(port ?? 0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** Blocks while the host is behind, which holds back a command that prints faster than the host reads. */
function send(reply: GuestReply, body?: Uint8Array): void {
  const frame = encodeFrame(reply, body);
  for (let sent = 0; sent < frame.length; ) sent += writeSync(1, frame, sent);
}

// Renamed, so that a command's `pkill node` does not end the guest.
process.title = "vibe-guest";
// By default this signal opens a debugging port.
process.on("SIGUSR1", () => {});
process.stdin.on("close", () => processes.close().finally(() => process.exit()));
readFrames<GuestRequest>(process.stdin, Infinity, async ({ id, operation, args }, body) => {
  try {
    send({ id, value: await Reflect.apply(operationsFor(id, body)[operation], undefined, args) });
  } catch (error) {
    const { message, code } = error as NodeJS.ErrnoException;
    send({ id, error: { message, code } });
  }
});

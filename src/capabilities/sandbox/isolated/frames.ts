/** A frame is one message between the host and the guest: two lengths, then that much JSON and that many raw bytes. */
import type { Readable } from "node:stream";

/** With this header, the guest asks the proxy for a tunnel without the usual HTTP reply at its start. */
export const BARE_TUNNEL = "x-bare-tunnel";
const PREFIX_BYTES = 8;
const NO_BYTES = new Uint8Array();

export function encodeFrame(message: object, body: Uint8Array = NO_BYTES): Buffer {
  const json = Buffer.from(JSON.stringify(message));
  const prefix = Buffer.allocUnsafe(PREFIX_BYTES);
  prefix.writeUInt32BE(json.length, 0);
  prefix.writeUInt32BE(body.length, 4);
  return Buffer.concat([prefix, json, body]);
}

/** Destroys the stream, with an error, at a frame that is malformed or over `mostBytes`. */
export function readFrames<Message>(
  stream: Readable,
  mostBytes: number,
  onFrame: (message: Message, body: Buffer) => void,
): void {
  let prefix: Buffer | null = null;
  stream.on("readable", () => {
    try {
      for (prefix ??= stream.read(PREFIX_BYTES); prefix; prefix = stream.read(PREFIX_BYTES)) {
        const jsonBytes = prefix.readUInt32BE(0);
        const size = jsonBytes + prefix.readUInt32BE(4);
        if (size > mostBytes) throw new Error(`A message of ${size} bytes is over the limit of ${mostBytes}.`);
        const frame: Buffer | null = stream.read(size);
        if (!frame) return;
        onFrame(JSON.parse(frame.toString("utf8", 0, jsonBytes)), frame.subarray(jsonBytes));
      }
    } catch (error) {
      stream.destroy(error as Error);
    }
  });
}

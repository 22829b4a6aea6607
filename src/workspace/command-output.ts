/** A command's output, in fixed memory. Only the bytes that are shown are ever decoded. */

/** The most UTF-8 bytes that one UTF-16 code unit can take. */
const MOST_BYTES_PER_CHAR = 3;
/**
 * How much is kept of an output that is several times over its limit. Most of such an output is lost anyway, and
 * folding megabytes of it would take far more memory.
 */
const MOST_FLOOD_BYTES = 1_000_000;

export type ShownOutput = {
  stdout: string;
  stderr: string;
  /** The middle of the output was left out. */
  was_truncated?: true;
};

export class CommandOutput {
  /** Whether anything has been added since the last `take`. */
  hasMore = false;
  readonly #maxChars: number;
  readonly #streams: { stdout: StreamEnds; stderr: StreamEnds };

  /** `maxChars` limits what one `take` gives, counted as JSON. */
  constructor(maxChars: number) {
    this.#maxChars = maxChars;
    this.#streams = { stdout: new StreamEnds(maxChars), stderr: new StreamEnds(maxChars) };
  }

  add(chunk: Uint8Array, stream: "stdout" | "stderr"): void {
    this.#streams[stream].add(chunk);
    this.hasMore = true;
  }

  /** Gives the output so far, and forgets it. */
  take(): ShownOutput {
    const shown = this.#cutToFit();
    for (const stream of Object.values(this.#streams)) stream.clear();
    this.hasMore = false;
    return shown;
  }

  /** Cuts the streams until they fit as JSON. Each stream gets at least half of the room, if it needs that much. */
  #cutToFit(): ShownOutput {
    const { stdout, stderr } = this.#streams;
    const total = stdout.length + stderr.length;
    const mayFit = total <= this.#maxChars * MOST_BYTES_PER_CHAR;
    let bytes = mayFit ? total : Math.min(this.#maxChars, MOST_FLOOD_BYTES);
    while (true) {
      const roomBeside = (other: StreamEnds): number => Math.max(bytes / 2, bytes - other.length);
      const cut = { stdout: stdout.text(roomBeside(stderr)), stderr: stderr.text(roomBeside(stdout)) };
      const chars = JSON.stringify(cut).length;
      if (chars <= this.#maxChars || bytes === 0) return bytes < total ? { ...cut, was_truncated: true } : cut;
      bytes = Math.floor(bytes * Math.min(this.#maxChars / chars, 0.98));
    }
  }
}

/** Keeps all of a stream while it may still fit in `maxChars`, and after that only its two ends. */
class StreamEnds {
  /** How many bytes have been added, including those that were not kept. */
  length = 0;
  readonly #endBytes: number;
  #kept = Buffer.alloc(0);
  #used = 0;

  constructor(maxChars: number) {
    this.#endBytes = Math.ceil(maxChars / 2) + MOST_BYTES_PER_CHAR;
  }

  add(chunk: Uint8Array): void {
    this.length += chunk.length;
    for (let at = 0; at < chunk.length; ) {
      if (this.#used === this.#kept.length) this.#makeRoom(chunk.length - at);
      const piece = chunk.subarray(at, at + this.#kept.length - this.#used);
      this.#kept.set(piece, this.#used);
      this.#used += piece.length;
      at += piece.length;
    }
  }

  clear(): void {
    this.#kept = Buffer.alloc(0);
    this.length = this.#used = 0;
  }

  /** All the text, or about `bytes` from its two ends with a mark between them. */
  text(bytes: number): string {
    const kept = this.#kept.subarray(0, this.#used);
    if (this.length <= bytes) return kept.toString();
    const half = Math.floor(bytes / 2);
    const head = kept.subarray(0, characterStart(kept, half));
    const tail = kept.subarray(characterStart(kept, kept.length - half));
    return `${head}\n[... ${this.length - head.length - tail.length} bytes omitted ...]\n${tail}`;
  }

  #makeRoom(wanted: number): void {
    const most = 2 * this.#endBytes * MOST_BYTES_PER_CHAR;
    if (this.#used < most) {
      // It grows in big steps, because untouched memory costs nothing, while each outgrown buffer does.
      const grown = Buffer.allocUnsafe(Math.min(16 * this.#used + wanted, most));
      this.#kept.copy(grown);
      this.#kept = grown;
    } else {
      this.#kept.copyWithin(this.#endBytes, this.#used - this.#endBytes);
      this.#used = 2 * this.#endBytes;
    }
  }
}

/** Steps back from `at` to the first byte of the UTF-8 character there. */
export function characterStart(bytes: Uint8Array, at: number): number {
  const continuesCharacter = (byte = 0): boolean => (byte & 0xc0) === 0x80;
  let start = at;
  while (at - start < 3 && continuesCharacter(bytes[start])) start--;
  return Math.max(start, 0);
}

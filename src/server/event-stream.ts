/**
 * Responses that are written only as fast as they are read. A record's entries never change, so a response needs only a
 * reference to them. They are turned into text a piece at a time, so a reader that stalls holds just one piece.
 */

/** As the second argument of `JSON.stringify`: `conceal`, or nothing for a caller who may see everything. */
export type Replacer = ((this: Record<string, unknown>, key: string, part: unknown) => unknown) | undefined;

export const PIECE_CHARS = 32 * 1024;
const KEEP_ALIVE_MS = 15_000;
/** A reader that takes nothing for this long is cut off, which frees the version of the history that it was reading. */
const STALL_MS = 120_000;
const JSON_HEADERS = { "content-type": "application/json", "cache-control": "no-store" };
const EVENT_HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no",
};

/** An object or a list takes about as much memory as this many characters, however little is in it. */
const CHARS_PER_OBJECT = 32;

/** About how many characters `value` has. Counting stops soon after `limit`. */
export function charsOf(value: unknown, limit = Infinity): number {
  if (typeof value === "string") return value.length + 3;
  if (typeof value !== "object" || value === null) return 8;
  let chars = CHARS_PER_OBJECT;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    chars += (typeof key === "string" ? key.length + 3 : 0) + charsOf(value[key as keyof object], limit - chars);
    if (chars > limit) break;
  }
  return chars;
}

function isSmall(value: unknown): boolean {
  return charsOf(value, PIECE_CHARS) <= PIECE_CHARS;
}

/** The JSON text of `value`, in pieces. */
export function* jsonPieces(value: unknown, replacer: Replacer): Generator<string> {
  if (isSmall(value)) yield JSON.stringify(value ?? null, replacer);
  else if (typeof value === "string") {
    yield '"';
    for (let at = 0; at < value.length; at += PIECE_CHARS)
      yield JSON.stringify(value.slice(at, at + PIECE_CHARS)).slice(1, -1);
    yield '"';
  } else {
    const parent = value as Record<string, unknown>;
    const isList = Array.isArray(value);
    let separator = "";
    yield isList ? "[" : "{";
    for (const index of isList ? value.keys() : Object.keys(parent)) {
      const part = replacer ? replacer.call(parent, String(index), parent[index]) : parent[index];
      if (part === undefined && !isList) continue;
      yield isList ? separator : `${separator}${JSON.stringify(index)}:`;
      yield* jsonPieces(part, replacer);
      separator = ",";
    }
    yield isList ? "]" : "}";
  }
}

/** A server-sent event, in pieces. */
export function* frameOf(event: { type: string }, replacer: Replacer, id?: string): Generator<string> {
  yield `${id ? `id: ${id}\n` : ""}event: ${event.type}\ndata: `;
  yield* jsonPieces(event, replacer);
  yield "\n\n";
}

/** A JSON reply. A large one is sent in pieces, from a source that passes through `watched` first. */
export function jsonResponse(value: object, replacer: Replacer, watched: (source: TextSource) => TextSource): Response {
  if (isSmall(value)) return new Response(JSON.stringify(value, replacer), { headers: JSON_HEADERS });
  return new Response(bodyOf(watched(sourceOf(jsonPieces(value, replacer)))), { headers: JSON_HEADERS });
}

export interface TextSource {
  /** Called when reading starts. `wake` says that `read` may have more. Returns what to do when reading stops. */
  start(wake: () => void): () => void;
  /** The pieces of what is new, which may be none, or `undefined` once the stream is over. */
  read(): IterableIterator<string> | undefined;
}

/** A source that gives `pieces`, and then ends. */
export function sourceOf(pieces: IterableIterator<string>): TextSource {
  const unread = [pieces];
  return { start: () => () => {}, read: () => unread.pop() };
}

export function eventResponse(source: TextSource, headers: Record<string, string> = {}): Response {
  return new Response(bodyOf(source), { headers: { ...EVENT_HEADERS, ...headers } });
}

/**
 * Reads from `source` only while the reader waits for more. It sends a comment meanwhile, to keep the connection open.
 */
function bodyOf(source: TextSource): ReadableStream<Uint8Array> {
  type Controller = ReadableStreamDefaultController<Uint8Array>;
  let stop: (() => void) | undefined;
  let pieces: Iterator<string> | undefined;
  let isReaderWaiting = false;
  let stalledMs = 0;

  function begin(controller: Controller): () => void {
    const tick = setInterval(() => {
      stalledMs += KEEP_ALIVE_MS;
      if (isReaderWaiting) send(controller, ":\n\n");
      else if (stalledMs > STALL_MS) end(controller);
    }, KEEP_ALIVE_MS).unref();
    const release = source.start(() => send(controller));
    return () => {
      stop = () => {};
      isReaderWaiting = false;
      pieces = undefined;
      clearInterval(tick);
      release();
    };
  }

  function end(controller: Controller): void {
    stop?.();
    controller.close();
  }

  function nextChunk(): string {
    let text = "";
    for (let next = pieces?.next(); next && !next.done; next = pieces?.next()) {
      text += next.value;
      if (text.length >= PIECE_CHARS) break;
    }
    return text;
  }

  function send(controller: Controller, filler = ""): void {
    if (!isReaderWaiting) return;
    let text = nextChunk();
    if (!text) {
      pieces = source.read();
      text = nextChunk() || filler;
    }
    if (!pieces) end(controller);
    else if (text) {
      isReaderWaiting = false;
      controller.enqueue(Buffer.from(text));
    }
  }

  const pull = (controller: Controller): void => {
    stop ??= begin(controller);
    isReaderWaiting = true;
    stalledMs = 0;
    send(controller);
  };
  // Nothing is read ahead, so a response that nobody reads holds nothing.
  return new ReadableStream<Uint8Array>({ pull, cancel: () => stop?.() }, { highWaterMark: 0 });
}

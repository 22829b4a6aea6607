import type { Client } from "pg";

/** An empty payload says only that something may have changed. Every listener gets one after a lost connection. */
export type Listener = (payload: string) => void;

const RECONNECT_MS = 500;
/** The connection is pinged this often, or one that died silently would never be noticed. */
const PING_MS = 15_000;

type Socket = Client & { ref(): void; unref(): void };

/** LISTEN for any number of channels on one connection, which keeps the process alive only while someone listens. */
export class Channels {
  readonly #connect: () => Promise<Client>;
  readonly #listeners = new Map<string, Set<Listener>>();
  #client: Socket | undefined;
  /** Statements run one after another. */
  #queue: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  /** @internal Its declaration would need the types of an optional package. */
  constructor(connect: () => Promise<Client>) {
    this.#connect = connect;
  }

  /** Resolves with a function that stops listening. While the database is away, it resolves all the same. */
  async listen(channel: string, listener: Listener): Promise<() => void> {
    const listeners = this.#listeners.get(channel) ?? new Set();
    this.#listeners.set(channel, listeners.add(listener));
    await (listeners.size === 1 ? this.#run(`LISTEN ${channel}`) : this.#queue);
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(channel);
      void this.#run(`UNLISTEN ${channel}`);
    };
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#queue;
    clearTimeout(this.#timer);
    this.#client?.ref();
    await this.#client?.end();
    this.#wakeAll();
  }

  #run(statement: string): Promise<void> {
    this.#queue = this.#queue.then(async () => {
      if (this.#closed) return;
      try {
        this.#client?.ref();
        if (this.#client) await this.#client.query(statement);
        else if (this.#listeners.size > 0) await this.#open();
      } catch {
        this.#drop(this.#client);
      }
      this.#schedule();
    });
    return this.#queue;
  }

  async #open(): Promise<void> {
    const client = (await this.#connect()) as Socket;
    this.#client = client;
    client.on("error", () => this.#drop(client));
    client.on("notification", ({ channel, payload = "" }) => {
      for (const listener of this.#listeners.get(channel) ?? []) listener(payload);
    });
    await client.query(Array.from(this.#listeners.keys(), (channel) => `LISTEN ${channel};`).join(""));
    this.#wakeAll();
  }

  #drop(client: Socket | undefined): void {
    if (!client || client !== this.#client) return;
    this.#client = undefined;
    client.end().catch(() => {});
    this.#schedule();
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    if (this.#closed) return;
    if (this.#listeners.size === 0) this.#client?.unref();
    else this.#timer = setTimeout(() => this.#run("SELECT"), this.#client ? PING_MS : RECONNECT_MS);
  }

  #wakeAll(): void {
    for (const listeners of this.#listeners.values()) for (const listener of listeners) listener("");
  }
}

/** PostgreSQL takes payloads below 8,000 bytes. */
const PART_CHARS = 7_900;

/** A list as the payloads of notifications. Send them in one statement, so that they arrive together. */
export function partsOf(items: readonly unknown[]): string[] {
  const text = Buffer.from(JSON.stringify(items)).toString("base64");
  const count = Math.ceil(text.length / PART_CHARS);
  return Array.from(
    { length: count },
    (_, at) => `${count - at - 1} ${text.slice(at * PART_CHARS, (at + 1) * PART_CHARS)}`,
  );
}

/** Joins the parts of a message, which arrive together. Each starts with the number of parts after it. */
export class PartReceiver<Item> {
  #text = "";

  reset(): void {
    this.#text = "";
  }

  take(payload: string): Item[] {
    const [following, part] = payload.split(" ");
    this.#text += part;
    if (following !== "0") return [];
    const text = this.#text;
    this.reset();
    try {
      return JSON.parse(Buffer.from(text, "base64").toString());
    } catch {
      // This reader began to listen between two parts.
      return [];
    }
  }
}

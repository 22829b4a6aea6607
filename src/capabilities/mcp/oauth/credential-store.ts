/** Keeps tokens and unfinished sign-ins in memory or in private files. They never enter a session's record. */
import { hash, randomUUID } from "node:crypto";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type {
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { type FileLock, lock } from "../../../stores/file/file-lock.js";
import { queuesByKey } from "../../../support/async.js";
import { BoundedMap } from "../../../support/bounded-map.js";
import type { McpOAuthOptions } from "../config.js";

/** What the client library learns in the course of a flow. */
export interface Grant {
  client?: StoredOAuthClientInformation | undefined;
  discovery?: OAuthDiscoveryState | undefined;
  tokens?: StoredOAuthTokens | undefined;
  /** The scopes that were asked for. A token response need not repeat them. */
  scope?: string | undefined;
  redirectUrl?: string | undefined;
  state?: string | undefined;
  verifier?: string | undefined;
  authorizationUrl?: string | undefined;
}

export interface Credentials {
  granted?: Grant | undefined;
  /** The sign-in that is waiting for a person. If it went wrong, it holds only its `state` and the `failure`. */
  pending?: (Grant & { failure?: string }) | undefined;
}

/** There is no telling whether a session will come back, so past this many, the least recently written are dropped. */
const MOST_IN_MEMORY = 10_000;
/** Longer than a request to an authorization server may take. */
const LOCK_WAIT_MS = 60_000;
const LOCK_POLL_MS = 50;
const inMemory = new BoundedMap<Credentials>(MOST_IN_MEMORY);
const oneAtATime = queuesByKey(1);

export class CredentialStore {
  readonly #directory: string | undefined;
  readonly #name: string;
  readonly #owner: () => string;

  constructor(url: URL, { tokenDirectory, clientId }: McpOAuthOptions, owner: () => string) {
    this.#directory = tokenDirectory && resolve(tokenDirectory);
    this.#name = hash("sha256", JSON.stringify([url.href, clientId]));
    this.#owner = owner;
  }

  /** The path of the file, or the key in memory. */
  get #key(): string {
    return this.#directory ? join(this.#directory, `${this.#name}.json`) : `${this.#name}/${this.#owner()}`;
  }

  async read(): Promise<Credentials> {
    if (!this.#directory) return structuredClone(inMemory.get(this.#key) ?? {});
    try {
      return JSON.parse(await readFile(this.#key, "utf8")) ?? {};
    } catch (error) {
      // A damaged file costs one sign-in, which replaces it.
      if (error instanceof SyntaxError || (error as NodeJS.ErrnoException).code === "ENOENT") return {};
      throw error;
    }
  }

  /**
   * Saves what `edit` does to the credentials. Edits run one at a time, across processes too, since a refresh token can
   * be used only once.
   */
  change<T>(edit: (credentials: Credentials) => Promise<T> | T): Promise<T> {
    return oneAtATime(this.#key, async () => {
      const held = this.#directory ? await this.#lock(this.#directory) : undefined;
      try {
        const credentials = await this.read();
        const before = JSON.stringify(credentials);
        const value = await edit(credentials);
        if (JSON.stringify(credentials) !== before) await this.#write(credentials);
        return value;
      } finally {
        await held?.release();
      }
    });
  }

  async #lock(directory: string): Promise<FileLock> {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    for (const end = Date.now() + LOCK_WAIT_MS; ; await sleep(LOCK_POLL_MS)) {
      const held = await lock(`${this.#key}.lock`);
      if (typeof held !== "number") return held;
      if (Date.now() > end) throw new Error(`process ${held} keeps its tokens locked. Resume or end that process`);
    }
  }

  async #write(credentials: Credentials): Promise<void> {
    if (this.#directory) {
      const draft = `${this.#key}.${randomUUID()}`;
      await writeFile(draft, JSON.stringify(credentials), { mode: 0o600 });
      return rename(draft, this.#key);
    }
    inMemory.delete(this.#key);
    inMemory.set(this.#key, structuredClone(credentials));
  }
}

/**
 * A person's sign-in, as a callback. Its progress is kept in the credential store, so the tool call can park and run
 * again. The answer may put an authorization code in the record. That code is useless without the PKCE verifier, which
 * is kept only in the credential store and is erased once used.
 */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ToolError } from "../../../protocol/tool-result.js";
import { Parked, type ToolContext } from "../../../tools/tool.js";
import { asFailure } from "../failure.js";
import { MCP_SIGN_IN } from "../status.js";
import type { Grant } from "./credential-store.js";
import { type Account, advance } from "./flow.js";
import { isLoopback, listenForRedirect, type RedirectListener } from "./redirect-listener.js";

/** What the server said when it refused a request. */
export interface Challenge {
  resourceMetadataUrl: URL | undefined;
  scope: string | undefined;
  needsMoreScope: boolean;
}

const ANY_LOOPBACK_PORT = "http://127.0.0.1:0/callback";
const BROWSER_WAIT_MS = 5 * 60_000;
const POLL_MS = 100;

export class SignIn {
  readonly #account: Account;
  #listener: RedirectListener | undefined;

  constructor(account: Account) {
    this.#account = account;
  }

  async run(challenge: Challenge, server: string, context: ToolContext): Promise<void> {
    let state: string | undefined;
    try {
      const pending = await this.#begin(challenge);
      state = pending.state;
      const input = { server, url: pending.authorizationUrl as string };
      const answer = await context.ask({ name: MCP_SIGN_IN, input, key: state, replay: true });
      if (answer === false) throw new Error("the user declined");
      if (typeof answer === "string" && URL.canParse(answer)) {
        const query = new URL(answer).searchParams;
        if (query.get("state") !== state) throw new Error("the address in the answer is not from this sign-in");
        await this.#finish(query);
      }
      await this.#waitForOutcome(state, context.signal);
    } catch (error) {
      // The listener stays if the call has parked. It also stays after a cancel, since other calls may be waiting for
      // it.
      if (error instanceof Parked || context.signal.aborted) throw error;
      await this.#account.store.change((credentials) => {
        if (credentials.pending?.state === state) credentials.pending = undefined;
      });
      this.#listener?.close();
      throw new ToolError(`The sign-in to "${server}" failed: ${asFailure(error).message}`);
    }
    this.#listener?.close();
  }

  /** Starts a sign-in, or joins the one that is waiting. */
  #begin({ scope, resourceMetadataUrl }: Challenge): Promise<Grant> {
    return this.#account.store.change(async (credentials) => {
      const { pending, granted } = credentials;
      if (pending?.redirectUrl && pending.scope === scope) {
        // The process that started this sign-in may still hold the port, and will then finish the sign-in itself.
        await this.#listen(pending.redirectUrl).catch(() => {});
        return pending;
      }
      const redirectUrl = await this.#listen(this.#account.oauth.redirectUrl ?? ANY_LOOPBACK_PORT);
      // An earlier client registration can be reused only with the same redirect address.
      const client = granted?.tokens && granted.redirectUrl === redirectUrl ? granted.client : undefined;
      const grant: Grant = { client, scope, redirectUrl, state: randomUUID() };
      await advance(grant, this.#account, { resourceMetadataUrl });
      const page = new URL(grant.authorizationUrl as string);
      if (page.protocol !== "https:" && !(page.protocol === "http:" && isLoopback(page))) {
        throw new Error("its sign-in page is not an https address");
      }
      credentials.pending = grant;
      return grant;
    });
  }

  async #listen(redirectUrl: string): Promise<string> {
    const url = new URL(redirectUrl);
    if (url.protocol !== "http:" || !isLoopback(url)) return redirectUrl;
    this.#listener = await listenForRedirect(redirectUrl, (query) => this.#finish(query));
    return this.#listener.url;
  }

  /** Trades the redirect's code for tokens. Resolves with a line for the person, if this is the awaited redirect. */
  #finish(query: URLSearchParams): Promise<string | undefined> {
    return this.#account.store.change(async (credentials) => {
      const { pending } = credentials;
      if (!pending?.verifier || query.get("state") !== pending.state) return undefined;
      try {
        const authorizationCode = query.get("code");
        if (!authorizationCode)
          throw new Error(query.get("error_description") ?? query.get("error") ?? "no code came back");
        const iss = query.get("iss") ?? undefined;
        await advance(pending, this.#account, { authorizationCode, iss });
        const { client, discovery, tokens, scope, redirectUrl } = pending;
        Object.assign(credentials, { granted: { client, discovery, tokens, scope, redirectUrl }, pending: undefined });
        return "You are signed in, and can close this page.";
      } catch (error) {
        const failure = asFailure(error).message;
        credentials.pending = { state: pending.state, failure };
        return `The sign-in failed: ${failure}`;
      }
    });
  }

  /** Waits for the sign-in to succeed or fail. It polls the store, since the redirect may reach another process. */
  async #waitForOutcome(state: string | undefined, signal: AbortSignal): Promise<void> {
    for (const end = Date.now() + BROWSER_WAIT_MS; Date.now() < end; await sleep(POLL_MS, null, { signal })) {
      const { pending } = await this.#account.store.read();
      if (!pending || pending.state !== state) return;
      if (pending.failure) throw new Error(pending.failure);
    }
    throw new Error(`it was not finished within ${BROWSER_WAIT_MS / 60_000} minutes`);
  }
}

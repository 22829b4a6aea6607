/** Adds a token to each request, and gets a new one when the server refuses it. */
import {
  computeScopeUnion,
  extractWWWAuthenticateParams,
  type FetchLike,
  OAuthError,
} from "@modelcontextprotocol/client";
import { asFailure, SignInNeeded } from "../failure.js";
import type { Credentials, Grant } from "./credential-store.js";
import { type Account, advance, needsPerson } from "./flow.js";
import { type Challenge, SignIn } from "./sign-in.js";

/** After these errors the refresh token may still be good, so it is kept. */
const TRY_LATER = ["temporarily_unavailable", "too_many_requests"];
const SHARED_SIGN_IN =
  "it needs a person's sign-in, which every session would then use. Remove `shared`, or, if all sessions are one person's, set oauth.tokenDirectory";

export class Authorizer {
  /** The access token that was sent last. */
  token: string | undefined;
  readonly #account: Account;
  readonly #maySignIn: boolean;

  /**
   * A person may sign in to a `shared` server only if there is a `tokenDirectory`. Setting that says that all sessions
   * are meant to use one person's account.
   */
  constructor(account: Account, shared: boolean) {
    this.#maySignIn = !shared || account.oauth.tokenDirectory !== undefined;
    this.#account = account;
  }

  /** Wraps `send`, so that a request that is refused is sent again with a new token. That is safe: it has not run. */
  wrap(send: FetchLike): FetchLike {
    return async (url, init) => {
      this.token ??= tokenOf(await this.#account.store.read());
      const tried = new Set<string | undefined>();
      for (let renewed = false; ; ) {
        const token = this.token;
        tried.add(token);
        const headers = new Headers(init?.headers);
        if (token) headers.set("authorization", `Bearer ${token}`);
        const response = await send(url, { ...init, headers });
        const challenge = challengeOf(response);
        if (!challenge) return response;
        await response.body?.cancel();

        this.token = await this.#account.store.change(async (credentials) => {
          // Another call, session or process may have got a new token already.
          if (tried.has(tokenOf(credentials)) && !renewed) {
            renewed = true;
            await this.#renew(credentials, challenge);
          }
          return tokenOf(credentials);
        });
        if (!this.token || tried.has(this.token)) throw this.#refusal(challenge, response.status);
      }
    };
  }

  /** Gets new tokens if that needs no person. */
  async #renew(credentials: Credentials, challenge: Challenge): Promise<void> {
    const { granted } = credentials;
    const isPersonal = needsPerson(this.#account.oauth);
    if (isPersonal && (challenge.needsMoreScope || !granted?.tokens?.refresh_token)) return;
    const grant: Grant = isPersonal ? { ...granted } : { scope: this.#scopeFor(challenge, granted) };
    try {
      const { resourceMetadataUrl } = challenge;
      if (!(await advance(grant, this.#account, { resourceMetadataUrl }))) return;
      credentials.granted = grant;
    } catch (error) {
      if (!isPersonal || !(error instanceof OAuthError) || TRY_LATER.includes(error.code))
        throw asFailure(`authorization failed: ${asFailure(error).message}`, "request");
      // The refresh token has been used up or revoked, so a person must sign in again.
      if (granted) granted.tokens = undefined;
    }
  }

  /** The scopes to ask for. When a call needs more, those already granted are asked for again, so that none is lost. */
  #scopeFor({ scope, needsMoreScope }: Challenge, granted: Grant | undefined): string | undefined {
    const held = needsMoreScope ? [granted?.scope, granted?.tokens?.scope] : [];
    return computeScopeUnion(this.#account.oauth.scopes?.join(" "), ...held, scope);
  }

  #refusal(challenge: Challenge, status: number): Error {
    if (!needsPerson(this.#account.oauth)) return asFailure(`HTTP ${status}: it refused a new token`, "request");
    if (!this.#maySignIn) return asFailure(SHARED_SIGN_IN, "request");
    return new SignInNeeded(async (server, context) => {
      const scope = this.#scopeFor(challenge, (await this.#account.store.read()).granted);
      await new SignIn(this.#account).run({ ...challenge, scope }, server, context);
    });
  }
}

function tokenOf({ granted }: Credentials): string | undefined {
  return granted?.tokens?.access_token;
}

function challengeOf(response: Response): Challenge | undefined {
  if (response.status !== 401 && response.status !== 403) return undefined;
  const { resourceMetadataUrl, scope, error } = extractWWWAuthenticateParams(response);
  const needsMoreScope = error === "insufficient_scope";
  return response.status === 401 || needsMoreScope ? { resourceMetadataUrl, scope, needsMoreScope } : undefined;
}

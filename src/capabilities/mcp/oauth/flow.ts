/** Runs the client library's OAuth flow over a `Grant`. */
import {
  type AuthOptions,
  auth,
  createPrivateKeyJwtAuth,
  discoverOAuthServerInfo,
  type FetchLike,
  IssuerMismatchError,
  type OAuthClientProvider,
  requestJwtAuthorizationGrant,
} from "@modelcontextprotocol/client";
import type { McpOAuthOptions } from "../config.js";
import { Deadline } from "../deadline.js";
import { boundedFetch } from "../links/bounded-fetch.js";
import { readVariable } from "../links/environment.js";
import type { CredentialStore, Grant } from "./credential-store.js";

/** A server, how to be authorized for it, and where the outcome is kept. */
export interface Account {
  readonly serverUrl: URL;
  readonly oauth: McpOAuthOptions;
  readonly store: CredentialStore;
}

const REQUEST_TIMEOUT_MS = 30_000;

/** For requests to an authorization server, which must not get the MCP server's `scopedHeaders`. */
const fetchFn: FetchLike = async (url, init) => {
  const deadline = new Deadline(REQUEST_TIMEOUT_MS);
  try {
    const response = await boundedFetch(url, { ...init, signal: deadline.signal });
    // The deadline covers the body too.
    await response.clone().arrayBuffer();
    return response;
  } catch (error) {
    throw deadline.signal.reason ?? error;
  } finally {
    deadline.clear();
  }
};

export function needsPerson({ grant, identityProvider }: McpOAuthOptions): boolean {
  return grant !== "client_credentials" && !identityProvider;
}

/** Takes `grant` a step further, changing it in place. Resolves with whether it now has new tokens. */
export async function advance(
  grant: Grant,
  { serverUrl, oauth }: Account,
  step: Pick<AuthOptions, "resourceMetadataUrl" | "authorizationCode" | "iss">,
): Promise<boolean> {
  const options = { ...step, serverUrl, scope: grant.scope, fetchFn };
  const run = async (): Promise<boolean> =>
    (await auth(providerOver(grant, oauth, serverUrl), options)) === "AUTHORIZED";
  return run().catch(async (error) => {
    if (!(error instanceof IssuerMismatchError) || grant.discovery) throw error;
    grant.discovery = await discoverOwnIssuer(serverUrl);
    if (!grant.discovery) throw error;
    return run();
  });
}

/** A server of revision 2025-03-26 names no authorization server, and may put its own issuer under a path. */
async function discoverOwnIssuer(serverUrl: URL): Promise<Grant["discovery"]> {
  const found = await discoverOAuthServerInfo(serverUrl, { fetchFn, skipIssuerMetadataValidation: true });
  const issuer = found.authorizationServerMetadata?.issuer;
  return !found.resourceMetadata && issuer?.startsWith(`${serverUrl.origin}/`) ? found : undefined;
}

function providerOver(grant: Grant, oauth: McpOAuthOptions, serverUrl: URL): OAuthClientProvider {
  const { clientId, clientSecretEnvVar, privateKeyEnvVar, algorithm = "RS256", issuer, clientMetadataUrl } = oauth;
  const { redirectUrl } = grant;
  const save =
    <Field extends keyof Grant>(field: Field) =>
    (value: Grant[Field]): void => {
      grant[field] = value;
    };
  const provider: OAuthClientProvider = {
    redirectUrl,
    clientMetadataUrl,
    sdkLogger: {},
    clientMetadata: {
      client_name: "vibe-sdk",
      redirect_uris: redirectUrl ? [redirectUrl] : [],
      grant_types: redirectUrl ? ["authorization_code", "refresh_token"] : undefined,
    },
    state: () => grant.state ?? "",
    // Without `saveClientInformation`, the library refuses to send a configured client's secret to any other issuer.
    clientInformation: () =>
      clientId
        ? { client_id: clientId, client_secret: clientSecretEnvVar && readVariable(clientSecretEnvVar), issuer }
        : grant.client,
    saveClientInformation: clientId ? undefined : save("client"),
    tokens: () => grant.tokens,
    saveTokens: save("tokens"),
    discoveryState: () => grant.discovery,
    saveDiscoveryState: save("discovery"),
    codeVerifier: () => grant.verifier ?? "",
    saveCodeVerifier: save("verifier"),
    redirectToAuthorization: (url) => save("authorizationUrl")(url.href),
  };
  if (clientId && privateKeyEnvVar) {
    const privateKey = readVariable(privateKeyEnvVar);
    provider.addClientAuthentication = createPrivateKeyJwtAuth({
      issuer: clientId,
      subject: clientId,
      privateKey,
      alg: algorithm,
    });
  }
  if (!needsPerson(oauth))
    provider.prepareTokenRequest = (scope) => requestWithoutPerson(grant, oauth, serverUrl, scope);
  return provider;
}

async function requestWithoutPerson(
  { discovery }: Grant,
  { identityProvider, issuer = "" }: McpOAuthOptions,
  serverUrl: URL,
  scope: string | undefined,
): Promise<URLSearchParams> {
  const params = new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) });
  if (!identityProvider) return params;
  const { jwtAuthGrant } = await requestJwtAuthorizationGrant({
    tokenEndpoint: identityProvider.tokenUrl,
    clientId: identityProvider.clientId,
    idToken: readVariable(identityProvider.idTokenEnvVar),
    audience: issuer,
    resource: discovery?.resourceMetadata?.resource ?? serverUrl,
    scope,
    fetchFn,
  });
  params.set("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
  params.set("assertion", jwtAuthGrant);
  return params;
}

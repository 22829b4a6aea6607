import { remoteAgent } from "vibe-sdk/client";

/** Reads `tenant/user/role` from the header that `as` sends. */
export function authenticate({ headers }) {
  const [tenant, id, ...roles] = headers.get("x-who").split("/");
  return { id, tenant, roles };
}

export const as = ({ url }, who, headers = {}, fetch?) =>
  remoteAgent({ url, fetch, headers: { "x-who": who, ...headers } });

/** Runs a turn until it parks, and gives its callbacks. */
export async function park(session, options = {}) {
  const error = await session.runToCompletion("Go", options).catch((thrown) => thrown);
  if (error.code !== "callback_pending") throw new Error(`The turn did not park: ${error.message}`);
  return error.callbacks;
}

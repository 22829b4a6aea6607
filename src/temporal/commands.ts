/** Commands go from clients to workers through PostgreSQL, so that Temporal never sees what they say. */

import type { Failure } from "../protocol/errors.js";
import type { Prompt } from "../protocol/record.js";
import type { Json } from "../support/json.js";

/** Each is safe to carry out twice, as it is when a worker dies before it has replied. */
export type Command =
  | { do: "send" | "steer"; prompt: Prompt; key: string }
  | { do: "answer"; callbackId: string; value: Json }
  | { do: "reject"; callbackId: string; error: string }
  | { do: "resume" | "cancel" };

/** `unopened` says that the error is about the session, which no command can reach. */
export type Reply = { value?: unknown; error?: Failure; unopened?: true };

/** Where the worker `keeper` hears that it may begin on a session. See `HeadStarts`. */
export function headStartChannel(keeper: string): string {
  return `${keeper}_begin`;
}

/** Commands go from clients to workers through PostgreSQL, so that Temporal never sees what they say. */

import type { Failure } from "../protocol/errors.js";

/** `unopened` says that the error is about the session, which no command can reach. */
export type Reply = { value?: unknown; error?: Failure; unopened?: true };

/** Where the worker `keeper` hears that it may begin on a session. See `HeadStarts`. */
export function headStartChannel(keeper: string): string {
  return `${keeper}_begin`;
}

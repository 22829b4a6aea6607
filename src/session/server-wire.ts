/** What the HTTP server and its clients agree on, beside the events. */

import type { ApprovalRequest } from "../protocol/events.js";
import type { SessionStatus } from "../protocol/history.js";
import type { TaskState } from "../protocol/record.js";
import type { JsonObject } from "../support/json.js";
import { ANY, array, BOOLEAN, INTEGER, OBJECT, object, STRING } from "../support/json-schema.js";
import { type Rule, rule } from "../support/option-rules.js";

export const BEARER_TOKEN: Rule = rule(
  "printable ASCII without spaces",
  (token) => typeof token === "string" && /^[!-~]+$/.test(token),
);

/** A session in a server's list, without its history. */
export type SessionListing = {
  id: string;
  created_at: number;
  updated_at: number;
  metadata: JsonObject;
  /** The start of the first prompt. */
  title: string;
  status: SessionStatus;
  /** The session that it is a copy of. */
  forked_from?: string;
};

/**
 * An approval that waits for someone with the `request`'s roles.
 *
 * The stores note which sessions wait, so a listing reads only those.
 */
export type WaitingApproval = {
  id: string;
  /** Names the session to the approval routes. Its owner knows it by another id. */
  session: string;
  /** Whose session it is, as `authenticate` named them. */
  user?: string;
  /** When the session last changed. */
  updated_at: number;
  request: ApprovalRequest;
};

/** A session as of the event `last_event_id`. `history_start` counts the entries that were left out, if any were. */
export type SessionView = {
  id: string;
  state: TaskState;
  history_start?: number;
  running: boolean;
  last_event_id: string;
};

// The JSON Schemas below both check requests and describe the API.

const TIME = { type: "integer", description: "Milliseconds since the epoch." };

export const PROMPT = {
  type: ["string", "array"],
  description:
    'Text, or a list of { type: "text", text }, { type: "image", image_url } and { type: "document", document_url, document_name? }.',
};

export const OUTPUT = object(
  { status: { enum: ["running", "completed", "failed", "canceled"] } },
  { value: ANY, error: STRING, code: STRING, usage: OBJECT },
);

const ENTRY = object(
  {
    type: { enum: ["message", "task_call", "task_result", "state"] },
    payload: OBJECT,
    generation_status: { enum: ["generating", "complete"] },
  },
  { annotations: OBJECT },
);

const TASK_STATE = object({ id: STRING, input: ANY, output: OUTPUT, history: array(ENTRY) });

const HISTORY_START = { history_start: INTEGER };

export const SESSION_VIEW = object(
  { id: STRING, state: TASK_STATE, running: BOOLEAN, last_event_id: STRING },
  HISTORY_START,
);

export const HISTORY_PAGE = object({ history: array(ENTRY) }, HISTORY_START);

export const SESSION_LISTING = object(
  {
    id: STRING,
    created_at: TIME,
    updated_at: TIME,
    metadata: OBJECT,
    title: STRING,
    status: { enum: ["new", "running", "waiting", "interrupted", "completed", "failed", "canceled"] },
  },
  { forked_from: STRING },
);

export const CARD = object(
  {
    name: STRING,
    description: STRING,
    input_schema: ANY,
    output_schema: ANY,
    callbacks: array(object({ type: { const: "task_callback" }, card: OBJECT })),
  },
  { session_inputs: OBJECT, caller_roles: array(STRING), caller_approves_own: BOOLEAN },
);

export const APPROVAL_REQUEST = object(
  { tool: STRING, arguments: ANY },
  {
    reason: STRING,
    roles: array(STRING),
    preview: OBJECT,
    patterns: array(STRING),
    sandbox: STRING,
    savable: BOOLEAN,
  },
);

export const WAITING_APPROVAL = object(
  { id: STRING, session: STRING, updated_at: TIME, request: APPROVAL_REQUEST },
  { user: STRING },
);

const DECISION = { enum: ["allow", "deny"] };
export const APPROVAL_DECISION = {
  anyOf: [
    DECISION,
    object(
      { decision: DECISION },
      {
        scope: { enum: ["once", "session", "always"] },
        allArguments: BOOLEAN,
        similar: BOOLEAN,
        arguments: OBJECT,
        reason: STRING,
      },
    ),
  ],
};

export const FAILURE = object({ error: STRING, code: STRING });

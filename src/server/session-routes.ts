/** The routes under `/sessions`. */

import { type Grant, rolesFor } from "../protocol/events.js";
import { isUnfinished, lastOpening, statusOf } from "../protocol/history.js";
import type { HistoryEntry, Prompt } from "../protocol/record.js";
import type { Answerer, ForkOptions } from "../protocol/session.js";
import { questionsIn } from "../protocol/view.js";
import type { Command } from "../session/backend.js";
import { historyBefore } from "../session/base-session.js";
import { LONGEST_COMPACT_INSTRUCTIONS, SESSION_ID } from "../session/options.js";
import { HISTORY_PAGE, PROMPT, SESSION_LISTING, SESSION_VIEW } from "../session/server-wire.js";
import { VibeError } from "../support/errors.js";
import type { Json, JsonObject } from "../support/json.js";
import { ANY, array, BOOLEAN, exactly, INTEGER, LIST, OBJECT, object, STRING } from "../support/json-schema.js";
import { hashedId, type Labels, publicIdOf } from "./access.js";
import { frameOf, type TextSource } from "./event-stream.js";
import { FROM, latestOf, TURNS, wantedBy } from "./latest-turns.js";
import { type Route, type RouteRequest, route, type Services } from "./route.js";
import type { ServedSession } from "./served-session.js";

const PAGE = { default: 50, maximum: 500 };

export const PAGING = [
  { name: "limit", in: "query", schema: { type: "integer", minimum: 0, ...PAGE } },
  { name: "offset", in: "query", schema: { type: "integer", minimum: 0, default: 0 } },
];

export function pageOf(request: Request): [offset: number, limit: number] {
  const { offset = "0", limit = String(PAGE.default) } = Object.fromEntries(new URL(request.url).searchParams);
  if (!/^\d+$/.test(offset) || !/^\d+$/.test(limit) || Number(limit) > PAGE.maximum)
    throw new VibeError("invalid_input", `offset and limit are whole numbers, and limit is at most ${PAGE.maximum}.`);
  return [Number(offset), Number(limit)];
}

export const KEY = {
  name: "Idempotency-Key",
  in: "header",
  description: "Makes the request safe to repeat. Percent-encoded, up to 256 characters.",
  schema: STRING,
};
const ID = { type: "string", pattern: SESSION_ID.source };
const GRANT = exactly({ name: STRING, scope: { enum: ["session", "always"] } });
const OK = object({ ok: { const: true } });

export type AnswerBody = { value?: Json; error?: string; by?: Answerer };
export const ANSWER = {
  ...exactly({}, { value: ANY, error: STRING, by: exactly({ id: STRING }, { roles: array(STRING) }) }),
  oneOf: [{ required: ["value"] }, { required: ["error"] }],
};

/**
 * Settles the callback `:callback_id` in the caller's name. The request is passed on only if it is the owner's, so that
 * an approver's request is never used to make the session's context.
 */
export function settle(
  session: ServedSession,
  { access, caller, params, body, key, request }: RouteRequest<AnswerBody>,
): Promise<object> {
  const { value = null, error } = body;
  const common = { callbackId: params.callback_id, by: access.answererOf(caller, body.by) };
  const command: Command =
    error === undefined ? { do: "answer", value, ...common } : { do: "reject", error, ...common };
  return session.once(key && `answer ${caller.id} ${params.callback_id} ${key}`, async () => ({
    accepted: await session.backend.ask(command, session.labels.owner === caller.id ? request : undefined),
  }));
}

type Work<Body> = (session: ServedSession, request: RouteRequest<Body>) => Promise<object> | object;

/** A handler that works on the caller's session `:id`. */
function onSession<Body>(work: Work<Body>): Route<Body>["handle"] {
  return (request) => {
    const { sessions, access, caller, params } = request;
    return sessions.use(access.addressOf(caller, params.id), (session) => work(session, request));
  };
}

/**
 * As `onSession`, for a route that sets the agent to work. The caller must still have the session's inputs, and room
 * for the body.
 */
function actOnSession<Body>(work: Work<Body>): Route<Body>["handle"] {
  return onSession((session, request) => {
    request.access.checkInputs(request.caller, session.inputs);
    request.sessions.admitText(session, request.body);
    return work(session, request);
  });
}

export const SESSION_ROUTES: Route[] = [
  route<{ id?: string; inputs?: JsonObject; metadata?: JsonObject; history?: HistoryEntry[] }>({
    name: "createSession",
    method: "post",
    path: "/sessions",
    summary: "Create a session, or reopen the one that `id` names",
    parameters: [KEY, TURNS],
    body: exactly({}, { id: ID, inputs: OBJECT, metadata: OBJECT, history: LIST }),
    reply: SESSION_VIEW,
    handle({ sessions, access, caller, key, body, request }) {
      const wanted = wantedBy(request);
      const { id = newIdFor(key, caller.id), inputs, metadata = {}, history } = body;
      access.checkLabelSize([inputs, metadata]);
      const creation = { inputs: access.inputsFor(caller, inputs), requested: inputs, history };
      return sessions.use(
        access.addressOf(caller, id, labelsOf(metadata, key)),
        (session) => session.view(wanted),
        creation,
      );
    },
  }),
  route({
    name: "listSessions",
    method: "get",
    path: "/sessions",
    summary: "List the caller's sessions, most recently updated first",
    parameters: PAGING,
    reply: object({ sessions: array(SESSION_LISTING) }),
    isCostly: true,
    async handle({ listings, caller, request }) {
      return { sessions: await listings.list(caller.id, ...pageOf(request)) };
    },
  }),
  route({
    name: "readSession",
    method: "get",
    path: "/sessions/:id",
    summary: "Read the latest turn, with the history",
    parameters: [TURNS, FROM],
    reply: SESSION_VIEW,
    async handle({ sessions, access, caller, params, request }) {
      const [address, wanted] = [access.addressOf(caller, params.id), wantedBy(request)];
      return (await sessions.viewUnopened(address, wanted)) ?? sessions.use(address, (session) => session.view(wanted));
    },
  }),
  route({
    name: "readHistory",
    method: "get",
    path: "/sessions/:id/history",
    summary: "Read the history, or a page of it. `history_start` is its index, if turns before it are left out",
    parameters: [TURNS, { name: "before", in: "query", description: "Stop before this turn.", schema: STRING }],
    reply: HISTORY_PAGE,
    async handle({ sessions, access, caller, params, request }) {
      const address = access.addressOf(caller, params.id);
      const { turns, before } = wantedBy(request);
      // Paging back opens the session, so that the store is read once for all the pages.
      const view = before === undefined && (await sessions.viewUnopened(address, { turns }));
      if (view) return { history: view.state.history, history_start: view.history_start };
      return sessions.use(address, ({ feed }) => latestOf(historyBefore(feed.latestHistory(), before), { turns }));
    },
  }),
  route({
    name: "deleteSession",
    method: "delete",
    path: "/sessions/:id",
    summary: "Cancel and delete a session",
    reply: OK,
    handle: ({ sessions, access, params, caller }) => sessions.delete(access.addressOf(caller, params.id)).then(ok),
  }),
  route({
    name: "followSession",
    method: "get",
    path: "/sessions/:id/events",
    summary: "Follow a session's events",
    parameters: [
      { name: "Last-Event-ID", in: "header", description: "Continue after this event.", schema: STRING },
      { name: "until", in: "query", description: "Stop once no turn is unfinished.", schema: { const: "ended" } },
      TURNS,
      FROM,
    ],
    reply:
      "The events after Last-Event-ID, or else a `snapshot`. Then `ready`, and from there on `history_update`, " +
      "`callback_call` and `activity` as they happen. A reader that falls far behind gets another `snapshot`.",
    handle: onSession(follow),
  }),
  route<{ prompt: Prompt }>({
    name: "send",
    method: "post",
    path: "/sessions/:id/turns",
    summary: "Start a turn. It runs whether or not anyone stays connected",
    parameters: [KEY],
    body: exactly({ prompt: PROMPT }),
    reply: object({ turn_id: STRING }),
    handle: actOnSession(async ({ backend, running, feed }, { sessions, body, key, request }) => {
      // A repeated request, whose first reply was lost, must get its turn's id however full the server is. But if that
      // turn has failed, the repeat starts it again, and so needs room as a new turn does.
      const isRepeat = (): boolean => {
        const turns = feed.latestView().items.filter((item) => item.type === "turn");
        const turn = key === undefined ? undefined : turns.findLast(({ idempotencyKey }) => idempotencyKey === key);
        return turn !== undefined && turn.outcome?.status !== "failed";
      };
      if (!running && !sessions.canAdmitTurn && !isRepeat()) sessions.admitTurn();
      return { turn_id: await backend.ask({ do: "send", prompt: body.prompt, key }, request) };
    }),
  }),
  route<{ prompt: Prompt }>({
    name: "steer",
    method: "post",
    path: "/sessions/:id/steer",
    summary: "Add a message to the unfinished turn. `accepted` is false if there is none",
    parameters: [KEY],
    body: exactly({ prompt: PROMPT }),
    reply: object({ accepted: BOOLEAN }),
    handle: actOnSession(async ({ backend }, { body, key, request }) => ({
      accepted: await backend.ask({ do: "steer", prompt: body.prompt, key }, request),
    })),
  }),
  route<AnswerBody>({
    name: "answer",
    method: "post",
    path: "/sessions/:id/callbacks/:callback_id",
    summary: "Settle a callback with a `value` or an `error`, and go on. `accepted` is false if it was settled already",
    parameters: [KEY],
    body: ANSWER,
    reply: object({ accepted: BOOLEAN }),
    handle: actOnSession(settle),
  }),
  route({
    name: "resume",
    method: "post",
    path: "/sessions/:id/resume",
    summary: "Continue a turn that a restart cut short",
    reply: OK,
    handle: actOnSession((session, { sessions, request }) => {
      if (session.stopped) sessions.admitTurn();
      return session.backend.ask({ do: "resume" }, request).then(ok);
    }),
  }),
  route({
    name: "retry",
    method: "post",
    path: "/sessions/:id/retry",
    summary: "Take up the latest turn where it stopped, if it failed",
    parameters: [KEY],
    reply: OK,
    handle: actOnSession((session, { sessions, key, request }) =>
      session.once(key && `retry ${key}`, async () => {
        if (!session.running) sessions.admitTurn();
        return session.backend.ask({ do: "retry" }, request).then(ok);
      }),
    ),
  }),
  route({
    name: "cancel",
    method: "post",
    path: "/sessions/:id/cancel",
    summary: "End the unfinished turn",
    parameters: [KEY],
    reply: OK,
    handle: onSession((session, { key }) =>
      session.once(key && `cancel ${key}`, () => session.backend.ask({ do: "cancel" }).then(ok)),
    ),
  }),
  route<{ turn_id: string }>({
    name: "rewind",
    method: "post",
    path: "/sessions/:id/rewind",
    summary: "Drop a turn and all after it, and give its prompt",
    parameters: [KEY],
    body: exactly({ turn_id: STRING }),
    reply: object({ prompt: PROMPT }),
    handle: actOnSession((session, { key, body, access }) =>
      session.once(key && `rewind ${key}`, async () => {
        refuseToDropDecisions(session, body.turn_id, { access });
        return { prompt: await session.backend.ask({ do: "rewind", turnId: body.turn_id }) };
      }),
    ),
  }),
  route<{ instructions?: string }>({
    name: "compact",
    method: "post",
    path: "/sessions/:id/compact",
    summary: "Start to summarise the conversation. Its note, if it has one, follows the first `history_length` entries",
    parameters: [KEY],
    body: exactly({}, { instructions: { type: "string", maxLength: LONGEST_COMPACT_INSTRUCTIONS } }),
    reply: object({ history_length: INTEGER }),
    handle: actOnSession((session, { sessions, key, body, request }) =>
      session.once(key && `compact ${key}`, async () => {
        sessions.admitTurn();
        return {
          history_length: await session.backend.ask({ do: "compact", instructions: body.instructions }, request),
        };
      }),
    ),
  }),
  route({
    name: "listGrants",
    method: "get",
    path: "/sessions/:id/grants",
    summary: "List what approvers have allowed for the rest of the session, and for always",
    reply: object({ grants: array(GRANT) }),
    handle: onSession(async ({ backend }) => ({ grants: await backend.ask({ do: "listGrants" }) })),
  }),
  route<Grant>({
    name: "revokeGrant",
    method: "post",
    path: "/sessions/:id/grants/revoke",
    summary: "Take a grant back. `revoked` is false if there is no such grant",
    parameters: [KEY],
    body: GRANT,
    reply: object({ revoked: BOOLEAN }),
    handle: onSession((session, { key, body }) =>
      session.once(key && `revoke ${key}`, async () => ({
        revoked: await session.backend.ask({ do: "revokeGrant", grant: body }),
      })),
    ),
  }),
  route<ForkOptions>({
    name: "fork",
    method: "post",
    path: "/sessions/:id/fork",
    summary: "Copy a session, up to the turn that `before` names. An unfinished turn is cancelled in the copy",
    parameters: [KEY],
    body: exactly({}, { id: ID, before: STRING, metadata: OBJECT }),
    reply: object({ id: STRING }),
    isCostly: true,
    handle: actOnSession(async (session, { sessions, access, caller, key, body }) => {
      const { id = newIdFor(key, session.id, caller.id), metadata = session.labels.given } = body;
      access.checkLabelSize(body.metadata);
      const labels = { ...labelsOf(metadata, key), forked_from: publicIdOf(session) };
      await sessions.fork(session, access.addressOf(caller, id, labels), body.before);
      return { id };
    }),
  }),
];

/** Calls one of the routes above by its name, for the protocols that are built on them. */
export function callRoute(name: string, request: RouteRequest<unknown>): Promise<object> {
  return (SESSION_ROUTES.find((each) => each.name === name) as Route).handle(request);
}

/** The id for a new session, if the request names none. A repeated request with the same key gets the same id. */
function newIdFor(key: string | undefined, ...scope: string[]): string {
  return key ? hashedId([key, ...scope]) : crypto.randomUUID();
}

function labelsOf(given: JsonObject, key: string | undefined): Partial<Labels> {
  return { given, ...(key && { creation_key: key }) };
}

function ok(): { ok: true } {
  return { ok: true };
}

/** A user cannot take back what an approver has decided. The holder of the server's token can. */
export function refuseToDropDecisions(
  { feed }: ServedSession,
  turnId: string,
  { access }: Pick<Services, "access">,
): void {
  if (access.token) return;
  const { items } = feed.latestView();
  const from = items.findLastIndex((item) => item.type === "turn" && item.id === turnId);
  const dropped = from < 0 ? [] : questionsIn(items.slice(from));
  if (!dropped.some((question) => question.answeredBy !== undefined && rolesFor(question).length > 0)) return;
  const problem = "An approver has decided on a call since that message, so it cannot be taken back. Send a new one.";
  throw new VibeError("forbidden", problem);
}

/**
 * As `session.follow`. If a chat client has hung up on the turn, here or on another replica, this reader keeps it from
 * being cancelled.
 */
export function followAsReader(session: ServedSession, wake: () => void, onError: Services["onError"]): () => void {
  let rejoinedFor: number | undefined;
  const rejoin = (): void => {
    const since = session.running ? lastOpening(session.feed.history)?.annotations.unread_since : undefined;
    if (!since || since === rejoinedFor) return;
    rejoinedFor = since;
    session.backend.ask({ do: "rejoin" }).catch(onError);
  };
  rejoin();
  return session.follow(() => {
    rejoin();
    wake();
  });
}

/** The session's events from the reader's `Last-Event-ID` on, as a response. */
async function follow(
  session: ServedSession,
  { request, requests, sessions, access, caller, replacer, onError }: RouteRequest<unknown>,
): Promise<Response> {
  const { feed } = session;
  requests.checkUnread(caller.id);
  const reader = { ...wantedBy(request), eventId: request.headers.get("last-event-id") ?? undefined };
  // This reader was following the turn in a process that is gone.
  const wasCutOff =
    reader.eventId && !feed.isOwn(reader.eventId) && statusOf(feed.latestHistory(), session.running) === "interrupted";
  if (wasCutOff && sessions.canAdmitTurn && !access.withdrawnInput(caller, session.inputs))
    await session.backend.ask({ do: "resume" }, request);

  const untilEnded = new URL(request.url).searchParams.get("until") === "ended";
  const isOver = (): boolean => session.closed || (untilEnded && !feed.activity.running && !isUnfinished(feed.history));
  let isReady = false;
  function* news(): Generator<string> {
    yield* feed.since(reader);
    if (!isReady) yield* frameOf({ type: "ready" }, replacer);
    isReady = true;
  }
  const source: TextSource = {
    start(wake) {
      feed.flush();
      return followAsReader(session, wake, onError);
    },
    read: () => (isReady && reader.eventId === feed.lastEventId && isOver() ? undefined : news()),
  };
  return requests.events(caller.id, source, () => feed.historyChars);
}

import { isUnfinished, statusOf } from "../protocol/history.js";
import { VibeError } from "../support/errors.js";
import { eventResponse, frameOf } from "./event-stream.js";
import type { OpenSession } from "./open-session.js";
import type { RouteRequest } from "./route.js";

const MAX_READERS = 100;

/** The session's events from the reader's `Last-Event-ID` on, as a response. */
export async function follow(
  session: OpenSession,
  { request, sessions, access, caller, replacer }: RouteRequest<unknown>,
): Promise<Response> {
  const { feed } = session;
  if (feed.readers.size >= MAX_READERS)
    throw new VibeError("rate_limited", `This session has ${MAX_READERS} readers already. Close one.`);
  const reader = { eventId: request.headers.get("last-event-id") ?? undefined };
  // This reader was following the turn in a process that is gone.
  const wasCutOff =
    reader.eventId && !feed.isOwn(reader.eventId) && statusOf(feed.latestHistory(), session.running) === "interrupted";
  if (wasCutOff && sessions.canAdmitTurn && !access.withdrawnInput(caller, session.inputs))
    await session.backend.ask({ do: "resume" });

  const untilEnded = new URL(request.url).searchParams.get("until") === "ended";
  const isOver = (): boolean => session.closed || (untilEnded && !feed.activity.running && !isUnfinished(feed.history));
  let isReady = false;
  function* news(): Generator<string> {
    yield* feed.since(reader);
    if (!isReady) yield* frameOf({ type: "ready" }, replacer);
    isReady = true;
  }
  return eventResponse({
    start(wake) {
      feed.flush();
      return session.follow(wake);
    },
    read: () => (isReady && reader.eventId === feed.lastEventId && isOver() ? undefined : news()),
  });
}

/** One session: its transcript, what it waits for, the message box and the timeline. */

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Card, mayAnswer, type SessionListing } from "../src/client/index.js";
import { fieldsOf } from "../src/support/json.js";
import { Asks } from "./asks.js";
import { Composer } from "./composer.js";
import type { Conversation, Host } from "./conversation.js";
import { duration, STATUS_LABELS, titleOf } from "./format.js";
import { Grants } from "./grants.js";
import { focusNextInput, onSingleClick, useNow } from "./hooks.js";
import { readForm, SchemaFields } from "./schema-form.js";
import { Timeline } from "./timeline.js";
import { Message, Transcript } from "./transcript.js";

const NEAR_BOTTOM_PX = 60;
/** If the model is silent for longer than this, the page says so. */
const NOTICEABLE_MS = 2000;

interface Props {
  card: Card;
  host: Host;
  conversation: Conversation;
  listing: SessionListing | undefined;
  onList(): void;
}

export function SessionPane(props: Props) {
  const { card, conversation } = props;
  const { view, status, isNew, isMissing, pending } = conversation;
  const [timelineToggled, setTimelineToggled] = useState(false);
  const [showsGrants, setShowsGrants] = useState(false);
  const inputsForm = useRef<HTMLFormElement>(null);
  const { scroller, following, noteScroll } = useBottom();
  useLayoutEffect(focusNextInput, []);

  const send = (): void => {
    const form = inputsForm.current;
    if (form && !form.reportValidity()) return;
    following.current = true;
    void conversation.attempt(async () => {
      conversation.send(form && card.session_inputs ? fieldsOf(readForm(form, card.session_inputs)) : undefined);
    });
  };
  const hasStarted = !isNew && !isMissing && status !== undefined;

  return (
    <main data-status={status} class={timelineToggled ? "timeline-toggled" : undefined}>
      <Header
        {...props}
        hasStarted={hasStarted}
        onTimeline={() => setTimelineToggled(!timelineToggled)}
        onGrants={() => setShowsGrants(!showsGrants)}
      />
      <div class="scroller" ref={scroller} onScroll={noteScroll} tabIndex={-1}>
        <div class="column">
          {isMissing && <Missing draft={conversation.draft} />}
          {isNew && (
            <div class="welcome">
              <h2>{card.name}</h2>
              <p class="muted">{card.description || "What should it work on?"}</p>
              {card.session_inputs && (
                <form
                  class="form inputs"
                  ref={inputsForm}
                  onSubmit={(event) => {
                    event.preventDefault();
                    send();
                  }}
                >
                  <p class="muted">The agent needs these to start a session.</p>
                  <SchemaFields schema={card.session_inputs} label="Inputs" />
                </form>
              )}
            </div>
          )}
          {!isMissing && (
            <Transcript items={conversation.items} following={following.current} conversation={conversation} />
          )}
          {pending.map(({ key, content }) => (
            <Message key={key} content={content} label="pending" />
          ))}
          {hasStarted && <Activity conversation={conversation} />}
        </div>
      </div>
      {!isMissing && (
        <div class="dock">
          {showsGrants && <Grants conversation={conversation} onClose={() => setShowsGrants(false)} />}
          {hasStarted && <Asks open={view.questions} roles={ownRoles(card)} session={conversation.session} />}
          {conversation.problem && (
            <p class="error" role="alert">
              {conversation.problem}
            </p>
          )}
          <Composer conversation={conversation} onSend={send} />
        </div>
      )}
      {hasStarted && <Timeline conversation={conversation} />}
    </main>
  );
}

function Header({
  card,
  host,
  conversation,
  listing,
  hasStarted,
  onList,
  onTimeline,
  onGrants,
}: Props & { hasStarted: boolean; onTimeline(): void; onGrants(): void }) {
  const { view, status = "new", isNew } = conversation;
  const isForUser = view.questions.some((question) => mayAnswer(question, ownRoles(card)));
  const first = conversation.items.find((item) => item.type === "turn" || item.type === "user");
  const title = listing ? titleOf(listing) : isNew ? "New session" : first?.text.slice(0, 200);
  const fork = async (): Promise<void> => {
    location.hash = (await conversation.session.fork()).id;
  };
  const remove = async (): Promise<void> => {
    if (!confirm("Delete this session for good?")) return;
    await host.agent.delete(conversation.id);
    conversation.setDraft("");
    location.replace("#");
  };
  return (
    <header class="top">
      <button type="button" class="narrow" onClick={onList}>
        Sessions
      </button>
      <h1>{title}</h1>
      {hasStarted && (
        <span class="status" role="status">
          <span class="dot" />
          {status === "waiting" && !isForUser ? "Waiting for someone else" : STATUS_LABELS[status]}
        </span>
      )}
      {/* A session that cannot be opened can still be deleted. */}
      {!isNew && !conversation.isMissing && (
        <div class="tools">
          {hasStarted && (
            <>
              <button type="button" class="quiet" onClick={onGrants}>
                Permissions
              </button>
              <button type="button" class="quiet" onClick={onTimeline}>
                Timeline
              </button>
              <button type="button" class="quiet" onClick={onSingleClick(() => conversation.attempt(fork))}>
                Fork
              </button>
            </>
          )}
          <button type="button" class="quiet" onClick={() => conversation.attempt(remove)}>
            Delete
          </button>
        </div>
      )}
    </header>
  );
}

function Missing({ draft }: { draft: string }) {
  return (
    <div class="welcome">
      <h2>No such session</h2>
      <p class="muted">It may have been deleted, or the address may be wrong.</p>
      {draft && <Message content={[{ type: "text", text: draft }]} label="not sent" />}
    </div>
  );
}

/** The line under the transcript: how long the model has been silent, or a button to resume or regenerate. */
function Activity({ conversation }: { conversation: Conversation }) {
  const { view, status, changedAt, pending } = conversation;
  const { turn } = view;
  const now = useNow(status === "running");
  if (status === "interrupted") {
    return (
      <p class="muted">
        This turn was cut short.{" "}
        <button type="button" onClick={() => conversation.attempt(() => conversation.session.restart())}>
          Resume
        </button>
      </p>
    );
  }
  if (turn?.outcome && !conversation.isBusy && pending.length === 0) {
    return (
      <p>
        <button type="button" class="quiet small" onClick={onSingleClick(() => conversation.redo(turn))}>
          Regenerate
        </button>
      </p>
    );
  }
  // Calls come after their step's reply, and each shows its own time.
  const latest = view.items.findLast((item) => item.type !== "note" && !(item.type === "call" && item.done));
  if (status !== "running" || latest?.type === "call" || now - changedAt < NOTICEABLE_MS) return null;
  return <p class="note silence">Waiting for the model · {duration(Math.floor((now - changedAt) / 1000) * 1000)}</p>;
}

/** Keeps a scroller at its end as its content or its box changes, unless the user has scrolled away. */
function useBottom() {
  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const lastTop = useRef(0);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const observer = new ResizeObserver(() => {
      if (following.current) element.scrollTop = element.scrollHeight;
    });
    for (const observed of [element, ...element.children]) observer.observe(observed);
    return () => observer.disconnect();
  }, []);
  const noteScroll = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    const { scrollHeight, scrollTop, clientHeight } = currentTarget;
    // Content that grows also moves the end away, so only scrolling up stops the following.
    if (scrollHeight - scrollTop - clientHeight < NEAR_BOTTOM_PX) following.current = true;
    else if (scrollTop < lastTop.current) following.current = false;
    lastTop.current = scrollTop;
  };
  return { scroller, following, noteScroll };
}

/** The page shows only the user's own sessions, where their roles count only if the server says so. */
function ownRoles(card: Card): string[] | undefined {
  return card.caller_approves_own ? card.caller_roles : undefined;
}

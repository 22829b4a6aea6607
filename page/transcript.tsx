/** A view's items, as a conversation. An item that is the same object as before is not drawn again. */
import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import {
  type CallItem,
  type ContentBlock,
  diffOf,
  hasFailed,
  type Item,
  type NoteItem,
  noteText,
  outputText,
  type QuestionItem,
  spelledOut,
  summarizeCall,
  type TurnItem,
  textOf,
} from "../src/client/index.js";
import { fieldsOf } from "../src/support/json.js";
import { onEnter } from "./composer.js";
import { attachmentsOf, type Conversation } from "./conversation.js";
import { duration } from "./format.js";
import { onSingleClick, useNow } from "./hooks.js";
import { Markdown } from "./markdown.js";
import { AttachmentView, DiffView, Folded, ValueView } from "./values.js";

/** How many items are shown at first, and are added by each "Show earlier". */
const PAGE = 200;
/** How much of a running call's output is shown. */
const PROGRESS_CHARS = 2000;
const CALL_TAGS: Partial<Record<CallItem["state"], string>> = { denied: "denied", canceled: "stopped" };

interface Props {
  items: readonly Item[];
  /** Old items leave the page as new ones come, unless the user has scrolled up to read them. */
  following?: boolean;
  /** Left out for the items inside a call. */
  conversation?: Conversation;
}

export function Transcript({ items, following = true, conversation }: Props) {
  const [wanted, setWanted] = useState(PAGE);
  const firstShown = useRef(0);
  const outgrown = following && items.length - firstShown.current > wanted + PAGE / 2;
  if (outgrown || firstShown.current >= items.length) firstShown.current = Math.max(items.length - wanted, 0);
  const showEarlier = (added = 0): void => {
    firstShown.current = Math.max(firstShown.current + added - PAGE, 0);
    setWanted(items.length + added - firstShown.current);
  };
  const readEarlier = () => conversation?.attempt(async () => showEarlier(await conversation.readEarlier()));

  const editor = conversation?.isBusy || conversation?.pending.length ? undefined : conversation;
  const rows: ComponentChildren[] = [];
  let turn = items.findLast((item, at): item is TurnItem => at < firstShown.current && item.type === "turn");
  let retries = 0;
  let calledAt: number | undefined;
  let speaker: string | undefined;
  const endTurn = (): void => {
    if (conversation && turn?.outcome) rows.push(<Ending key={`${turn.key} end`} turn={turn} />);
  };
  for (const item of items.slice(firstShown.current)) {
    if (item.type === "turn") {
      endTurn();
      turn = item;
      speaker = undefined;
    }
    if ((item.type === "reply" || item.type === "thinking") && item.agent && item.agent !== speaker) {
      speaker = item.agent;
      rows.push(
        <p key={`${item.key} speaker`} class="source speaker">
          {spelledOut(speaker)}
        </p>,
      );
    }
    if (item.type === "reply") calledAt = item.endedAt;
    if (item.type !== "note") retries = 0;
    else if (item.kind === "retry") retries++;
    // A subagent's prompt is its call's own argument.
    if (item.type !== "turn" || conversation)
      rows.push(
        <Row
          key={item.key}
          item={item}
          retries={retries}
          calledAt={calledAt}
          editor={item.type === "turn" ? editor : undefined}
        />,
      );
  }
  endTurn();

  return (
    <div class="transcript">
      {(firstShown.current > 0 || conversation?.hasEarlier) && (
        <button type="button" onClick={() => (firstShown.current > 0 ? showEarlier() : readEarlier())}>
          Show earlier
        </button>
      )}
      <div class="entries">{rows}</div>
    </div>
  );
}

interface RowProps {
  item: Item;
  /** How many retries in a row there have been, up to this item. */
  retries: number;
  /** When the latest reply ended, which is when its tools were called. */
  calledAt: number | undefined;
  /** Given while prompts can be edited. */
  editor: Conversation | undefined;
}

function Row({ item, retries, calledAt, editor }: RowProps) {
  return useMemo(() => {
    switch (item.type) {
      case "turn":
        return <Prompt key={item.id} turn={item} editor={editor} />;
      case "user":
        return <Message content={item.content} label={item.source} />;
      case "reply":
        return item.text ? <Markdown text={item.text} /> : null;
      case "thinking":
        return (
          <Folded class="thinking" summary="Thinking">
            {() => <Markdown text={item.text} />}
          </Folded>
        );
      case "call":
        return <Call key={item.id} call={item} calledAt={calledAt} />;
      case "question":
        return <Question question={item} />;
      case "note":
        return <Note note={item} retries={retries} />;
    }
  }, [item, retries, editor]);
}

export function Message({ content, label }: { content: readonly ContentBlock[]; label?: string | undefined }) {
  return (
    <div class={label === "pending" || label === "queued" ? `prompt ${label}` : "prompt"}>
      {label && <span class="source">{label}</span>}
      {textOf(content)}
      {attachmentsOf(content).map((attachment, at) => (
        <AttachmentView key={at} attachment={attachment} />
      ))}
    </div>
  );
}

function Prompt({ turn, editor }: { turn: TurnItem; editor: Conversation | undefined }) {
  const [text, setText] = useState<string | undefined>();
  if (text === undefined) {
    return (
      <div class="asked">
        {editor && (
          <button type="button" class="quiet small" onClick={() => setText(turn.text)}>
            Edit
          </button>
        )}
        <Message content={turn.content} />
      </div>
    );
  }
  const isEmpty = !text.trim() && attachmentsOf(turn.content).length === 0;
  const save = () => isEmpty || editor?.redo(turn, text);
  return (
    <div class="composer editing">
      <textarea
        ref={focusAtOnce}
        rows={2}
        aria-label="Edited prompt"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onEnter(save)}
      />
      <button type="button" onClick={() => setText(undefined)}>
        Cancel
      </button>
      <button type="button" class="primary" disabled={!editor || isEmpty} onClick={onSingleClick(save)}>
        {editor && editor.view.turn?.id !== turn.id ? "Send in a fork" : "Send again"}
      </button>
    </div>
  );
}

function focusAtOnce(element: HTMLElement | null): void {
  element?.focus();
}

function Ending({ turn: { outcome } }: { turn: TurnItem }) {
  if (outcome?.status === "failed") return <p class="error ending">{outcome.error}</p>;
  return outcome?.status === "canceled" ? <p class="note">Stopped here</p> : null;
}

function Question({ question: { name, approval, decision, output, done, answeredBy } }: { question: QuestionItem }) {
  if (!done) return <div class="note waiting">{approval ? "Waiting for approval" : "Waiting for an answer"}</div>;
  if (decision)
    return (
      <div class="note">
        {decision === "allow" ? "Allowed" : "Denied"}
        {approval?.roles && ` by ${answeredBy}`}
      </div>
    );
  if (output.status !== "completed") return <div class="note">{approval ? "Approval" : name}: no answer</div>;
  return (
    <Folded class="note" summary="Answered">
      {() => <ValueView value={output.value} />}
    </Folded>
  );
}

function Note({ note, retries }: { note: NoteItem; retries: number }) {
  if (note.kind === "steering") return note.queued ? <Message content={note.content} label="queued" /> : null;
  if (note.kind === "retry") {
    const { error, delay_ms } = note.content;
    return (
      <p class="note retry">
        Retry {retries}, after {duration(delay_ms)}: {error}
      </p>
    );
  }
  if (note.kind === "compaction" && !note.done) return <p class="note">Summarising earlier messages…</p>;
  const summary = note.kind === "other" || note.kind === "cleanupFailed" ? note.name : noteText(note);
  return summary ? (
    <Folded class="note" summary={summary}>
      {() => <ValueView value={note.content} />}
    </Folded>
  ) : null;
}

/** A tool, subagent or program call. What it did inside is always shown; its arguments and result are folded. */
function Call({ call, calledAt }: { call: CallItem; calledAt: number | undefined }) {
  const { name, input, output, state, items, endedAt } = call;
  // A tool that asks a question is started again once it has the answer. The wait counts as its time, so it is timed
  // from when it was called.
  const hasAsked = items.some((item) => item.type === "question" && !item.approval);
  const startedAt = (hasAsked && calledAt) || call.startedAt;
  const now = useNow(!call.done);
  const gist = useMemo(
    () => spelledOut(summarizeCall(name, input).subject.slice(0, 200)).replace(/\s+/g, " "),
    [name, input],
  );
  const failed = hasFailed(output);
  const { returncode, timed_out } = fieldsOf(failed && output.status === "completed" ? output.value : null);
  const tag = timed_out ? "timed out" : returncode ? `exit ${returncode}` : CALL_TAGS[state];
  const end = call.done ? endedAt : now;
  const diff = diffOf(output);
  const progress = output.status === "running" && outputText(output).slice(-PROGRESS_CHARS);
  const summary = (
    <>
      <span class="dot" />
      <span class="name">{spelledOut(name)}</span>
      <span class="gist">{gist}</span>
      {tag && <span class="tag">{tag}</span>}
      <span class="time">{startedAt && end ? duration(Math.max(end - startedAt, 0)) : ""}</span>
    </>
  );
  return (
    <div class="call" data-status={failed ? "failed" : state}>
      <Folded summary={summary}>{() => <CallDetails call={call} />}</Folded>
      {items.some(({ type }) => type !== "note") && <Transcript items={items} />}
      {output.status === "failed" && (
        <div class="error">
          <ValueView value={output.error} />
        </div>
      )}
      {progress && (
        <div class="details">
          <ValueView value={progress} />
        </div>
      )}
      {diff && <DiffView diff={diff} />}
    </div>
  );
}

function CallDetails({ call: { input, output } }: { call: CallItem }) {
  return (
    <div class="details">
      <h5>Arguments</h5>
      <ValueView value={input} exact />
      {output.status === "completed" && (
        <>
          <h5>Result</h5>
          <ValueView value={output.value} />
          {output.images?.map((image, at) => (
            <AttachmentView key={at} attachment={image} />
          ))}
        </>
      )}
    </div>
  );
}

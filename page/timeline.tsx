/** Where each turn's time, tokens and money went. */
import { useMemo, useState } from "preact/hooks";
import { hasFailed, type Item, type TurnItem, type Usage } from "../src/client/index.js";
import { addUsage, NO_USAGE } from "../src/protocol/history.js";
import type { Conversation } from "./conversation.js";
import { cost, duration, tokens } from "./format.js";
import { useNow } from "./hooks.js";

interface Span {
  kind: "model" | "tool" | "wait" | "failed";
  label: string;
  depth: number;
  start: number;
  end: number;
  usage?: Usage | undefined;
}

const TURNS_AT_ONCE = 20;
const ROWS_AT_ONCE = 100;
/** The spans of a running turn are computed again at most this often. */
const REFRESH_MS = 500;

export function Timeline({ conversation }: { conversation: Conversation }) {
  const { items, usage, isBusy, hasEarlier } = conversation;
  const [shown, setShown] = useState(TURNS_AT_ONCE);
  const now = useNow(isBusy);
  // One turn more than is shown tells whether there are earlier ones.
  const turns = latestTurns(items, shown + 1);
  const showEarlier = async (): Promise<void> => {
    if (turns.length <= shown) await conversation.readEarlier();
    setShown(shown + TURNS_AT_ONCE);
  };
  return (
    <aside class="timeline" aria-label="Timeline">
      <header>
        <h2>Timeline</h2>
        <span class="muted">
          {tokens(usage)} · {cost(usage)}
          {hasEarlier && " in the latest turns"}
        </span>
      </header>
      {turns.slice(0, shown).map(({ turn, from, to }) => (
        <Turn
          key={turn.id}
          turn={turn}
          readItems={() => items.slice(from, to)}
          now={isBusy && !turn.outcome ? now : undefined}
        />
      ))}
      {(turns.length > shown || hasEarlier) && (
        <button type="button" onClick={() => conversation.attempt(showEarlier)}>
          Show earlier turns
        </button>
      )}
    </aside>
  );
}

/** Up to `count` turns, last first, each with the range of its items. */
function latestTurns(items: readonly Item[], count: number): { turn: TurnItem; from: number; to: number }[] {
  const turns = [];
  for (let at = items.length - 1, to = items.length; at >= 0 && turns.length < count; at--) {
    const turn = items[at];
    if (turn?.type !== "turn") continue;
    turns.push({ turn, from: at + 1, to });
    to = at;
  }
  return turns;
}

/** `now` is given while the turn is under way. */
function Turn({ turn, readItems, now }: { turn: TurnItem; readItems(): Item[]; now: number | undefined }) {
  const [isWhole, setWhole] = useState(false);
  return useMemo(() => {
    const items = readItems();
    const start = turn.startedAt ?? 0;
    const spans = spansOf(items, 0, start, now);
    const accounted = spans.reduce((latest, { end }) => Math.max(latest, end), start);
    const end = Math.max(turn.endedAt ?? now ?? 0, accounted);
    // A model call that failed, or has yet to answer, leaves no reply to carry its time.
    const failed = turn.outcome?.status === "failed";
    if (end > accounted && (failed || now)) {
      spans.push({
        kind: failed ? "failed" : "model",
        label: failed ? "Failed" : "Model",
        depth: 0,
        start: accounted,
        end,
      });
    }
    const hidden = isWhole ? 0 : Math.max(spans.length - ROWS_AT_ONCE, 0);
    return (
      <section>
        <h3>
          <span class="label">{turn.text.slice(0, 120)}</span>
          <span class="time">
            {cost(totalOf(items))}
            {end > start && ` · ${duration(end - start)}`}
          </span>
        </h3>
        {hidden > 0 && (
          <button type="button" onClick={() => setWhole(true)}>
            Show {hidden} earlier steps
          </button>
        )}
        {spans.slice(hidden).map((span, at) => (
          <SpanRow key={hidden + at} span={span} from={start} length={Math.max(end - start, 1)} />
        ))}
      </section>
    );
  }, [turn, isWhole, now && Math.floor(now / REFRESH_MS)]);
}

function SpanRow({
  span: { kind, label, depth, start, end, usage },
  from,
  length,
}: {
  span: Span;
  from: number;
  length: number;
}) {
  const percent = (ms: number): string => `${Math.min((ms / length) * 100, 99.5)}%`;
  return (
    <div class="span">
      <span class="label" style={{ paddingLeft: `${Math.min(depth, 6) * 12}px` }}>
        {label}
      </span>
      {usage && usage.total_tokens > 0 && (
        <span class="muted">
          {tokens(usage)} · {cost(usage)}
        </span>
      )}
      <span class="time">{duration(Math.max(end - start, 0))}</span>
      <div class="track">
        <div class={`bar ${kind}`} style={{ marginLeft: percent(start - from), width: percent(end - start) }} />
      </div>
    </div>
  );
}

/** The record has no start time for a question, so its span starts at `since`: the end of the reply that led to it. */
function spansOf(items: readonly Item[], depth: number, since: number, now: number | undefined): Span[] {
  return items.flatMap((item): Span[] => {
    const end = item.endedAt ?? now ?? item.startedAt ?? since;
    if (item.type === "reply" && item.startedAt) {
      since = end;
      return [{ kind: "model", label: "Model", depth, start: item.startedAt, end, usage: item.usage }];
    }
    if (item.type === "question") {
      const start = since;
      since = end;
      return [{ kind: "wait", label: item.approval ? "Approval" : "Answer", depth, start, end }];
    }
    if (item.type !== "call") return [];
    // What the call used outside any model step, such as for a search or a remote agent.
    const usage = totalOf(item.items.filter(({ type }) => type === "note"));
    const kind = hasFailed(item.output) ? "failed" : "tool";
    // The call's span covers every span that is drawn under it, waiting included.
    const nested = spansOf(
      item.items,
      depth + 1,
      item.items[0]?.type === "question" ? since : (item.startedAt ?? since),
      now,
    );
    const start = Math.min(item.startedAt ?? end, nested[0]?.start ?? end);
    return [{ kind, label: item.name, depth, start, end, usage }, ...nested];
  });
}

function totalOf(items: readonly Item[]): Usage {
  return items.reduce((total, { usage }) => (usage ? addUsage(total, usage) : total), NO_USAGE);
}

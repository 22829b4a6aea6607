/** Arguments, results, attachments and diffs. The page never parses HTML, so text from a model or a tool stays text. */
import { type ComponentChildren, Fragment } from "preact";
import { useMemo, useState } from "preact/hooks";
import { type Json, spelledOut } from "../src/client/index.js";
import { isObject } from "../src/support/json.js";
import { inert } from "../src/support/text.js";
import { parseDiff } from "../src/support/unified-diff.js";
import type { Attachment } from "./conversation.js";

const CHARS_AT_FIRST = 20_000;
const DIFF_LINES_AT_FIRST = 400;
const SIGNS = { added: "+", removed: "-", same: " ", remark: "" };

/** `exact` spells out every invisible character, for what a person may approve. */
type ValueProps = { value: Json; exact?: boolean };

/** An object is shown as labelled fields, so that code and output keep their lines. */
export function ValueView({ value, exact = false }: ValueProps) {
  if (!isObject(value)) return <TextView value={value} exact={exact} />;
  const fields = Object.entries(value).filter(([, field]) => exact || field !== "");
  if (fields.length === 0) return null;
  return (
    <dl class="fields">
      {fields.map(([name, field]) => (
        <Fragment key={name}>
          <dt>{spelledOut(name)}</dt>
          <dd>
            <TextView value={field} exact={exact} />
          </dd>
        </Fragment>
      ))}
    </dl>
  );
}

function TextView({ value, exact }: ValueProps) {
  const [isWhole, setWhole] = useState(false);
  return useMemo(() => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const shown = isWhole ? text : text.slice(0, CHARS_AT_FIRST);
    return (
      <>
        <pre>{exact ? spelledOut(shown) : inert(shown)}</pre>
        {shown.length < text.length && (
          <button type="button" onClick={() => setWhole(true)}>
            Show all {text.length.toLocaleString()} characters
          </button>
        )}
      </>
    );
  }, [value, exact, isWhole]);
}

export function AttachmentView({ attachment }: { attachment: Attachment }) {
  if (attachment.type === "document") return <span class="file">{attachment.document_name ?? "Document"}</span>;
  const url = attachment.image_url;
  return url.startsWith("data:") ? <img src={url} alt="Attachment" /> : <Link href={url}>Image</Link>;
}

export function DiffView({ diff }: { diff: string }) {
  const [isWhole, setWhole] = useState(false);
  return useMemo(() => {
    const { path, hunks } = parseDiff(spelledOut(diff));
    const gap = { kind: "remark", text: "⋮", number: 0 } as const;
    const lines = hunks.flatMap((hunk, at) => (at === 0 ? hunk : [gap, ...hunk]));
    const shown = isWhole ? lines : lines.slice(0, DIFF_LINES_AT_FIRST);
    return (
      <div class="diff">
        {path && <div class="line path">{path}</div>}
        {shown.map(({ kind, text, number }, at) => (
          <div key={at} class={`line ${kind}`}>
            <span class="number">{kind === "remark" ? "" : number}</span>
            {SIGNS[kind] + text}
          </div>
        ))}
        {shown.length < lines.length && (
          <button type="button" onClick={() => setWhole(true)}>
            Show {(lines.length - shown.length).toLocaleString()} more lines
          </button>
        )}
      </div>
    );
  }, [diff, isWhole]);
}

/** A section whose content is made only while it is open. */
export function Folded(props: { class?: string; summary: ComponentChildren; children(): ComponentChildren }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class={props.class} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {isOpen && props.children()}
    </details>
  );
}

/** Only web addresses become links. */
export function Link({ href, children }: { href: string; children: ComponentChildren }) {
  if (!/^https?:\/\//i.test(href)) return <span>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

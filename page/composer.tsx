/** The message box, with the files that are attached to it. */
import { useEffect, useRef } from "preact/hooks";
import { sortedByContent } from "../src/protocol/prompt.js";
import type { Attachment, Conversation } from "./conversation.js";
import { AttachmentView } from "./values.js";

/** Reading a larger file would stall the page. A server's own limit is usually lower, and it says so. */
const MOST_FILE_MB = 50;

export function Composer({ conversation, onSend }: { conversation: Conversation; onSend(): void }) {
  const { draft, attachments, isBusy } = conversation;
  const picker = useRef<HTMLInputElement>(null);
  const attach = (files: File[]): Promise<void> =>
    conversation.attempt(async () => {
      for (const file of files) conversation.attachments.push(await attachmentOf(file));
    });
  const takeFiles = (event: Event, transfer: DataTransfer | null): void => {
    if (!transfer?.files.length) return;
    event.preventDefault();
    void attach([...transfer.files]);
  };
  // A file that is dropped beside the box would otherwise be opened in place of the page.
  useEffect(() => {
    const over = new AbortController();
    const { signal } = over;
    const allowDrop = (event: DragEvent) => event.dataTransfer?.types.includes("Files") && event.preventDefault();
    addEventListener("dragover", allowDrop, { signal });
    addEventListener("drop", (event) => takeFiles(event, event.dataTransfer), { signal });
    return () => over.abort();
  }, [conversation]);
  const remove = (at: number): Promise<void> => conversation.attempt(async () => attachments.splice(at, 1));

  return (
    <div class="composer">
      {attachments.length > 0 && (
        <div class="attachments">
          {attachments.map((attachment, at) => (
            <span key={attachment} class="attached">
              <AttachmentView attachment={attachment} />
              <button type="button" class="quiet" aria-label="Remove attachment" onClick={() => remove(at)}>
                ×
              </button>
            </span>
          ))}
        </div>
      )}
      <textarea
        class="message"
        rows={1}
        aria-label="Message"
        placeholder={isBusy ? "Add to this turn" : "Message the agent"}
        value={draft}
        onInput={(event) => conversation.setDraft(event.currentTarget.value)}
        onKeyDown={onEnter(onSend)}
        onPaste={(event) => event.clipboardData?.getData("text/plain") || takeFiles(event, event.clipboardData)}
      />
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          void attach([...(currentTarget.files ?? [])]);
          currentTarget.value = "";
        }}
      />
      <button type="button" class="quiet" onClick={() => picker.current?.click()}>
        Attach
      </button>
      {isBusy && (
        <button type="button" onClick={() => conversation.attempt(() => conversation.session.cancel())}>
          Stop
        </button>
      )}
      <button type="button" class="primary" onClick={onSend}>
        Send
      </button>
    </div>
  );
}

/**
 * A key handler that runs `action` on Enter. Shift+Enter, and the Enter that ends an input method's word, are left
 * alone.
 */
export function onEnter(action: () => unknown): (event: KeyboardEvent) => void {
  return (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    action();
  };
}

async function attachmentOf(file: File): Promise<Attachment> {
  if (file.size > MOST_FILE_MB * 2 ** 20)
    throw new Error(`${file.name} is over ${MOST_FILE_MB} MB. Attach a smaller file.`);
  if (file.size === 0) throw new Error(`${file.name} is empty.`);
  const url = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  return sortedByContent({ type: "document", document_url: url, document_name: file.name });
}

/// <reference lib="dom" />
// The chat is the AI SDK's own, whose default address is /api/chat. Only the manager's list uses vibe-sdk's client.
import { Chat, type UIMessage, useChat } from "@ai-sdk/react";
import { getToolName, isToolUIPart, lastAssistantMessageIsCompleteWithToolCalls } from "ai";
import { type SubmitEvent, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { remoteAgent, type WaitingApproval } from "vibe-sdk/client";

const remote = remoteAgent({ url: "/api" });

location.hash ||= crypto.randomUUID();
const id = location.hash.slice(1);
const chat: Chat<UIMessage> = new Chat({
  id,
  messages: await (await fetch(`/api/chat/${id}`)).json(),
  onToolCall({ toolCall: { toolName: tool, toolCallId } }) {
    chat.addToolOutput({ tool, toolCallId, output: Intl.DateTimeFormat().resolvedOptions().timeZone });
  },
  sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
});

function Part({ part }: { part: UIMessage["parts"][number] }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <p className="aside">{part.text}</p>;
  if (part.type === "file") return <p className="aside">Attached {part.filename ?? "an image"}</p>;
  if (!isToolUIPart(part)) return null;
  const open = part.toolMetadata?.awaitsApproval ? "waits for a manager" : "…";
  const states: Record<string, string> = {
    "output-available": "done",
    "output-denied": "declined",
    "output-error": "failed",
  };
  return (
    <p className="aside">
      <code>{`${getToolName(part)} ${JSON.stringify(part.input ?? {})}`}</code> {states[part.state] ?? open}
    </p>
  );
}

/** For a request that the server refused, `useChat` gives the whole body, which is `{ error, code }`. */
function reasonOf({ message }: Error): string {
  return message.startsWith('{"error":') ? JSON.parse(message).error : message;
}

function Conversation() {
  const { messages, status, error, sendMessage, regenerate, resumeStream, stop } = useChat({ chat, resume: true });
  const isBusy = status === "submitted" || status === "streaming";
  function send(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = event.currentTarget;
    sendMessage({ text: form.text.value, files: form.files.files });
    form.reset();
  }
  // By itself, `stop` looks like a reload, so the server waits five seconds for the page to come back.
  const cancel = () => stop().then(() => fetch(`/api/sessions/${id}/cancel`, { method: "POST" }));
  function edit(messageId: string, parts: UIMessage["parts"]) {
    const text = prompt("Your message");
    if (text) sendMessage({ text, messageId, files: parts.filter((part) => part.type === "file") });
  }
  return (
    <main>
      {messages.map(({ id, role, parts }) => (
        <article key={id} className={role}>
          {parts.map((part, at) => (
            <Part key={at} part={part} />
          ))}
          {role === "user" && !isBusy && (
            <button type="button" onClick={() => edit(id, parts)}>
              Edit
            </button>
          )}
        </article>
      ))}
      {error && (
        <p role="alert">
          {reasonOf(error)}{" "}
          <button type="button" onClick={() => resumeStream()}>
            Reconnect
          </button>
        </p>
      )}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" placeholder="How can we help?" />
        <input name="files" aria-label="Attach" type="file" accept=".pdf,.csv,image/*" multiple />
        <button type="submit" disabled={isBusy}>
          Send
        </button>
        {isBusy && (
          <button type="button" onClick={cancel}>
            Stop
          </button>
        )}
        {!isBusy && messages.length > 0 && (
          <button type="button" onClick={() => regenerate()}>
            Regenerate
          </button>
        )}
      </form>
    </main>
  );
}

function Approvals() {
  const [approvals, setApprovals] = useState<WaitingApproval[]>([]);
  useEffect(() => {
    const timer = setInterval(() => remote.approvals().then(setApprovals), 1000);
    return () => clearInterval(timer);
  }, []);
  return approvals.map((approval) => (
    <article key={approval.id}>
      <p>
        {approval.user} asks for <code>{`${approval.request.tool} ${JSON.stringify(approval.request.arguments)}`}</code>
      </p>
      <button type="button" onClick={() => remote.decide(approval, "allow")}>
        Approve
      </button>{" "}
      <button type="button" onClick={() => remote.decide(approval, "deny")}>
        Decline
      </button>
    </article>
  ));
}

const isManager = (await remote.definition()).caller_roles?.includes("manager");
createRoot(document.getElementById("app") as HTMLElement).render(isManager ? <Approvals /> : <Conversation />);

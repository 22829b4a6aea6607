import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from "ai";
import { scriptedModel } from "vibe-sdk/testing";

const headersOf = (server, user) => (user ? { "x-user": user } : { authorization: `Bearer ${server.token}` });

/** The state behind `useChat`, which sends answers by itself once it has them all. */
export function chatWith(server, { user = undefined, ...options } = {}) {
  return new Chat({
    id: "one",
    transport: new DefaultChatTransport({ api: `${server.url}/chat`, headers: headersOf(server, user) }),
    sendAutomaticallyWhen: (state) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(state) || lastAssistantMessageIsCompleteWithToolCalls(state),
    ...options,
  });
}

export async function storedMessages(server, user?) {
  return (await fetch(`${server.url}/chat/one`, { headers: headersOf(server, user) })).json();
}

export function agUiWith(server, { user = undefined, ...options } = {}) {
  return new HttpAgent({ url: `${server.url}/ag-ui`, threadId: "one", headers: headersOf(server, user), ...options });
}

/** Each of useChat's messages as a list of its texts, and of its tool parts' states. */
export function outline(messages) {
  return messages.map(({ parts }) =>
    parts.flatMap((part) =>
      part.type === "step-start" ? [] : (part.text ?? part.filename ?? `${part.type} ${part.state}`),
    ),
  );
}

/** A scripted model whose first reply streams `start(sink)`, and then waits for `release`. */
export function pausingModel(script, start) {
  const scripted = scriptedModel(script);
  const paused = { release: () => {}, signal: undefined };
  const generate = async (request, sink) => {
    if (paused.signal) return scripted.generate(request, sink);
    paused.signal = request.signal;
    start(sink);
    await new Promise((resolve, reject) => {
      paused.release = resolve;
      request.signal.addEventListener("abort", () => reject(request.signal.reason));
    });
    return scripted.generate(request, { text() {}, thinking() {} });
  };
  return { model: { ...scripted, generate }, paused };
}

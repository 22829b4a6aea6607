/** The routes that chat clients speak. Their code loads on first use. */

import { ANY, array, OBJECT, object, STRING } from "../support/json-schema.js";
import type { RunInput } from "./chat/ag-ui.js";
import type { ChatBody } from "./chat/use-chat.js";
import { TURNS } from "./latest-turns.js";
import { type Route, route } from "./route.js";
import { KEY } from "./session-routes.js";

const MESSAGE = { id: { type: "string", minLength: 1, maxLength: 256 }, role: STRING };
const UI_MESSAGE = object({ ...MESSAGE, parts: array(object({ type: STRING })) });
const UI_STREAM = "The AI SDK's UI message stream.";

export const CHAT_ROUTES: Route[] = [
  route<ChatBody>({
    name: "chat",
    method: "post",
    path: "/chat",
    summary: "Take a request of the AI SDK's useChat, whose `id` names the session",
    parameters: [KEY],
    body: object(
      { id: STRING, messages: array(UI_MESSAGE) },
      { trigger: { enum: ["submit-message", "regenerate-message"] }, messageId: STRING, inputs: OBJECT },
    ),
    resendsMessages: true,
    reply: UI_STREAM,
    handle: async (request) => (await import("./chat/use-chat.js")).submit(request),
  }),
  route({
    name: "readChat",
    method: "get",
    path: "/chat/:id",
    summary: "Read a session as useChat's `messages`. A session that does not exist has none",
    parameters: [
      TURNS,
      { name: "before", in: "query", description: "Stop before this user's message.", schema: STRING },
    ],
    reply: array(UI_MESSAGE),
    isCostly: true,
    handle: async (request) => (await import("./chat/use-chat.js")).readMessages(request),
  }),
  route({
    name: "resumeChat",
    method: "get",
    path: "/chat/:id/stream",
    summary: "Stream the unfinished turn from its start, or give 204 if there is none",
    reply: UI_STREAM,
    handle: async (request) => (await import("./chat/use-chat.js")).resume(request),
  }),
  route<RunInput>({
    name: "agUi",
    method: "post",
    path: "/ag-ui",
    summary: "Take an AG-UI run, whose `threadId` names the session",
    parameters: [KEY],
    body: object(
      { threadId: STRING, runId: STRING, messages: array(object(MESSAGE, { toolCalls: array(OBJECT) })) },
      {
        tools: array(object({ name: STRING })),
        context: array(object({ description: STRING, value: ANY })),
        resume: array(object({ interruptId: STRING, status: { enum: ["resolved", "cancelled"] } }, { payload: ANY })),
      },
    ),
    resendsMessages: true,
    reply: "AG-UI's events.",
    handle: async (request) => (await import("./chat/ag-ui.js")).run(request),
  }),
];

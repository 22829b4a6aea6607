/** `vibe-acp`: answers the requests of the Agent Client Protocol, over standard input and output. */

import { isAbsolute } from "node:path";
import { Readable, Writable } from "node:stream";
import {
  type AgentContext,
  agent,
  type ClientCapabilities,
  type InitializeResponse,
  ndJsonStream,
  PROTOCOL_VERSION,
  RequestError,
  type ResumeSessionRequest,
  type SessionInfo,
  type Stream,
} from "@agentclientprotocol/sdk";
import { VibeError } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import type { AgentExtras } from "../coding-agent/create-agent.js";
import { realFolder } from "../config/files.js";
import { requireKey } from "../config/keys.js";
import { type Flags, VERSION } from "../flags.js";
import { Chat } from "../interactive/chat.js";
import { inCommandTerms, STOP_SIGNALS, usageError } from "../problems.js";
import { loadProject } from "../project.js";
import { listSessions, sessionById } from "../sessions.js";
import { EditorSession } from "./editor-session.js";
import { serversOf } from "./from-editor.js";
import { aside } from "./updates.js";

/** Resolves with the exit code. */
export async function runEditorAgent(flags: Flags): Promise<number> {
  if (flags.worktree || flags.resume || flags.continue || flags.prompt || flags.promptFile || flags.initialPrompt) {
    throw usageError("The editor chooses the folder, the session and the prompt. Leave out the arguments for those.");
  }
  const stop = new AbortController();
  for (const signal of STOP_SIGNALS) process.once(signal, () => stop.abort());
  await serveEditor(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)), flags, stop.signal);
  return 0;
}

/** A request to resume a session, or without a `sessionId`, to start one. */
type OpenRequest = Omit<ResumeSessionRequest, "sessionId"> & { sessionId?: string };

/** Resolves when the editor has gone or `signal` has aborted, and every session is closed. */
async function serveEditor(stream: Stream, flags: Flags, signal: AbortSignal): Promise<void> {
  const sessions = new Map<string, EditorSession>();
  let capabilities: ClientCapabilities = {};

  function sessionOf({ sessionId }: { sessionId: string }): EditorSession {
    const session = sessions.get(sessionId);
    if (!session) throw RequestError.sessionNotFound(sessionId);
    return session;
  }

  async function open(request: OpenRequest, client: AgentContext, replay = false): Promise<EditorSession> {
    const { cwd, sessionId, mcpServers = [], additionalDirectories = [] } = request;
    if (!isAbsolute(cwd)) throw usageError(`cwd must be an absolute path: ${cwd}`);
    const servers = serversOf(mcpServers, cwd);
    const project = await loadProject({ ...flags, workdir: cwd, untrustedDirs: additionalDirectories, servers });
    const hasForms = Boolean(capabilities.elicitation?.form);
    const extras: AgentExtras = {
      userAnswers: hasForms ? "anything" : "approvals",
      notify: (message) => session.sendUpdates(aside(message)),
    };
    if (sessionId === undefined) requireKey(project.model);
    else await close(sessionId);
    const chat =
      sessionId === undefined
        ? new Chat(project, extras)
        : await Chat.resume(project, extras, await sessionById(project, sessionId));
    const session = new EditorSession(chat, client, { hasForms, replay });
    sessions.set(chat.id, session);
    return session;
  }

  async function close(sessionId: string): Promise<void> {
    const session = sessions.get(sessionId);
    sessions.delete(sessionId);
    await session?.close();
  }

  const connection = agent({ name: "vibe-acp" })
    .onRequest("initialize", ({ params }) => {
      capabilities = params.clientCapabilities ?? {};
      return describeAgent(capabilities);
    })
    .onRequest("authenticate", () => withProtocolErrors(async () => requireKey((await loadProject(flags)).model)))
    .onRequest("session/new", ({ params, client }) =>
      withProtocolErrors(async () => {
        const session = await open(params, client);
        return { sessionId: session.id, ...session.settings() };
      }),
    )
    .onRequest("session/load", ({ params, client }) =>
      withProtocolErrors(async () => (await open(params, client, true)).settings()),
    )
    .onRequest("session/resume", ({ params, client }) =>
      withProtocolErrors(async () => (await open(params, client)).settings()),
    )
    .onRequest("session/list", ({ params }) =>
      withProtocolErrors(async () => ({ sessions: await list(flags, params.cwd) })),
    )
    .onRequest("session/close", ({ params }) => close(params.sessionId))
    .onRequest("session/set_mode", ({ params }) =>
      withProtocolErrors(() => sessionOf(params).configure("mode", params.modeId)),
    )
    .onRequest("session/set_config_option", ({ params }) =>
      withProtocolErrors(async () => {
        await sessionOf(params).configure(params.configId, String(params.value));
        return { configOptions: sessionOf(params).settings().configOptions };
      }),
    )
    .onRequest("session/prompt", ({ params, signal }) =>
      withProtocolErrors(() => sessionOf(params).prompt(params.prompt, signal)),
    )
    .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.cancel())
    .connect(stream);

  signal.addEventListener("abort", () => connection.close());
  await connection.closed;
  await Promise.all([...sessions.keys()].map(close));
}

function describeAgent({ auth }: ClientCapabilities): InitializeResponse {
  const method = { id: "api-key", name: "Mistral API key" };
  return {
    protocolVersion: PROTOCOL_VERSION,
    agentInfo: { name: "vibe-sdk", title: "Vibe", version: VERSION },
    agentCapabilities: {
      loadSession: true,
      promptCapabilities: { image: true, embeddedContext: true },
      mcpCapabilities: { http: true },
      sessionCapabilities: { list: {}, resume: {}, close: {} },
    },
    authMethods: [
      auth?.terminal
        ? { ...method, type: "terminal", args: ["--setup"] }
        : { ...method, description: "Run vibe --setup in a terminal, or set MISTRAL_API_KEY." },
    ],
  };
}

async function list(flags: Flags, cwd: string | null | undefined): Promise<SessionInfo[]> {
  if (cwd && !realFolder(cwd)) return [];
  const project = await loadProject({ ...flags, workdir: cwd ?? flags.workdir });
  return (await (cwd ? listSessions(project) : project.store.list())).map(({ id, metadata, updated_at }) => ({
    sessionId: id,
    cwd: String(metadata.cwd),
    title: String(metadata.title ?? ""),
    updatedAt: new Date(updated_at).toISOString(),
  }));
}

/** Turns whatever `work` throws into one of the protocol's errors. It keeps the message, which editors show. */
async function withProtocolErrors<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof RequestError) throw error;
    const code = error instanceof VibeError ? error.code : "internal";
    const message = inCommandTerms(messageOf(error));
    if (code === "missing_api_key" || code === "authentication") throw RequestError.authRequired(undefined, message);
    if (code === "not_found") throw new RequestError(RequestError.resourceNotFound().code, message);
    if (code === "invalid_input") throw RequestError.invalidParams(undefined, message);
    throw RequestError.internalError(undefined, message);
  }
}

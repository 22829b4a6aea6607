/** Doubles and conformance suites for tests. */
export type { ChatBody, ChatMessage, ChatRequest } from "./chat-request.js";
export {
  type MistralServer,
  type MistralServerOptions,
  mistralServer,
  type ServerScript,
  type ServerStep,
} from "./mistral-server.js";
export { type RecordedModel, type RecordedModelOptions, recordedModel } from "./recorded-model.js";
export { sandboxConformance } from "./sandbox-conformance.js";
export { call, type ScriptedCall, type ScriptedReply } from "./script.js";
export { type ModelScript, type ModelStep, type ScriptedModel, scriptedModel } from "./scripted-model.js";
export { storeConformance } from "./store-conformance.js";

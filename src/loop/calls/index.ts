/** What only a turn with tool calls needs. It is loaded as one piece, by `loadCalls`. */
export { repairToolName } from "../../tools/repair.js";
export { readOutput } from "../context/read-output.js";
export { shorten } from "../context/shorten.js";
export { runCalls } from "./nested-work.js";
export { remarksOn, resultText } from "./result-text.js";
export { editSchemaOf } from "./tool-pipeline.js";

/** What only a turn with tool calls needs. It is loaded as one piece, by `loadCalls`. */
export { repairToolName } from "../../tools/repair.js";
export { runCalls } from "./nested-work.js";
export { editSchemaOf } from "./tool-pipeline.js";

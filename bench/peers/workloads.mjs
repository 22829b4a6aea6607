// What the mock, the worker and the adapters agree on. Imports nothing, so it adds nothing to a cold start.

/** Each reply thinks first: for `thoughts` frames before the answer's `deltas`, and for a few before each call. */
export const WORKLOADS = {
  cold: { sessions: 1, steps: 0, thoughts: 5, deltas: 5 },
  stream: { sessions: 1, steps: 0, thoughts: 10_000, deltas: 10_000 },
  loop: { sessions: 1, steps: 200, thoughts: 5, deltas: 5 },
  fanout: { sessions: 500, steps: 5, thoughts: 50, deltas: 50 },
  // The others arrive in a burst. Here each frame is its own socket read, as from a live model.
  paced: { sessions: 50, steps: 0, thoughts: 200, deltas: 200, gapMs: 10 },
  // Ten times the usual size, to show what grows faster than its input.
  stream10: { sessions: 1, steps: 0, thoughts: 100_000, deltas: 100_000 },
  loop10: { sessions: 1, steps: 2000, thoughts: 5, deltas: 5 },
  fanout10: { sessions: 5000, steps: 5, thoughts: 50, deltas: 50 },
};

/** The user message that scripts the mock: `steps` tool calls, then an answer of `deltas` pieces. */
export const promptFor = ({ steps, thoughts = 0, deltas, gapMs = 0, tools = TOOL_NAMES.length, bytes = 2048 }) =>
  `bench steps=${steps} thoughts=${thoughts} deltas=${deltas} gap=${gapMs} tools=${tools} bytes=${bytes}`;

const WORDS = [
  "The",
  " agent",
  " reads",
  " a",
  " file",
  ",",
  " says",
  ' "ok"',
  ".\n",
  "Then",
  " it",
  " runs",
  " the",
  " tests",
];
// Now and then a multi-byte piece, so that a decoder that breaks on a split character fails the check.
export const deltaAt = (i) => (i % 97 === 96 ? " café 🙂" : WORDS[i % WORDS.length]);
export const answerOf = (deltas) => Array.from({ length: deltas }, (_, i) => deltaAt(i)).join("");

/** The answer's part of a delta's `content`, for the loops that are written by hand. */
export const textIn = (content) =>
  Array.isArray(content) ? content.find(({ type }) => type === "text")?.text : content;

export const TOOL_NAMES = Array.from({ length: 10 }, (_, i) => `lookup_${i}`);
export const argsAt = (step) => ({ path: `src/module_${step}.ts`, line: step, mode: "text" });

/** The tools' arguments, as zod (given the contender's own copy) and as JSON Schema. */
export const zodArgs = (z) =>
  z.object({ path: z.string().describe("File path"), line: z.number().int(), mode: z.enum(["text", "outline"]) });
export const JSON_ARGS = {
  type: "object",
  properties: {
    path: { type: "string", description: "File path" },
    line: { type: "integer" },
    mode: { type: "string", enum: ["text", "outline"] },
  },
  required: ["path", "line", "mode"],
};

/** A tool result of up to 2,048 bytes, with quotes and newlines to escape. The mock counts RESULT_END to know the step. */
export const RESULT_END = "@@end-of-result";
const FILLER = 'export const value = compute("some key", { retries: 3, label: name });\n'.repeat(30);
export const resultAt = (step, bytes = 2048) =>
  `// ${step}\n${FILLER}`.slice(0, bytes - RESULT_END.length) + RESULT_END;

/** Telemetry, trace export, catalogue refresh and update checks: all off. */
export const QUIET_ENV = {
  DO_NOT_TRACK: "1",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false",
  LANGCHAIN_TRACING_V2: "false",
  MASTRA_TELEMETRY_DISABLED: "1",
  MASTRA_OFFLINE: "1",
  MASTRA_AUTO_REFRESH_PROVIDERS: "false",
  MISTRAL_SDK_TELEMETRY: "false",
  PI_OFFLINE: "1",
  PI_SKIP_VERSION_CHECK: "1",
};

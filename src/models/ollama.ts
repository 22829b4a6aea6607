/** Ollama never refuses a request for its size. It drops messages, or the start of one, and answers from the rest. */
import { fieldsOf, parseJson } from "../support/json.js";
import { ModelError, typicalTokens } from "./model.js";

/** The window that `model` is running with, by the body of `GET /api/ps`. */
export function runningWindow(body: string, model: string): number | undefined {
  const { models } = fieldsOf(parseJson(body));
  const names = [model.toLowerCase(), `${model.toLowerCase()}:latest`];
  const running = [models]
    .flat()
    .map(fieldsOf)
    .find(({ name }) => names.includes(String(name).toLowerCase()));
  return Number(running?.context_length) || undefined;
}

/** Whether a request had more than `window` tokens. `counted` is what Ollama kept of it. */
export function overflows(window: number, body: Buffer, counted: number): boolean {
  return counted >= window || typicalTokens(String(body).replace(/;base64,[^"]*/g, "").length) > window;
}

/** The refusal that any other server would have given. It makes the loop compact the history. */
export function overflowError(model: string, contextWindow: number): ModelError {
  const problem = `Ollama runs ${model} with a window of ${contextWindow} tokens, and dropped a part of this request.`;
  const remedy = "Start it with a larger OLLAMA_CONTEXT_LENGTH, such as 32768.";
  return new ModelError("context_overflow", `${problem} ${remedy}`, { contextWindow });
}

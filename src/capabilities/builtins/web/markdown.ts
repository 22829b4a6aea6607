import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { ToolError } from "../../../protocol/tool-result.js";

const LONGEST_CONVERSION_MS = 10_000;
const LONGEST_IDLE_MS = 30_000;
const MOST_HEAP_MB = 1024;

/** Starting a worker costs as much as converting a usual page, so one waits for the next. */
let spare: { worker: Worker; expiry: NodeJS.Timeout } | undefined;

/** Some shapes of HTML take quadratic time, so a page has a worker to itself, which can be ended. */
export async function toMarkdown(html: string, url: URL, signal: AbortSignal): Promise<string> {
  const worker = takeSpare() ?? (await startWorker());
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), LONGEST_CONVERSION_MS);
  try {
    worker.postMessage({ html, url: url.href });
    const [markdown] = await once(worker, "message", { signal: AbortSignal.any([signal, deadline.signal]) });
    keepSpare(worker);
    return markdown;
  } catch (cause) {
    void worker.terminate();
    signal.throwIfAborted();
    throw new ToolError(`${url} is too deeply nested or too intricate to convert to Markdown.`, { cause });
  } finally {
    clearTimeout(timer);
  }
}

async function startWorker(): Promise<Worker> {
  const { default: workerSource } = await import("./markdown-worker.js?source");
  const resourceLimits = { maxOldGenerationSizeMb: MOST_HEAP_MB };
  const worker = new Worker(workerSource, { eval: true, env: {}, execArgv: [], resourceLimits });
  // It may fail after it has been given up, with nobody left to tell.
  return worker.on("error", () => {});
}

function takeSpare(): Worker | undefined {
  const worker = spare?.worker;
  clearTimeout(spare?.expiry);
  spare = undefined;
  return worker;
}

function keepSpare(worker: Worker): void {
  const endSpare = (): void => void takeSpare()?.terminate();
  endSpare();
  worker.unref();
  spare = { worker, expiry: setTimeout(endSpare, LONGEST_IDLE_MS).unref() };
}

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { ToolError } from "../../../protocol/tool-result.js";

const LONGEST_CONVERSION_MS = 10_000;
const LONGEST_IDLE_MS = 30_000;
const MOST_HEAP_MB = 1024;

/** A worker that is kept for the next page, since starting one costs as much as converting a typical page. */
let spare: { worker: Worker; expiry: NodeJS.Timeout } | undefined;

/** Some HTML takes quadratic time, so each page has a worker to itself, which is ended if it takes too long. */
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
  // A worker may fail after its page has been given up, and an error with no listener would crash the process.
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

// Refusals and time for 200 runs against loopback servers with several kinds of rate limit.
// Usage: node bench/rate-limits.mjs [path of another built checkout]
// It starts them all at once, and through a pool of 20 workers. The results are in rate-limits.md.
import { once } from "node:events";
import { createServer } from "node:http";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const { Agent, mistral } = await import(pathToFileURL(resolve(process.argv[2] ?? ".", "dist/index.js")));
const RUNS = 200;
const REPLY_MS = 200;
const REFUSAL_MS = 20;
const REPLY = 'data: {"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n';

function bucket(perSecond, size) {
  let [tokens, filledAt] = [size, Date.now()];
  return () => {
    tokens = Math.min(size, tokens + ((Date.now() - filledAt) * perSecond) / 1000);
    filledAt = Date.now();
    return tokens >= 1 && tokens-- > 0;
  };
}

function slidingWindow(most, ms) {
  const times = [];
  return () => {
    while (times[0] < Date.now() - ms) times.shift();
    return times.length < most && times.push(Date.now()) > 0;
  };
}

function afterOutage(ms) {
  const endsAt = Date.now() + ms;
  return () => Date.now() >= endsAt;
}

/** Each makes a function that says whether to accept a request. */
const LIMITS = {
  "bucket of 20, 20 a second": () => bucket(20, 20),
  "bucket of 10, 50 a second": () => bucket(50, 10),
  "50 in any second": () => slidingWindow(50, 1000),
  "60 in any 10 seconds": () => slidingWindow(60, 10_000),
  "8 at once": () => (underWay) => underWay < 8,
  "4 in 5, at random": () => () => Math.random() < 0.8,
  "nothing for 2 seconds, then all": () => afterOutage(2000),
  everything: () => () => true,
};

async function measure(limit, retryAfter, workers) {
  const accepts = LIMITS[limit]();
  let [underWay, refusals, failed, left] = [0, 0, 0, RUNS];
  const server = createServer(async (request, response) => {
    await once(request.resume(), "end");
    if (!accepts(underWay)) {
      refusals++;
      await sleep(REFUSAL_MS);
      return response.writeHead(429, retryAfter ? { "retry-after": "1" } : {}).end("{}");
    }
    underWay++;
    await sleep(REPLY_MS);
    underWay--;
    response.writeHead(200, { "content-type": "text/event-stream" }).end(REPLY);
  });
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }), "listening");
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  const agent = new Agent({ model: mistral({ model: "mistral-large-4", baseUrl }) });
  const startedAt = Date.now();
  const work = async () => {
    while (left-- > 0) await agent.run("Hello").catch(() => failed++);
  };
  await Promise.all(Array.from({ length: workers }, work));
  server.close().closeAllConnections();
  return { limit, retryAfter, workers, refusals, failed, seconds: Math.round((Date.now() - startedAt) / 100) / 10 };
}

const rows = [];
for (const limit of Object.keys(LIMITS)) {
  for (const workers of [RUNS, 20]) {
    for (const retryAfter of [false, true]) {
      rows.push(measure(limit, retryAfter, workers));
      await sleep(400);
    }
  }
}
console.table(await Promise.all(rows));

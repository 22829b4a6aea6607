import fc from "fast-check";
import { Agent, Budget, ModelError, openaiCompatible, tool } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { runExample } from "../support/examples";
import { propertyRuns } from "../support/property";
import { scratch } from "../support/scratch";
import { echo, modelAt } from "../support/wire";

const price = { input: 2, output: 6 };
const batch = (count, run) =>
  Promise.all(
    Array.from({ length: count }, (_, at) =>
      run(at).then(
        ({ text }) => text,
        ({ code }) => code,
      ),
    ),
  );
const count = (list, item) => list.filter((each) => each === item).length;

test("a cap of ten cents holds for 200 concurrent runs, and nearly all of it is used", async () => {
  await using server = await mistralServer(() => ({ text: "ok", usage: { input: 3000, output: 200 } }));
  const budget = new Budget({ maxCostUsd: 0.1 });
  const agent = new Agent({ model: modelAt(server, { price }), limits: { budget } });
  const results = await batch(200, () => agent.run("Read this."));
  expect([count(results, "ok"), count(results, "cost_limit"), server.requests.length]).toEqual([13, 187, 13]);
  expect(budget.spent.cost_usd).toBeCloseTo(13 * 0.0072);
  expect(server.requests.every(({ body }) => body.max_tokens <= 2048)).toBe(true);
});

test("whatever the replies' lengths, runs and their subagents stay within a budget, which counts what they report", async () => {
  const lengths = fc.array(fc.integer({ min: 1, max: 9000 }), { minLength: 1, maxLength: 8 });
  const property = fc.asyncProperty(lengths, fc.integer({ min: 0, max: 150_000 }), async (wanted, maxTokens) => {
    const reply = (step) => (request, index) => {
      const length = wanted[index % wanted.length];
      const output = Math.min(length, request.maxTokens ?? length);
      return { ...step(request), usage: { input: 3, output }, finishReason: output < length ? "length" : undefined };
    };
    const child = new Agent({
      name: "child",
      description: "Helps.",
      model: scriptedModel(reply(() => ({ text: "ok" }))),
    });
    const model = scriptedModel(
      reply(({ messages }) => (messages.length > 1 ? { text: "ok" } : call("child", { task: "Go" }))),
    );
    const budget = new Budget({ maxTokens });
    const agent = new Agent({ model, subagents: [child] });
    const runs = await Promise.all(
      Array.from({ length: 8 }, () => agent.run("Go", { limits: { budget } }).catch((error) => error)),
    );
    expect(runs.filter(({ code }) => code && code !== "token_limit")).toEqual([]);
    expect(budget.spent.total_tokens).toBeLessThanOrEqual(maxTokens);
    expect(runs.reduce((sum, { usage }) => sum + usage.total_tokens, 0)).toBe(budget.spent.total_tokens);
  });
  await fc.assert(property, propertyRuns(30));
});

test("a large budget neither limits replies nor holds runs back", async () => {
  const model = scriptedModel(
    () => vi.waitFor(() => expect(model.requests).toHaveLength(20), 10_000).then(() => "ok"),
    { price },
  );
  const agent = new Agent({ model, limits: { budget: new Budget({ maxCostUsd: 100 }) } });
  expect(count(await batch(20, () => agent.run("Go")), "ok")).toBe(20);
  expect(model.requests.map(({ maxTokens }) => maxTokens)).toEqual(Array(20).fill(undefined));
});

test("a run that waits for the budget can be cancelled, and a tool's spending counts", async () => {
  const budget = new Budget({ maxCostUsd: 0.01 });
  const waiting = new AbortController();
  const usage = { ...budget.spent, cost_usd: 0.02 };
  const spend = tool({
    name: "spend",
    description: "",
    inputSchema: {},
    execute: (_, context) => context.spent(usage),
  });
  const model = scriptedModel([() => second.then(() => call("spend"))], { price });
  const agent = new Agent({ model, tools: [spend], limits: { budget } });
  const first = agent.run("A").catch(({ code }) => code);
  const second = agent.run("B", { signal: waiting.signal }).catch(({ code }) => code);
  await vi.waitFor(() => expect(model.requests).toHaveLength(1));
  waiting.abort();
  expect([await first, await second]).toEqual(["cost_limit", "canceled"]);
});

test("a budget needs a limit, and one in dollars needs prices", async () => {
  expect(() => new Budget({})).toThrow("needs maxCostUsd or maxTokens");
  const limits = { budget: new Budget({ maxCostUsd: 1 }) };
  expect(() => new Agent({ model: scriptedModel([]), limits })).toThrow("needs the price");
  const hooks = { beforeModel: () => ({ model: scriptedModel([]) }) };
  await expect(new Agent({ model: scriptedModel([], { price }), limits, hooks }).run("Go")).rejects.toThrow(
    "needs the price",
  );
});

test("a reply that fails on its markup, and the probe for an overflow, are counted", async () => {
  await using server = await mistralServer([{ text: "<tool_call>{oops", usage: { input: 70, output: 7 } }]);
  const failed = await new Agent({ model: modelAt(server), tools: [echo()] }).run("Go").catch((error) => error);
  expect([failed.code, failed.usage.total_tokens]).toEqual(["provider_error", 77]);

  const model = scriptedModel([{ error: new ModelError("invalid_request", "No.") }, "OK then"]);
  const probed = await new Agent({ model, compaction: false }).run("long ".repeat(500)).catch((error) => error);
  expect([probed.code, probed.usage.input_tokens > 100]).toEqual(["context_overflow", true]);
});

test("runs that share a key back off together, even through different model objects", { tags: "slow" }, async () => {
  let underWay = 0;
  let refusals = 0;
  await using server = await mistralServer(async () => {
    if (underWay >= 8 && ++refusals) return { status: 429 };
    underWay++;
    await new Promise((resolve) => setTimeout(resolve, 20));
    underWay--;
    return "ok";
  });
  const results = await batch(100, () => new Agent({ model: modelAt(server, { retry: {} }) }).run("Go"));
  expect(count(results, "ok")).toBe(100);
  // Each for itself, the first wave alone would draw 92.
  expect(refusals).toBeLessThan(70);
});

/** Makes `runs` through 20 workers on a fake clock. `accepts` gets the milliseconds since they began, and the body. */
async function poolOnFakeClock(model, runs, accepts) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance", "hrtime"] });
  const random = vi.spyOn(Math, "random").mockReturnValue(0.5);
  // A refused run sleeps on a timer that the fake clock does not replace.
  const sleep = vi
    .spyOn(process.getBuiltinModule("node:timers/promises"), "setTimeout")
    .mockImplementation((ms) => new Promise((resolve) => setTimeout(resolve, ms)));
  try {
    let [refusals, left, done] = [0, runs, 0];
    const startedAt = performance.now();
    const fetch = async (_, { body }) => {
      if (!accepts(performance.now() - startedAt, body) && ++refusals) return Response.json({}, { status: 429 });
      await new Promise((resolve) => setTimeout(resolve, 200));
      return Response.json({ choices: [{ message: { content: "ok" }, finish_reason: "stop" }] });
    };
    const agent = new Agent({ model: openaiCompatible({ model, baseUrl: "http://127.0.0.1:1/v1", fetch }) });
    const pool = Array.from({ length: 20 }, async () => {
      while (left-- > 0) await agent.run(`Go, ${left} left`).finally(() => done++);
    });
    while (done < runs) await vi.advanceTimersToNextTimerAsync();
    await Promise.all(pool);
    return { refusals, ms: performance.now() - startedAt };
  } finally {
    for (const spy of [random, sleep]) spy.mockRestore();
    vi.useRealTimers();
  }
}

test("a pool of workers probes a steady limit ever more gently, and still uses all of it", {
  tags: "slow",
}, async () => {
  let [tokens, filledAt] = [20, 0];
  const { refusals, ms } = await poolOnFakeClock("pool", 400, (now) => {
    tokens = Math.min(20, tokens + (now - filledAt) / 50);
    filledAt = now;
    return tokens >= 1 && tokens-- > 0;
  });
  // The limit allows no less than 19 seconds.
  expect(ms).toBeLessThan(21_000);
  expect(refusals).toBeLessThan(60);
});

test("after an outage, the rate is back within a few seconds", async () => {
  const { refusals, ms } = await poolOnFakeClock("outage", 200, (now) => now >= 2000);
  // The outage and the work take 4 seconds.
  expect(ms).toBeLessThan(8000);
  expect(refusals).toBeLessThan(30);
});

test("refusals that do not depend on the rate hold up only the runs that drew them", async () => {
  const draws = fc.sample(fc.nat(4), { numRuns: 1000, seed: 1, unbiased: true });
  const { refusals, ms } = await poolOnFakeClock("chance", 200, () => draws.pop() > 0);
  expect(refusals).toBeGreaterThan(30);
  // The work takes 2 seconds, and the unluckiest run's own waits most of the rest.
  expect(ms).toBeLessThan(10_000);
});

test("a streak of chance refusals is no longer taken for a limit once more come at the lower rate", async () => {
  const draws = [..."x".repeat(20), ..."-xxxxxx", ..."-x--x-".repeat(100)];
  const { ms } = await poolOnFakeClock("streak", 200, () => draws.shift() !== "x");
  // At the rate that the streak suggests, it takes 50 seconds on this clock.
  expect(ms).toBeLessThan(35_000);
});

test("a run that is refused again and again among others that are accepted does not wait ever longer", async () => {
  let toRefuse = 8;
  const accepts = (_, body) => !body.includes("Go, 190 left") || toRefuse-- <= 0;
  const { refusals, ms } = await poolOnFakeClock("unlucky", 200, accepts);
  // Eight waits that double take 108 seconds.
  expect([refusals, ms < 20_000]).toEqual([8, true]);
});

test("a limit of one request a second is learnt, and fails no run", async () => {
  let acceptedAt = -1000;
  const { refusals, ms } = await poolOnFakeClock("free", 100, (now) => {
    if (now - acceptedAt < 1000) return false;
    acceptedAt = now;
    return true;
  });
  expect(ms).toBeLessThan(130_000);
  expect(refusals).toBeLessThan(80);
});

test("a burst that the provider has taken before goes out at once", async () => {
  let sent = 0;
  let gate;
  const fetch = async () => {
    sent++;
    await gate;
    return Response.json({ choices: [{ message: { content: "ok" }, finish_reason: "stop" }] });
  };
  const agent = new Agent({ model: openaiCompatible({ model: "burst", baseUrl: "http://127.0.0.1:1/v1", fetch }) });
  /** How many of 40 requests are sent before any timer fires. No reply comes until all have been. */
  const sentAtOnce = async () => {
    let open;
    [sent, gate] = [0, new Promise((resolve) => (open = resolve))];
    const runs = batch(40, () => agent.run("Go"));
    await vi.advanceTimersByTimeAsync(0);
    const atOnce = sent;
    await vi.advanceTimersByTimeAsync(500);
    open();
    expect(count(await runs, "ok")).toBe(40);
    return atOnce;
  };
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance", "hrtime"] });
  try {
    expect([await sentAtOnce(), await sentAtOnce()]).toEqual([13, 40]);
    await vi.advanceTimersByTimeAsync(11 * 60_000);
    expect(await sentAtOnce()).toBe(13);
  } finally {
    vi.useRealTimers();
  }
});

test("one key's pause holds up its own runs, but neither another key's nor a fallback", async () => {
  vi.stubEnv("KEY_A", "key-of-tenant-a");
  vi.stubEnv("KEY_B", "key-of-tenant-b");
  const limited = { status: 429, headers: { "retry-after": "100" } };
  await using server = await mistralServer(({ headers }) => (headers.authorization.endsWith("-a") ? limited : "ok"));
  const [a, b] = ["KEY_A", "KEY_B"].map((apiKeyEnvVar) => modelAt(server, { apiKeyEnvVar }));
  const stop = new AbortController();
  const sessions = [1, 2].map(() => new Agent({ model: a }).session());
  const held = sessions.map((session) => session.runToCompletion("Go", { signal: stop.signal }));
  await vi.waitFor(() => expect(sessions.map(({ history }) => history.length)).toEqual([2, 2]), 10_000);

  const later = new Agent({ model: a }).run("Go", { signal: stop.signal }).catch(({ code }) => code);
  expect([(await new Agent({ model: b }).run("Go")).text, (await new Agent({ model: [a, b] }).run("Go")).text]).toEqual(
    ["ok", "ok"],
  );
  expect(server.requests).toHaveLength(4);
  stop.abort();
  await Promise.all(held);
  expect(await later).toBe("canceled");
  vi.unstubAllEnvs();
});

test("a provider that refuses everything fails a whole batch without hearing from each run", {
  tags: "slow",
}, async () => {
  await using server = await mistralServer(() => ({ status: 429 }));
  const agent = new Agent({ model: modelAt(server, { retry: { attempts: 3, initialDelayMs: 40 } }) });
  expect(count(await batch(200, () => agent.run("Go")), "rate_limited")).toBe(200);
  expect(server.requests.length).toBeLessThan(300);
});

test("requestsPerMinute spaces out requests from the first", async () => {
  await using server = await mistralServer(() => "ok", { lenient: true });
  const agent = new Agent({ model: openaiCompatible({ model: "m", baseUrl: server.url, requestsPerMinute: 1 }) });
  await agent.run("One");
  await expect(agent.run("Two", { limits: { maxTimeMs: 100 } })).rejects.toMatchObject({ code: "time_limit" });
  expect(server.requests).toHaveLength(1);
});

test("the batch example stays within its budget, and a second run finishes the rest", {
  tags: "slow",
  timeout: 120_000,
}, async () => {
  const cwd = scratch(
    Object.fromEntries(Array.from({ length: 200 }, (_, at) => [`invoices/${at}.txt`, `Invoice ${at}`])),
  );
  await using server = await mistralServer(({ body }, index) => {
    const total = Number(/\d+/.exec(JSON.stringify(body.messages[1].content)));
    const isSloppy = total % 50 === 0 && body.model === "mistral-small-latest";
    if (index % 40 === 5) return { status: 429 };
    return {
      text: JSON.stringify({ vendor: "Acme", total: isSloppy ? "?" : total }),
      usage: { input: 4000, output: 20 },
    };
  });
  const run = async () => (await runExample("batch.ts", { server, cwd })).stdout;
  const first = await run();
  expect(first).toContain("cost_limit");
  expect(Number(/Spent \$(.*)/.exec(first)[1])).toSatisfy((spent) => spent > 0.08 && spent <= 0.1);
  const second = await run();
  expect(second.match(/^(\d+)\.txt: Acme \1$/gm)).toHaveLength(200);
  expect(server.requests.filter((_, index) => index % 40 !== 5)).toHaveLength(204);
});

import { execFile } from "node:child_process";
import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import fc from "fast-check";
import { Agent, fileStore, memoryStore } from "vibe-sdk";
import { call, scriptedModel, storeConformance } from "vibe-sdk/testing";
import { describe, expect, test, vi } from "vitest";
import { outputsOf } from "../support/events";
import { propertyRuns } from "../support/property";
import { scratch } from "../support/scratch";
import { anyTool } from "../support/tools";

describe.each([
  ["memoryStore", () => memoryStore()],
  ["fileStore", () => fileStore(scratch())],
])("%s", (_, makeStore) => {
  for (const { name, run } of storeConformance(makeStore)) test(name, run);

  test("a run with an id takes up the last one's messages, unless the session or the settings have changed", async () => {
    const store = makeStore();
    const tools = [anyTool("read", () => "word ".repeat(400))];
    const script = () =>
      scriptedModel(({ messages }) => (messages.at(-1).role === "user" ? call("read", {}) : "Done."));
    const [model, other] = [script(), script()];
    const agent = new Agent({ model, tools, store });
    /** Whether the run's first message is the very one of the run before, and what a new agent would have sent. */
    const run = async (options = {}) => {
      const [before, count] = [model.requests.at(-1)?.messages[0], model.requests.length];
      const history = (await store.read("s"))?.history;
      await agent.run(`Turn ${count}`, { id: "s", ...options });
      await new Agent({ model: other, tools }).run(`Turn ${count}`, { history, ...options });
      const texts = ({ requests }) => requests.at(-1).messages.map(({ text, content }) => text ?? content[0].text);
      expect(texts(model)).toEqual(texts(other));
      return model.requests[count].messages[0] === before;
    };
    for (const _ of [1, 2]) await run();
    expect([await run(), await run()]).toEqual([true, true]);
    expect(await run({ limits: { maxToolResultChars: 1000 } })).toBe(false);
    expect([await run(), await run()]).toEqual([false, true]);

    await using elsewhere = new Agent({ model: scriptedModel(["Other."]), store }).session({ id: "s" });
    await elsewhere.rewind((await elsewhere.state()).id);
    await elsewhere.close();
    expect(await run()).toBe(false);
  });

  test("the messages that are kept between runs are bounded by their size, however few tokens they have", async () => {
    const model = scriptedModel(() => "Done.");
    const agent = new Agent({ model, store: makeStore() });
    const image = { type: "image", image_url: `data:image/png;base64,${"A".repeat(4_000_000)}` };
    const firstMessageOf = async (id, prompt) => {
      await agent.run(prompt, { id });
      return model.requests.at(-1).messages[0];
    };
    const kept = [];
    for (const id of ["a", "b", "c"]) {
      await firstMessageOf(id, "Hi");
      kept.push(await firstMessageOf(id, [image]));
    }
    expect(await firstMessageOf("c", "More")).toBe(kept[2]);
    expect(await firstMessageOf("a", "More")).not.toBe(kept[0]);
  });

  test("lists by metadata, up to a limit", async () => {
    const store = makeStore();
    for (const [id, team] of Object.entries({ a: "red", b: "red", c: "blue" }))
      await (await store.open({ id, created_at: 1, inputs: {}, metadata: { team } })).close();
    const ids = async (only) => (await store.list(only)).map(({ id }) => id).sort();
    expect(await ids({ metadata: { team: "red" } })).toEqual(["a", "b"]);
    expect(await ids({ metadata: { team: "blue" }, limit: 1 })).toEqual(["c"]);
    expect(await ids({ limit: 2 })).toHaveLength(2);
    await expect(ids({ team: "red" })).rejects.toThrow('store.list() has no option "team"');
    for (const only of ["red", { metadata: "red" }, { metadata: { team: undefined } }, { limit: -1 }])
      await expect(ids(only)).rejects.toMatchObject({ code: "invalid_config" });
  });
});

test("a large folder's saved listing follows its journals, and keeps nothing of a deleted one", async () => {
  const journal = (id, team) => {
    const session = { id, created_at: 1, inputs: {}, metadata: { team } };
    return [`${id}.jsonl`, `${JSON.stringify({ format: "vibe-sdk-session", version: 1, session })}\n`];
  };
  const folder = scratch(Object.fromEntries(Array.from({ length: 510 }, (_, n) => journal(`s${n}`, `team ${n}.`))));
  const teams = async () => (await fileStore(folder).list()).map(({ metadata }) => metadata.team).sort();
  const saved = () => (readdirSync(folder).includes(".listing") ? readFileSync(join(folder, ".listing"), "utf8") : "");
  const first = await teams();
  expect([first.length, saved().includes("team 7."), await teams()]).toEqual([510, true, first]);

  writeFileSync(join(folder, "s1.jsonl"), journal("s1", "new")[1]);
  utimesSync(join(folder, "s1.jsonl"), 1, 1);
  expect(await teams()).toContain("new");
  writeFileSync(join(folder, ".listing"), saved().replace("team 2.", "team X."));
  expect(await teams()).toContain("team 2.");
  await fileStore(folder).delete("s7");
  expect(saved()).not.toContain("team 7.");
  await teams();
  rmSync(join(folder, "s8.jsonl"));
  expect([(await teams()).length, saved().includes("team 8.")]).toEqual([508, false]);
});

test("a session that takes a deleted one's id and file time is listed as itself", async () => {
  const folder = scratch();
  const store = fileStore(folder);
  for (const owner of ["ada", "bob"]) {
    await (await store.open({ id: "s", created_at: 1, inputs: {}, metadata: { owner } })).close();
    utimesSync(join(folder, "s.jsonl"), 1, 1);
    expect(await store.list()).toMatchObject([{ metadata: { owner } }]);
    await store.delete("s");
  }
});

test("memory forgets only closed sessions past its cap, and one-off runs", async () => {
  const store = memoryStore({ maxSessions: 1 });
  const agent = new Agent({ model: scriptedModel(() => "Hi."), store });
  await using open = agent.session({ id: "open" });
  await open.runToCompletion("Hi");
  await using parked = agent.session({ id: "parked" });
  await parked.runToCompletion("Hi", { pause: AbortSignal.abort() });
  await parked.close();
  for (const id of ["old", "new"]) {
    await using session = agent.session({ id });
    await session.runToCompletion("Hi");
  }
  expect((await store.list()).map(({ id }) => id).sort()).toEqual(["new", "open", "parked"]);
  await expect(agent.run("Again", { id: "old" })).rejects.toThrow(/old is gone: memory keeps the last 1/);
  await store.delete("old");
  expect((await agent.run("Again", { id: "old" })).state.history).toHaveLength(2);

  const plain = new Agent({ model: scriptedModel(["Hi."]) });
  await plain.run("Hi");
  expect(await plain.store.list()).toEqual([]);
});

async function journal() {
  const directory = join(scratch(), "sessions");
  const store = fileStore(directory);
  const agent = new Agent({
    model: scriptedModel((_, index) => (index % 2 ? "Café 🙂" : call("ping"))),
    tools: [anyTool("ping", () => "pong")],
    store,
  });
  await using session = agent.session({ id: "s" });
  const { history } = await session.runToCompletion("Hi");
  const path = join(directory, "s.jsonl");
  return { directory, store, agent, history, path, bytes: readFileSync(path) };
}

test("a session that is opened for each turn sees what anything else did to its journal meanwhile", async () => {
  const { directory, agent, store, path, bytes } = await journal();
  const other = new Agent({ ...agent.options, store: fileStore(directory) });
  const lengthAfterTurn = async (runner) => {
    const { history } = (await runner.run("More", { id: "s" })).state;
    expect(history).toEqual((await store.read("s")).history);
    return history.length;
  };
  const lengths = [];
  for (const runner of [agent, agent, other, agent]) lengths.push(await lengthAfterTurn(runner));
  expect(lengths).toEqual([10, 15, 20, 25]);
  writeFileSync(path, bytes);
  expect(await lengthAfterTurn(agent)).toBe(10);
  writeFileSync(path, readFileSync(path, "utf8").replace("pong", "pongs"));
  await expect(agent.run("More", { id: "s" })).rejects.toMatchObject({ code: "store_damaged" });
});

test("the journal is private, and no lock is left", async () => {
  const { directory, path } = await journal();
  expect([statSync(directory).mode & 0o777, statSync(path).mode & 0o777]).toEqual([0o700, 0o600]);
  expect(readdirSync(directory)).toEqual(["s.jsonl"]);
});

test("a journal cut at any byte opens with its whole lines, and takes more", async () => {
  const { agent, store, path, bytes } = await journal();
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: bytes.indexOf("\n"), max: bytes.length }), async (length) => {
      writeFileSync(path, bytes.subarray(0, bytes.lastIndexOf("\n", length) + 1));
      const whole = (await store.read("s")).history;
      writeFileSync(path, bytes.subarray(0, length));
      await using session = agent.session({ id: "s" });
      expect((await session.state()).history).toEqual(whole);
      const { history } = await session.runToCompletion("More");
      expect((await store.read("s")).history).toEqual(history);
    }),
    propertyRuns(60),
  );
});

test("a changed byte in any commit is an error that leaves the file alone", async () => {
  const { agent, path, bytes } = await journal();
  await fc.assert(
    fc.asyncProperty(
      fc.integer({ min: bytes.indexOf("\n") + 1, max: bytes.length - 2 }),
      fc.integer({ min: 1, max: 255 }),
      async (at, flip) => {
        const damaged = Buffer.from(bytes);
        damaged[at] ^= flip;
        fc.pre(damaged[at] !== 0);
        writeFileSync(path, damaged);
        await expect(agent.session({ id: "s" }).state()).rejects.toMatchObject({
          code: "store_damaged",
          message: expect.stringMatching(/s\.jsonl.*line \d/),
        });
        expect(readFileSync(path).equals(damaged)).toBe(true);
      },
    ),
    propertyRuns(150),
  );
});

test.each([
  ["a lost line", (text) => text.split("\n").toSpliced(2, 1).join("\n"), "store_damaged"],
  ["an empty file", () => "", "store_damaged"],
  ["a newer format", (text) => text.replace('"version":1', '"version":2'), "store_too_new"],
])("%s is a clear error, and the session is still listed", async (_, change, code) => {
  const { agent, store, path, bytes } = await journal();
  writeFileSync(path, change(String(bytes)));
  await expect(agent.session({ id: "s" }).state()).rejects.toMatchObject({ code });
  expect(readFileSync(path, "utf8")).toBe(change(String(bytes)));
  expect(await store.list()).toMatchObject([{ id: "s" }]);
});

test("a BOM, CRLF, blank lines and a power cut's zeros change nothing", async () => {
  const { agent, path, bytes, history } = await journal();
  writeFileSync(path, `\ufeff${String(bytes).replaceAll("\n", "\r\n\r\n")}`);
  appendFileSync(path, '[12,[{"op"\0\0\0\0]]\n');
  await using session = agent.session({ id: "s" });
  expect((await session.state()).history).toEqual(history);
});

test("a full disk is a clear error, and the turn resumes with nothing lost", async () => {
  const { directory, agent } = await journal();
  const program = `import { Agent, fileStore } from "vibe-sdk";
    import { scriptedModel } from "vibe-sdk/testing";
    process.on("SIGXFSZ", () => {});
    const session = new Agent({ model: scriptedModel(["x".repeat(100_000)]), store: fileStore(process.argv[1]) }).session({ id: "s" });
    await session.runToCompletion("Write a lot").catch((error) => console.log(error.code, error.message));`;
  const { stdout } = await promisify(execFile)("bash", [
    "-c",
    'ulimit -f 50; exec "$@"',
    "-",
    process.execPath,
    "--input-type=module",
    "-e",
    program,
    directory,
  ]);
  expect(stdout).toMatch(/^store_failed .*Free some space/);
  await using session = agent.session({ id: "s" });
  expect(await session.resumeToCompletion()).toMatchObject({ input: "Write a lot", output: { status: "completed" } });
});

test("a tool does not run until its start is durable, and a passing store fault loses nothing", async () => {
  const inner = memoryStore();
  let failing = true;
  const store = {
    ...inner,
    async open(header) {
      const writer = await inner.open(header);
      return {
        ...writer,
        append: async (patches) =>
          failing && JSON.stringify(patches).includes("task_call")
            ? Promise.reject(new Error("disk"))
            : writer.append(patches),
      };
    },
  };
  const execute = vi.fn(() => "ran");
  await using session = new Agent({
    model: scriptedModel([call("pay"), "Done."]),
    tools: [anyTool("pay", execute)],
    store,
  }).session();
  await expect(session.runToCompletion("Go.")).rejects.toMatchObject({ code: "store_failed" });
  expect(execute).not.toHaveBeenCalled();
  failing = false;
  const state = await session.resumeToCompletion();
  expect(outputsOf(state)[0].value).toBe("ran");
  expect((await inner.read(session.id)).history).toEqual(state.history);
});

test("a holder on another machine counts until it falls silent, and a displaced writer is refused", async () => {
  const { agent, path } = await journal();
  const claim = join(`${path}.lock`, "elsewhere-77-1-x");
  mkdirSync(`${path}.lock`);
  writeFileSync(claim, "");
  await using session = agent.session({ id: "s" });
  await expect(session.state()).rejects.toThrow(/open in process 77/);
  utimesSync(claim, 0, 0);
  await session.state();
  rmSync(`${path}.lock`, { recursive: true });
  await expect(session.runToCompletion("Hi")).rejects.toMatchObject({ code: "session_locked" });
});

test("a version 1 journal opens whole, and its parked turn can be finished", async () => {
  const directory = scratch();
  copyFileSync(join(import.meta.dirname, "fixtures/version-1.jsonl"), join(directory, "kept.jsonl"));
  const model = scriptedModel(["Refunded."]);
  await using session = new Agent({
    model,
    store: fileStore(directory),
    tools: [anyTool("refund", () => "ok", { permission: "ask" })],
  }).session({ id: "kept" });
  expect(await session.callbacks()).toMatchObject([{ input: { tool: "refund", arguments: { order: 7 } } }]);
  await session.resumeToCompletion({ onApproval: () => "allow" });
  expect(model.requests[0].messages).toMatchObject([
    { content: [{ text: expect.stringMatching(/Where is order 7\?.*Order 7 is late/s) }] },
    { content: [{ text: "Refund it." }] },
    { thinking: { thinking: "It is late." }, toolCalls: [{ name: "refund", arguments: '{"order":7}' }] },
    { text: "ok" },
  ]);
});

// Release 0.1.0 wrote this journal, and was killed while `ship` ran and a program and a subagent waited for approval.
test("nested work that an earlier release left goes on, and nothing runs twice", { tags: ["slow"] }, async () => {
  const directory = scratch();
  copyFileSync(join(import.meta.dirname, "fixtures/version-1-nested.jsonl"), join(directory, "nested.jsonl"));
  const [finished, refund] = [vi.fn(), vi.fn(() => "refunded")];
  const tools = [
    anyTool("look", finished),
    anyTool("ship", finished),
    anyTool("refund", refund, { permission: "ask" }),
  ];
  const clerk = new Agent({ name: "clerk", description: "Refunds.", model: scriptedModel(["Refunded."]), tools });
  const model = scriptedModel(["Done."]);
  const agent = new Agent({ model, tools, subagents: [clerk], programmaticTools: true, store: fileStore(directory) });
  await using session = agent.session({ id: "nested" });
  const asked = await session.callbacks();
  for (const { id } of asked) await session.answer(id, "allow");
  await session.resumeToCompletion();

  expect(finished).not.toHaveBeenCalled();
  expect(new Set(refund.mock.calls.map(([args]) => args))).toEqual(new Set(asked.map(({ input }) => input.arguments)));
  expect(model.requests[0].messages.slice(-3).map(({ text }) => text)).toEqual([
    '["late","refunded"]',
    "Refunded.",
    expect.stringContaining("outcome is unknown"),
  ]);
});

test("a folder that is named like a journal does not stop the listing", async () => {
  expect(await fileStore(scratch({ "export.jsonl/part-0": "" })).list()).toEqual([]);
});

test("an ending that the store refused is not reported as stored", async () => {
  const inner = memoryStore();
  let failing = true;
  const open = async (header) => {
    const writer = await inner.open(header);
    return {
      ...writer,
      append: async (patches) =>
        failing && JSON.stringify(patches).includes("outcome")
          ? Promise.reject(new Error("disk"))
          : writer.append(patches),
    };
  };
  await using session = new Agent({ model: scriptedModel(["Hi."]), store: { ...inner, open } }).session();
  await expect(session.runToCompletion("Hi")).rejects.toMatchObject({
    code: "store_failed",
    sessionId: session.id,
    usage: { total_tokens: 15 },
  });
  await expect(session.resumeToCompletion()).rejects.toMatchObject({ code: "store_failed" });
  failing = false;
  const { history } = await session.resumeToCompletion();
  expect((await inner.read(session.id)).history).toEqual(history);
});

test("a listing reads a header of any length", async () => {
  const store = fileStore(scratch());
  const metadata = { note: "é".repeat(50_000) };
  await (await store.open({ id: "long", created_at: 1, inputs: {}, metadata })).close();
  expect(await store.list()).toMatchObject([{ id: "long", metadata }]);
});

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { inspect } from "node:util";
import fc from "fast-check";
import { Agent, applyPatches, textOf, tool } from "vibe-sdk";
import { postgresStore } from "vibe-sdk/postgres";
import { call, scriptedModel, storeConformance } from "vibe-sdk/testing";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { propertyRuns } from "../../support/property.js";
import { freePort, startPostgres } from "../../support/services.mjs";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

function newStore(options = {}) {
  const store = postgresStore({ url: postgres.url, ...options });
  onTestFinished(() => store.close());
  return store;
}
const header = (id = crypto.randomUUID()) => ({ id, created_at: 1, inputs: {}, metadata: {} });
const add = (content) => ({
  op: "add",
  path: "/history/-",
  value: { type: "state", payload: { type: "note", content }, generation_status: "complete" },
});
const notes = async (store, id) => (await store.read(id)).history.map(({ payload }) => payload.content);
const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 20 });

/** Stands before the database, and can cut a connection just before a request or just after it has been served. */
async function unreliableRoute() {
  const route = { lose: undefined, url: "", requests: [] };
  const server = createServer((client) => {
    const database = connect(postgres.port, "127.0.0.1");
    const cut = () => [client, database].map((socket) => socket.destroy());
    for (const socket of [client, database]) socket.on("error", cut).on("close", cut);
    let losing: unknown;
    client.on("data", (bytes) => {
      route.requests.push(bytes);
      if (bytes.includes('"op":"add"')) losing = route.lose;
      if (losing === "request") cut();
      else database.write(bytes);
    });
    database.on("data", (bytes) => (losing ? bytes.includes("Z\0\0\0\x05") && cut() : client.write(bytes)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  route.url = postgres.url.replace(postgres.port, server.address().port);
  return route;
}

async function watch(id) {
  const updates = [];
  const over = new AbortController();
  const done = newStore().watch(id, (update) => updates.push(update), { signal: over.signal });
  done.catch(() => {});
  onTestFinished(() => over.abort());
  await eventually(() => expect(updates).not.toEqual([]));
  return { updates, done, latest: () => updates.at(-1).history };
}

describe("conformance", () => {
  for (const { name, run } of storeConformance(newStore)) test(name, run);
});

test("a filter that list() does not know is refused", async () => {
  await expect(newStore().list({ user: "bob" })).rejects.toThrow('store.list() has no option "user"');
});

test("a log of several pages is read whole, and written on", async () => {
  const [store, session] = [newStore(), header()];
  const first = await store.open(session);
  await first.append([add("kept")]);
  for (let count = 0; count < 3; count++) {
    await first.append([add("x".repeat(20 * 2 ** 20))]);
    await first.append([{ op: "remove", path: "/history/1" }, ...(count === 2 ? [add("late")] : [])]);
  }
  await first.close();
  const second = await store.open(session);
  await second.append([add("after")]);
  await second.close();
  expect(await notes(store, session.id)).toEqual(["kept", "late", "after"]);
});

test("a session is read afresh if the rows that were read before have been lost and written anew", async () => {
  const [store, other, session] = [newStore(), newStore(), header()];
  const write = async (through, ...patches) => {
    const writer = await through.open(session);
    await writer.append(patches);
    await writer.close();
    return writer.session.history.map(({ payload }) => payload.content);
  };
  await write(store, add("lost"));
  expect(await write(store)).toEqual(["lost"]);
  await postgres.sql(`DELETE FROM vibe.patches USING vibe.sessions WHERE session = key AND id = '${session.id}'`);
  await write(other, add("new"));
  expect(await write(store, add("next"))).toEqual(["new"]);
  await write(other, add("last"));
  expect(await write(store)).toEqual(["new", "next", "last"]);
});

describe("the schema", () => {
  test("is created once when many start together", async () => {
    const stores = Array.from({ length: 12 }, () => newStore({ schema: "together" }));
    expect(await Promise.all(stores.map((store) => store.list()))).toEqual(stores.map(() => []));
    expect(await postgres.sql("SELECT version FROM together.versions")).toEqual([{ version: 1 }, { version: 2 }]);
  });

  test("needs no right to create once it is current, and keeps apart from another", async () => {
    await (await newStore({ schema: "user" }).open(header("kept"))).close();
    await postgres.sql(`CREATE ROLE app LOGIN; GRANT USAGE ON SCHEMA "user" TO app;
      GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA "user" TO app`);
    const store = newStore({ schema: "user", url: postgres.url.replace("vibe@", "app@") });
    await (await store.open(header("added"))).close();
    expect((await store.list()).map(({ id }) => id)).toEqual(["added", "kept"]);
    expect(await newStore().read("kept")).toBeUndefined();
  });

  test("of version 1 is upgraded with its sessions whole, and then lists those that wait", async () => {
    const old = await newStore({ schema: "first" }).open(header("kept"));
    await old.append([add("before")]);
    await old.close();
    await postgres.sql(
      "ALTER TABLE first.sessions DROP waiting, DROP watched_until, DROP unscreened; DELETE FROM first.versions WHERE version > 1",
    );
    await postgres.sql(`CREATE ROLE writer LOGIN; GRANT USAGE ON SCHEMA first TO writer;
      GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA first TO writer`);
    const limited = newStore({ schema: "first", url: postgres.url.replace("vibe@", "writer@") });
    await expect(limited.list()).rejects.toThrow(/upgrade the tables in "first", start once with a role that owns/);
    const store = newStore({ schema: "first" });
    expect(await notes(store, "kept")).toEqual(["before"]);
    expect(await store.list({ waiting: true })).toEqual([]);
    const writer = await store.open(header("kept"));
    await writer.append([add("after")], true);
    await writer.close();
    expect(await limited.list({ waiting: true })).toMatchObject([{ id: "kept" }]);
  });

  test.each(["sessions", "versions"])("that has another program's %s is refused, and left as it is", async (table) => {
    const schema = `their_${table}`;
    await postgres.sql(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.${table} (id integer)`);
    await expect(newStore({ schema }).list()).rejects.toThrow("Give the store a schema of its own");
    const tables = await postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = $1", [schema]);
    expect(tables).toEqual([{ tablename: table }]);
  });

  test("from a later version is refused", async () => {
    await newStore({ schema: "later" }).list();
    await postgres.sql("INSERT INTO later.versions VALUES (3)");
    await expect(newStore({ schema: "later" }).list()).rejects.toMatchObject({ code: "store_too_new" });
  });

  test("is not made in a database that cannot hold every text", async () => {
    await postgres.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    await expect(newStore({ url: postgres.url.replace(/postgres$/, "latin") }).list()).rejects.toThrow(/LATIN1.*UTF8/);
  });
});

describe("failures", () => {
  test.each([{ url: "" }, { url: "mysql://x" }, { schema: 'a"; DROP' }, { leaseMs: 0 }, { shema: "a" }])(
    "%j is refused",
    (options) => expect(() => newStore(options)).toThrow(expect.objectContaining({ code: "invalid_config" })),
  );

  test("a database that is not there is named, and its password is not", async () => {
    const store = newStore({ url: `postgres://vibe:hunter2@127.0.0.1:${await freePort()}/none` });
    const error = await store.list().catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "store_failed", message: expect.stringContaining("ECONNREFUSED") });
    expect(inspect(error)).not.toContain("hunter2");
  });

  test("a missing row is reported, not skipped", async () => {
    const store = newStore({ schema: "damaged" });
    const writer = await store.open(header("a"));
    for (const text of "abc") await writer.append([add(text)]);
    await postgres.sql("DELETE FROM damaged.patches WHERE up_to = 2");
    await expect(store.read("a")).rejects.toMatchObject({ code: "store_damaged" });
  });

  test("a writer stops if a failover has lost its last write", async () => {
    const store = newStore({ schema: "behind" });
    const writer = await store.open(header("a"));
    for (const text of "ab") await writer.append([add(text)]);
    await postgres.sql("DELETE FROM behind.patches WHERE up_to = 2");
    await expect(writer.append([add("c")])).rejects.toMatchObject({ code: "session_locked" });
    expect(await notes(store, "a")).toEqual(["a"]);
  });

  test("a lease is renewed while its process lives", async () => {
    const session = header();
    await newStore({ leaseMs: 4000 }).open(session);
    await new Promise((resolve) => setTimeout(resolve, 4500));
    await expect(newStore().open(session)).rejects.toMatchObject({ code: "session_locked" });
  });

  test("a writer whose lease ran out goes on only until someone else claims the session", async () => {
    const session = header();
    const expire = () => postgres.sql("UPDATE vibe.sessions SET claimed_until = now() WHERE id = $1", [session.id]);
    const store = newStore({ leaseMs: 600_000 });
    const first = await store.open(session);
    await expire();
    await first.append([add("late")]);
    const second = await newStore().open(session);
    await expect(first.append([add("fenced")])).rejects.toMatchObject({ code: "session_locked" });
    await first.close();
    await second.append([add("second")]);
    expect(await notes(store, session.id)).toEqual(["late", "second"]);
  });

  test("a patch is stored once, whichever requests and acknowledgements are lost", async () => {
    const route = await unreliableRoute();
    const store = newStore({ url: route.url, retryMs: 1 });
    const fates = fc.array(fc.constantFrom(undefined, "request", "acknowledgement"), { maxLength: 6 });
    const property = fc.asyncProperty(fates, async (losses) => {
      const writer = await store.open(header());
      let unsaved = [];
      for (const [index, lose] of [...losses, undefined].entries()) {
        route.lose = lose;
        unsaved.push(add(index));
        if (lose) await expect(writer.append(unsaved)).rejects.toMatchObject({ code: "store_failed" });
        else await writer.append(unsaved).then(() => (unsaved = []));
      }
      expect(await notes(store, writer.session.id)).toEqual([...losses.keys(), losses.length]);
    });
    await fc.assert(property, propertyRuns(12));
  });

  test("writers and watchers ride out a crash of the database", async () => {
    const writer = await newStore().open(header());
    const { latest } = await watch(writer.session.id);
    await writer.append([add("before")]);
    await postgres.crash();
    await Promise.all([writer.append([add("during")]), postgres.start()]);
    await eventually(() => expect(latest().map(({ payload }) => payload.content)).toEqual(["before", "during"]));
  });
});

describe("watching from another connection", () => {
  /** A model that streams what it is fed, until it is told to stop. */
  function fedModel() {
    const feed = {};
    const generate = (_request, sink) =>
      new Promise((resolve) => {
        let text = "";
        feed.say = (delta) => {
          text += delta;
          sink.text(delta);
        };
        feed.stop = () => resolve(scriptedModel([text]).generate(_request, { text() {} }));
      });
    return { feed, model: { id: "fed", provider: "test", generate } };
  }

  test("text arrives as it streams, and one who comes late catches up with no gap", async () => {
    const { feed, model } = fedModel();
    await using session = new Agent({ model, store: newStore() }).session();
    await session.state();
    const early = await watch(session.id);
    const running = session.runToCompletion("Go");
    await eventually(() => expect(feed.say).toBeDefined());
    const streamed = (watcher) => textOf(watcher.latest()[1].payload.content);
    const start = `nul \0, lone \ud83d, ${"é🙂".repeat(10_000)}`;
    feed.say(start);
    await eventually(() => expect(streamed(early)).toBe(start));
    const late = await watch(session.id);
    feed.say(" more");
    await eventually(() => expect(streamed(early)).toBe(`${start} more`));
    expect(["", `${start} more`]).toContain(streamed(late));
    for (const end of [start, " and more"]) {
      feed.say(end);
      await eventually(() => expect(streamed(late).endsWith(end)).toBe(true));
    }
    for (const watcher of [early, late]) {
      await eventually(() => expect(streamed(watcher)).toBe(`${start} more${start} and more`));
    }
    feed.stop();
    const { history } = await running;
    for (const { updates, latest } of [early, late]) {
      await eventually(() => expect(latest()).toEqual(history));
      const patches = updates.slice(1).flatMap((update) => update.patches);
      expect(applyPatches(updates[0], patches).history).toEqual(history);
    }
  });

  test("text that nobody watches is not sent, and the first watcher gets all of it", async () => {
    const route = await unreliableRoute();
    const { feed, model } = fedModel();
    await using session = new Agent({ model, store: newStore({ url: route.url }) }).session();
    const running = session.runToCompletion("Go");
    await eventually(() => expect(feed.say).toBeDefined());
    // A statement's text crosses once for each connection, and that of a burst has this word.
    const hasSentText = () => route.requests.some((bytes) => bytes.includes("unnest"));
    for (const word of ["One", " two", " three"]) {
      const { length } = route.requests;
      feed.say(word);
      await eventually(() => expect(route.requests.length).toBeGreaterThan(length));
    }
    expect(hasSentText()).toBe(false);
    const watcher = await watch(session.id);
    await eventually(() => expect(textOf(watcher.latest()[1].payload.content)).toBe("One two three"));
    expect(hasSentText()).toBe(true);
    feed.stop();
    await running;
  });

  test("a tool's progress is seen and not stored, and a deletion ends the watch", async () => {
    const store = newStore();
    const execute = async (_, { progress }) => {
      progress({ done: 1 });
      await eventually(() => expect(JSON.stringify(watcher.latest())).toContain('"progress":{"done":1}'));
      return JSON.stringify(await store.read(session.id)).includes("progress");
    };
    const tools = [tool({ name: "work", description: "Works.", inputSchema: { type: "object" }, execute })];
    const session = new Agent({ model: scriptedModel([call("work"), "Over"]), tools, store }).session();
    await session.state();
    const watcher = await watch(session.id);
    const { history } = await session.runToCompletion("Go");
    expect(history.find(({ type }) => type === "task_result").payload.state.output.value).toBe(false);
    await session.close();
    await store.delete(session.id);
    await expect(watcher.done).rejects.toMatchObject({ code: "not_found" });
  });
});

test("the latest turns of a long session come from the end of its log", async () => {
  const store = newStore();
  const session = new Agent({ model: scriptedModel(() => "Done."), store }).session({ id: "long" });
  for (let turn = 0; turn < 120; turn++) await session.runToCompletion(`Turn ${turn}`);
  const { history } = await session.state();
  await session.close();
  const end = await store.readEnd("long", 3);
  expect(end.start).toBeGreaterThan(0);
  expect(end.history).toEqual(history.slice(Math.min(end.start, history.length - 6)));
});

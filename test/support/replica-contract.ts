import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, ModelError } from "vibe-sdk";
import { serve } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { said } from "./events.js";
import { eventually } from "./served.js";
import { as, authenticate, park } from "./tenants.js";
import { anyTool } from "./tools.js";

/** A model that writes "Hello", waits to be released, and then writes " world". */
function haltingModel() {
  const halt = {};
  const released = new Promise((resolve) => Object.assign(halt, { release: resolve }));
  const scripted = scriptedModel(() => "Hello world");
  async function generate(request, sink) {
    sink.text("Hello");
    await Promise.race([released, once(request.signal, "abort")]);
    request.signal.throwIfAborted();
    sink.text(" world");
    return scripted.generate(request, { text() {}, thinking() {} });
  }
  return { model: { id: "halting", provider: "test", generate }, release: halt.release };
}

/**
 * What two servers on one store must do. `place()` gives a new, empty store as `{ open(), source }`: a function that
 * opens it, and the source of an expression that does so in another process. `voidClaimsOf(pid)` is for a store in
 * which the claims of a frozen process do not run out by themselves.
 */
export function replicaContract(name, place) {
  async function replica(open, options) {
    const errors = [];
    const context = ({ request }) => ({ plan: request?.headers.get("x-plan") ?? "unknown" });
    const agent = new Agent({ ...options, store: open() });
    const server = await serve(agent, { authenticate, context, onError: (error) => errors.push(error) });
    onTestFinished(() => server.close({ graceMs: 0 }).then(() => expect(errors).toEqual([])));
    return server;
  }
  async function pair(options) {
    const { open } = place();
    const servers = [await replica(open, options), await replica(open, options)];
    return { servers, chats: servers.map((server) => chatOn(server)) };
  }
  const chatOn = (server, headers = {}) => as(server, "acme/ann", headers).session({ id: "chat" });
  const statusOn = async (server) => (await as(server, "acme/ann").sessions())[0]?.status;

  describe(`two replicas on ${name}`, { timeout: 60_000 }, () => {
    test("either reads, follows and steers a turn that the other runs", async () => {
      const { model, release } = haltingModel();
      const { servers, chats } = await pair({ model });
      await chats[0].send("Go");
      await eventually(() => statusOn(servers[1])).toBe("running");
      let text = "";
      const ended = chats[1].resumeToCompletion({ onText: (delta) => (text += delta) });
      await eventually(() => text).toBe("Hello");
      await expect(chatOn(servers[1]).send("Another")).rejects.toMatchObject({ code: "session_busy" });
      expect(await chats[1].steer("More")).toBe(true);
      release();
      expect(said(await ended)).toEqual(["Go", "Hello world", "More", "Hello world"]);
      expect(text).toBe("Hello world\nHello world");
      expect(await chats[0].state()).toEqual(await chats[1].state());
    });

    test("neither shows a caller a provider's refusal of a command", async () => {
      const { open } = place();
      const [context, onError] = [vi.fn(() => ({})), vi.fn()];
      const start = async () => {
        const agent = new Agent({ model: haltingModel().model, hooks: { beforeTurn() {} }, store: open() });
        const server = await serve(agent, { authenticate, context, onError });
        onTestFinished(() => server.close({ graceMs: 0 }));
        return chatOn(server);
      };
      const chats = [await start(), await start()];
      await chats[0].send("Go");
      context.mockRejectedValue(new ModelError("rate_limited", "Account 42 is over its quota."));
      for (const chat of chats) await expect(chat.steer("More")).rejects.toThrow("The server failed.");
      expect(onError.mock.calls.map(String)).toEqual(Array(2).fill("ModelError: Account 42 is over its quota."));
    });

    test("either cancels, forks and deletes", async () => {
      const { servers, chats } = await pair({ model: haltingModel().model });
      await chats[0].send("Go");
      expect(said(await (await chats[1].fork()).state())[0]).toBe("Go");
      await chats[1].cancel();
      expect((await chats[0].state()).output.status).toBe("canceled");
      await chats[0].send("Again");
      await as(servers[1], "acme/ann").delete("chat");
      for (const server of servers) expect(await chatOn(server).exists()).toBe(false);
      await chatOn(servers[0]).send("Afresh");
      expect(said(await chatOn(servers[1]).state())[0]).toBe("Afresh");
    });

    test("a client whose requests alternate gets each turn once, with that request's context", async () => {
      const model = scriptedModel(({ messages }) => (messages.at(-1).role === "tool" ? "Done." : call("plan")));
      const plans = [];
      const tools = [anyTool("plan", (_, { context }) => plans.push(context.plan), { permission: "ask" })];
      const { servers } = await pair({ model, tools });
      let requests = 0;
      const alternating = (url, init) => fetch(url.replace(servers[0].url, servers[requests++ % 2].url), init);
      for (const plan of ["free", "gold", "team"]) {
        const chat = as(servers[0], "acme/ann", { "x-plan": plan }, alternating).session({ id: "chat" });
        const { output } = await chat.runToCompletion("Go", { onApproval: () => "allow" });
        expect(output.value.response).toBe("Done.");
        requests++;
      }
      expect(plans).toEqual(["free", "gold", "team"]);
    });

    test("two managers who answer at once on both replicas run the tool once", async () => {
      const refund = vi.fn(() => "refunded");
      const tools = [anyTool("refund", refund, { approver: "manager" })];
      const { servers, chats } = await pair({ model: scriptedModel([call("refund"), "Done."]), tools });
      await park(chats[0]);
      const managers = servers.map((server, index) => as(server, `acme/manager${index}/manager`));
      const [approval] = await managers[1].approvals();
      const accepted = await Promise.all(managers.map((manager) => manager.decide(approval, "allow")));
      expect(accepted.sort()).toEqual([false, true]);
      expect((await chats[1].resumeToCompletion()).output.status).toBe("completed");
      expect(refund).toHaveBeenCalledOnce();
      expect(await managers[0].approvals()).toEqual([]);
    });

    test("of prompts that race on both replicas, each that is accepted is recorded once", async () => {
      const { servers } = await pair({ model: scriptedModel(() => "Done.") });
      const accepted = [];
      const sender = async (server, name) => {
        for (let count = 0; count < 6; count++) {
          const prompt = `${name} ${count}`;
          const { code } = await chatOn(server)
            .runToCompletion(prompt)
            .catch((error) => error);
          if (code === undefined) accepted.push(prompt);
          else expect(code).toBe("session_busy");
        }
      };
      await Promise.all([sender(servers[0], "a"), sender(servers[1], "b")]);
      for (const server of servers)
        expect(
          said(await chatOn(server).state())
            .filter((text) => text !== "Done.")
            .sort(),
        ).toEqual(accepted.sort());
    });

    test("the turn of a replica that shuts down goes on in the other", async () => {
      const { model, release } = haltingModel();
      const { servers, chats } = await pair({ model });
      await chats[0].send("Go");
      await chats[1].steer("More");
      const ended = chats[1].resumeToCompletion();
      const closed = servers[0].close({ graceMs: 4000 });
      // Halfway through, the turn is asked to pause before its next step.
      await sleep(2100);
      release();
      await closed;
      expect(said(await ended)).toEqual(["Go", "Hello world", "More", "Hello world"]);
    });

    test("a replica that froze and lost its claim serves what the other has added since", async () => {
      const { open, source, voidClaimsOf } = place();
      const program = `
        import { Agent } from "vibe-sdk";
        import { serve } from "vibe-sdk/server";
        import { scriptedModel } from "vibe-sdk/testing";
        const agent = new Agent({ model: scriptedModel(["First."]), store: ${source} });
        console.log((await serve(agent, { authenticate: () => ({ id: "ann", tenant: "acme" }) })).url);`;
      const child = spawn(process.execPath, ["--input-type=module", "-e", program], { stdio: ["ignore", "pipe", 2] });
      onTestFinished(() => void child.kill("SIGKILL"));
      const frozen = { url: String((await once(child.stdout, "data"))[0]).trim() };
      await chatOn(frozen).runToCompletion("One");
      child.kill("SIGSTOP");
      await sleep(2100);
      voidClaimsOf?.(child.pid);
      const other = await replica(open, { model: scriptedModel(["Second."]) });
      await vi.waitFor(() => chatOn(other).runToCompletion("Two"), { timeout: 45_000 });
      const read = chatOn(frozen).state();
      child.kill("SIGCONT");
      expect(said(await read)).toEqual(["One", "First.", "Two", "Second."]);
    });

    test("the turn of a replica that is killed goes on in the one that its reader is on", async () => {
      const { open, source } = place();
      const program = `
        import { Agent } from "vibe-sdk";
        import { serve } from "vibe-sdk/server";
        const model = { id: "stuck", provider: "test", generate: (_, sink) => new Promise(() => sink.text("Hello")) };
        const authenticate = () => ({ id: "ann", tenant: "acme" });
        console.log((await serve(new Agent({ model, store: ${source} }), { authenticate })).url);`;
      const child = spawn(process.execPath, ["--input-type=module", "-e", program], { stdio: ["ignore", "pipe", 2] });
      onTestFinished(() => void child.kill("SIGKILL"));
      const url = String((await once(child.stdout, "data"))[0]).trim();
      await chatOn({ url }).send("Go");
      const server = await replica(open, { model: scriptedModel(["Hello world"]) });
      let text = "";
      const ended = chatOn(server).resumeToCompletion({ onText: (delta) => (text += delta) });
      await eventually(() => text).toBe("Hello");
      child.kill("SIGKILL");
      expect(said(await ended)).toEqual(["Go", "Hello world"]);
    });
  });
}

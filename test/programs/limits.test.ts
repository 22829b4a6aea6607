// @module-tag slow
import { Agent } from "vibe-sdk";
import { expect, test } from "vitest";
import { programmer, runCode } from "../support/programs";
import { anyTool } from "../support/tools";

const tools = [anyTool("noop", () => 0), anyTool("huge", () => "x".repeat(30e6))];

test.each([
  ['console.log("before");\nwhile (true) {}', { maxCpuMs: 1000 }, /computed for over 1000 ms[\s\S]*Printed:\nbefore/],
  ["for (;;) try { for (;;); } catch {}", { maxCpuMs: 100 }, /computed for over/],
  ["for (;;) await null;", { maxCpuMs: 100 }, /computed for over/],
  ["const again = () => Promise.resolve().then(again, again); again(); return 1", { maxCpuMs: 100 }, /computed for/],
  ["Array.prototype.indexOf.call({ length: 2 ** 50 }, 1)", { maxCpuMs: 100 }, /computed for over/],
  ["const all = []; for (;;) all.push(new Array(1e5).fill(0));", { maxMemoryMb: 32 }, /out of its 32 MB/],
  ["let list; for (;;) list = { list };", { maxMemoryMb: 32 }, /out of its 32 MB/],
  ['const map = new Map(); for (let i = 0; ; i++) map.set("k" + i, i);', { maxMemoryMb: 32 }, /out of its 32 MB/],
  ["await tools.huge();", { maxMemoryMb: 32 }, /out of its 32 MB/],
  ["new Uint8Array(1e9)", {}, /out of its 128 MB/],
  ["const f = () => f() + 1;\nf();", {}, /stack overflow\nLine 1/],
  ['JSON.parse("[".repeat(1e6))', {}, /stack overflow/],
  ["await new Promise(() => {});", {}, /promise that nothing can settle/],
  ["await new Promise((resolve) => setTimeout(resolve, 1e12));", {}, /may sleep for 60000 ms/],
  ["for (;;) await new Promise((resolve) => setTimeout(resolve));", { maxCalls: 5 }, /may start 5 timers/],
  ["for (;;) try { await tools.noop(); } catch {}", { maxCalls: 5 }, /may start 5 calls.*noop ×5/s],
  ["for (;;) tools.noop();", {}, /may start 1000 calls/],
  ['for (;;) await tools.noop({ a: "a".repeat(3e6) });', { maxMemoryMb: 32 }, /8 MB of arguments/],
  ["let a = {}; for (let i = 0; i < 200; i++) a = { a }; await tools.noop(a);", {}, /nest over 100 deep/],
])("%j ends with an error, and the next program runs", async (code, programmaticTools, expected) => {
  const text = await runCode(code, { tools, programmaticTools });
  expect(text).toMatch(/^Error: /);
  expect(text).toMatch(expected);
  expect(await runCode("return 1 + 1")).toBe("2");
});

test("cuts long output and a long value", async () => {
  const code = 'for (let i = 0; i < 1000; i++) console.log("line", i); return "x".repeat(1e5) + "end";';
  const text = await runCode(code, { programmaticTools: { maxOutputChars: 100 } });
  expect(text).toMatch(/^line 0\n[\s\S]*further output cut[\s\S]*characters cut[\s\S]*xend$/);
  expect(text.length).toBeLessThan(320);
});

test("other programs go on beside an endless loop, from where they were", async () => {
  const stop = new AbortController();
  let endless;
  let seen;
  const startLoop = anyTool("start_loop", async (args) => {
    seen = args.random;
    await new Promise((started) => {
      const options = { tools: [anyTool("started", started)], programmaticTools: { maxCpuMs: 600_000 } };
      endless = runCode("await tools.started(); for (;;);", options, { signal: stop.signal }).catch(({ code }) => code);
    });
    await runCode("return 0");
  });
  const code = 'console.log("once"); const random = Math.random(); await tools.start_loop({ random }); return random;';
  expect(await runCode(code, { tools: [startLoop] })).toBe(`once\n${seen}`);
  stop.abort();
  expect(await endless).toBe("canceled");
});

test("programs that wait among several endless loops all get their answers", async () => {
  const stop = new AbortController();
  const endless = () =>
    runCode("for (;;);", { programmaticTools: { maxCpuMs: 600_000 } }, { signal: stop.signal }).catch(
      ({ code }) => code,
    );
  const tools = [anyTool("one", () => 1)];
  const loops = [endless(), endless()];
  const first = runCode("(await tools.one()) + (await tools.one())", { tools });
  loops.push(endless());
  expect(await Promise.all([first, runCode("tools.one()", { tools })])).toEqual(["2", "1"]);
  stop.abort();
  expect(await Promise.all(loops)).toEqual(Array(3).fill("canceled"));
});

test.each([
  [{ programmaticTools: { maxCpu: 1 } }, /no option "maxCpu"/],
  [{ programmaticTools: { maxCalls: "5" } }, /maxCalls to be a number/],
  [{ programmaticTools: { maxMemoryMb: 8 } }, /from 32 to 2048/],
  [{ programmaticTools: "yes" }, /true or false, or an object/],
  [{ toolSearch: { alwaysShow: "a" } }, /alwaysShow to be an array/],
])("refuses %j", (options, expected) => {
  expect(() => new Agent({ model: programmer(""), ...options })).toThrow(expected);
});

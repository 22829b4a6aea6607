import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { runCode } from "../support/programs";
import { propertyRuns } from "../support/property";
import { anyTool } from "../support/tools";

describe("what models write", () => {
  const next = "await tools.next()";
  test.each([
    `return ${next};`,
    next,
    `const n: number = ${next};\nn`,
    `console.log(${next})`,
    `async function main(): Promise<number> { return ${next}; }`,
    `const main = async () => ${next};`,
    `// main() runs by itself\nasync function main() { const branch = "main"; return ${next}; }`,
    `async function main() { return ${next}; }\nmain();`,
    `async function main() { return ${next}; }\nreturn await main();`,
    `async function main() { console.log(${next}); }\nmain().catch(console.error);`,
    `async function main() { return ${next}; }\nPromise.resolve().then(main)`,
    `async function main() { return ${next}; }\nif (false) return 0;`,
    `const main = ${next};\n1`,
    `export async function main() { return ${next}; }`,
    `export const main = async () => ${next};`,
    `async function main() { return ${next}; }\nexport default main;`,
    `export default async function () { return ${next}; }`,
    `(async () => { return ${next}; })();`,
    `async function main(again = true) { return again ? main(false) : ${next}; }`,
    `async function main(tools) { return ${next}; }`,
    `async function main() { return ${next}; }\nif (require.main === module) main();`,
    `export const main = async () => ${next};\nawait main();`,
    `module.exports = async function () { return ${next}; };`,
    `#!/usr/bin/env node\nconsole.time("a");\nreturn ${next};`,
    `async function go() { await new Promise((wake) => setTimeout(wake, 5)); console.log(${next}); }\nvoid go();`,
    `class A { static async #b() { return ${next}; } static async c() { return this.#b(); } }\nA.c()`,
    `const a = { n: 0, async b(...c) { return arguments.length + this.n + ${next}; }, async *d() { yield this.b(); } };\nfor await (const e of a.d()) return e;`,
    `async function f(a, { b = 1, c: [d] }, ...e) { var a = a || 5, b, d, e; return a * b * d * e[0] * ${next}; }\nf(1, { c: [1] }, 1)`,
    `const a = async b => async () => ({ n: ${next} });\n(await (await a())()).n`,
    `const failing = (async () => { throw 0; })();\nconst n = ${next};\ntry { await failing; } catch { return n; }`,
    `async function go() { const failing = tools.nope(); const n = ${next}; await failing.catch(() => console.log(n)); }\nvoid go();`,
    `const late = async () => { await new Promise((wake) => setTimeout(wake, 1e6)); throw 0; };\nPromise.race([tools.next(), late()])`,
    `\`\`\`typescript\nreturn ${next};\n\`\`\``,
    `import type { A } from "a";\nenum E { Zero }\nclass B { constructor(public n: number) {} }\nreturn new B(${next}).n + E.Zero as A;`,
    `\uFEFFconst n = ${next};\r\n\r\nreturn n; // done`,
    `await new Promise((resolve) => setTimeout(resolve, 5));\nreturn ${next};`,
    `[0].forEach(async () => console.log(${next}));`,
  ])("%j makes its call once", async (code) => {
    let count = 0;
    expect(await runCode(code, { tools: [anyTool("next", () => ++count)] })).toBe("1");
    expect(count).toBe(1);
  });
});

test("shows printed lines, then the value", async () => {
  const code = `console.log("a", 1, { b: new Set([2n]) }); console.error(new Error("c")); return new Map([["d", null]]);`;
  expect(await runCode(code)).toBe('a 1 {"b":["2"]}\nError: c\n{"d":null}');
  expect(await runCode("const a = 1;")).toBe("The program returned and printed nothing.");
  expect(await runCode("async () => 1")).toContain("Call it");
  expect(await runCode("return [Promise.resolve()]")).toContain("a promise: await it");
});

test.each([
  ['new Map([[1, "a"], [3, "b"]])', '{"1":"a","3":"b"}'],
  ['new Map([[3, "most"], [1, "least"]])', '[[3,"most"],[1,"least"]]'],
  ["new Map([[{ a: 1 }, 1], [{ a: 2 }, 2]])", '[[{"a":1},1],[{"a":2},2]]'],
  ["(2n ** 64n).toLocaleString()", "18,446,744,073,709,551,616"],
])("%s is shown with nothing lost", async (code, shown) => {
  expect(await runCode(code)).toBe(shown);
});

test.each([
  ["interface A {\n  b: 1\n}\nconst a: any = null;\na.b;", /TypeError: .*null\nLine 5: a\.b;$/],
  ["function f() {\n  throw new RangeError('no');\n}\nreturn f();", /RangeError: no\nLine 2: throw/],
  ["const a = 1;\nconst b = (;", /SyntaxError: .*\nLine 2: const b = \(;$/],
  ["let a;\nlet a;", /SyntaxError: .*\nLine 2/],
  ["\nawait tools.nope({});", /ToolError: nope: There is no tool named "nope".*\nLine 2: await tools.nope/],
  ["(async () => {\n  missing();\n})();", /ReferenceError: .*missing.*\nLine 2/],
  ['async function go() {\n  (await null).a;\n}\ngo();\nconsole.log("started");', /TypeError: .*\nLine 2/],
  ['[0].forEach(async () => {\n  missing();\n});\nreturn "done";', /ReferenceError: .*\nLine 2/],
  ['Promise.resolve().then(() =>\n  missing()).finally(() => {});\n"done";', /ReferenceError: .*\nLine 2/],
  ['Promise.all([\n  tools.nope()]);\n"done";', /ToolError: nope: .*\nLine 2/],
  [
    "setTimeout(async () => {\n  missing();\n});\nawait new Promise((wake) => setTimeout(wake, 9));",
    /missing.*\nLine 2/,
  ],
  ["const a = Promise.resolve(1);\nawait tools.nope({ a });", /a promise: await it.*\nLine 2/],
  ['const a = Promise.resolve(1);\nreturn "Total: " + a;', /a promise: await it.*\nLine 2/],
  ["await new Promise(async (done) => {\n  done(await tools.nope());\n});", /ToolError: nope: .*\nLine 2/],
  ['import fs from "fs";\nfs.readFileSync("a");', /Cannot import fs.*\nLine 1/],
  ['console.log("so far");\nthrow { code: 7 };', /\{"code":7\}\nPrinted:\nso far$/],
])("%j fails at its own line", async (code, expected) => {
  expect(await runCode(code)).toMatch(expected);
});

test("says when the value came before calls that nothing awaited", async () => {
  const code = "let sum = 0; [1, 2].forEach(async () => { sum += await tools.one(); }); return sum;";
  expect(await runCode(code, { tools: [anyTool("one", () => 1)] })).toMatch(/did not await.*\n0$/);
});

test.each([
  ['["b", "C", "é", "a"].sort((a, b) => a.localeCompare(b)).join("")', "abCé"],
  ['"a10".localeCompare("a2", undefined, { numeric: true })', "1"],
  ['(1234.567).toLocaleString("de-DE", { maximumFractionDigits: 2 })', "1.234,57"],
  ['new Date(0).toLocaleString("default", { month: "long" })', "January"],
  ['new Date(0).toLocaleTimeString("en-GB", { timeZone: "Asia/Tokyo" })', "09:00:00"],
  ['try { new Date(0).toLocaleString("en", { timeZone: "Nowhere" }) } catch ({ name }) { name }', "RangeError"],
  ["({ mean: 0 / 0, pattern: /a/ })", '{"mean":"NaN","pattern":"/a/"}'],
  ['tools.echo({ ids: new Set([1]), names: new Map([["a", 2]]) })', '{"ids":[1],"names":{"a":2}}'],
  ["Object.keys(tools)", '["echo"]'],
])("%s is as in Node", async (code, expected) => {
  expect(await runCode(code, { tools: [anyTool("echo", (args) => args)] })).toBe(expected);
});

test("has nothing of the host", async () => {
  const code = `const global = tools.a.constructor("return globalThis")();
    return [...["process", "fetch", "Buffer", "std", "os", "WebAssembly"].filter((name) => name in global), new Date(0).getHours()];`;
  expect(await runCode(code)).toBe("[0]");
});

test("leaves nothing for the next program", async () => {
  await runCode("globalThis.left = 1; Array.prototype.left = 1;");
  expect(await runCode("return [typeof left, typeof [].left]")).toBe('["undefined","undefined"]');
});

test("any JSON passes into a program and out again unchanged", async () => {
  await fc.assert(
    fc.asyncProperty(fc.jsonValue({ stringUnit: "binary", maxDepth: 4 }), async (value) => {
      let received;
      const tools = [anyTool("get", () => [value, "\0\ud800"]), anyTool("put", (args) => (received = args))];
      await runCode("await tools.put({ value: await tools.get() });", { tools });
      expect(JSON.stringify(received)).toBe(JSON.stringify({ value: [value, "\0\ud800"] }));
    }),
    propertyRuns(25),
  );
});

test("any strings sort as in Node", async () => {
  const word = fc.string({ unit: fc.constantFrom(..."abzAZ019 -_:éß\u0301"), maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(fc.array(word, { size: "medium" }), async (words) => {
      const sorted = await runCode(`${JSON.stringify(words)}.sort((a, b) => a.localeCompare(b))`);
      expect(JSON.parse(sorted)).toEqual(words.toSorted((a, b) => a.localeCompare(b, "en-US")));
    }),
    propertyRuns(15),
  );
});

// Every address here is loopback, at the port of a server that the test started.
import { gzipSync } from "node:zlib";
import { Agent, webFetch } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { site, use } from "./site";

const resolve = () => ["127.0.0.1"];
const open = (options = {}) => webFetch({ allowAddresses: ["127.0.0.1"], resolve, ...options });
const serving = (body, type = "text/html", headers = {}) =>
  site((_, response) => response.writeHead(200, { "content-type": type, ...headers }).end(body));
const redirecting = (location) =>
  site(({ url }, response) => (url === "/" ? response.writeHead(302, { location }).end() : response.end("arrived")));
const fetched = async (server, options = {}) => use(open(options), { url: (await server).url });

test("HTML becomes Markdown, with links that can be followed and nothing that is not shown", async () => {
  const server = await serving(`<style>p{}</style><script>evil()</script><h1>Title</h1><p>A <a href="b?c">link</a>
    <img alt="cat" src="data:image/png;base64,AAAA"></p><pre><code>x = 1</code></pre>
    <table><tr><th>k</th><th>v</th></tr><tr><td>a</td><td>1</td></tr></table>`);
  expect((await fetched(server)).value).toEqual({
    url: `${server.url}/`,
    content: `# Title\n\nA [link](${server.url}/b?c) cat\n\n\`\`\`\nx = 1\n\`\`\`\n\n| k | v |\n| a | 1 |`,
    content_type: "text/html",
    was_truncated: false,
  });
});

test.each([
  [
    "links follow <base>",
    '<base href="https://example.com/a/"><a href="b">link</a>',
    "[link](https://example.com/a/b)",
  ],
  ["code in a bare <pre> is not escaped", "<pre><b>a_b</b> * c[0]\n  d</pre>", "```\na_b * c[0]\n  d\n```"],
  ["a <pre> keeps its <br>", "<pre>a<br>b</pre>", "a  \nb"],
  [
    "a charset that other text quotes is not obeyed",
    '<meta charset="latin1">é',
    '<meta charset="latin1">é',
    "text/plain",
  ],
])("%s", async (_, body, content, type) => {
  expect((await fetched(serving(body, type))).value.content).toBe(content);
});

test.each([
  ["UTF-8 by default", "café", "text/plain"],
  ["a byte order mark", Buffer.from("\uFEFFcafé", "utf16le"), "text/plain"],
  ["the header's charset", Buffer.from("café", "latin1"), "text/plain; charset=ISO-8859-1"],
  ["the page's own charset", Buffer.from('<meta charset="windows-1252">café', "latin1"), "text/html"],
  ["gzip", gzipSync("café"), "application/json", { "content-encoding": "gzip" }],
])("reads %s", async (_, body, type, headers) => {
  expect((await fetched(serving(body, type, headers))).value.content).toBe("café");
});

test("a long page is read in pieces that split no character", async () => {
  const { url } = await serving("abc😀defgh", "text/plain");
  const pieces = [];
  for (let offset = 0; offset !== undefined; ) {
    const { value } = await use(open({ maxCharacters: 4 }), { url, offset });
    pieces.push([value.content, value.was_truncated]);
    offset = value.next_offset;
  }
  expect(pieces).toEqual([
    ["abc😀", true],
    ["defg", true],
    ["h", false],
  ]);
});

test("by default, every piece of a long page reaches the model uncut", async () => {
  const text = Array.from({ length: 9000 }, (_, line) => `"${line}"\t"a"\n`).join("");
  const { url } = await serving(text, "text/plain");
  let read = "";
  const model = scriptedModel(({ messages }) => {
    const { role, text } = messages.at(-1);
    if (role !== "tool") return call("web_fetch", { url });
    const [, piece, offset] = /^\[.*?\]\n(.*?)(?:\[Next: offset (\d+)\])?$/s.exec(text);
    read += offset ? piece.slice(0, offset - read.length) : piece;
    return offset ? call("web_fetch", { url, offset: Number(offset) }) : "Done.";
  });
  await new Agent({ model, tools: [open()], compaction: false }).run("Go.", { onApproval: () => "allow" });
  expect(read).toBe(text);
});

test("a page that has changed is converted again", async () => {
  let visits = 0;
  const server = site((_, response) => response.setHeader("content-type", "text/html").end(`<b>${++visits}</b>`));
  expect((await fetched(server)).value.content).toBe("**1**");
  expect((await fetched(server)).value.content).toBe("**2**");
});

test("an endless body and a compression bomb are cut off", async () => {
  const endless = site((_, response) => {
    const more = () => response.write("x".repeat(2 ** 20));
    response.on("drain", more);
    more();
  });
  const bomb = serving(gzipSync(Buffer.alloc(40 * 2 ** 20, "x")), "text/plain", { "content-encoding": "gzip" });
  for (const server of [endless, bomb]) {
    const { value } = await use(open(), { url: (await server).url, offset: 5 * 2 ** 20 - 3 });
    expect(value).toMatchObject({ content: "xxx", was_truncated: true });
  }
});

test.each([
  [/HTTP 404/, () => site((_, response) => response.writeHead(404).end())],
  [/is image\/png/, () => serving("x", "image/png")],
  [/timed out/, () => site((_, response) => response.write("x")), { timeoutMs: 100 }],
  [/Could not fetch/, () => site((_, response) => response.write("x", () => response.destroy()))],
  [/Could not fetch/, () => serving("not gzip", "text/plain", { "content-encoding": "gzip" })],
  [/more than 10 times/, () => redirecting("/")],
  [/not a web address/, () => redirecting("data:text/plain,x")],
  [/timed out/, () => serving("<q>".repeat(300_000)), { timeoutMs: 500 }],
])("tells the model: %s", async (message, start, options) => {
  const output = await fetched(start(), options);
  expect(output).toEqual({ status: "failed", error: expect.stringMatching(message) });
});

test.each([
  "127.0.0.1",
  "127.1",
  "2130706433",
  "0x7f.0.0.1",
  "0177.0.0.1",
  "[::ffff:127.0.0.1]",
  "a.localhost",
  "a.localhost.",
])("refuses the private host %s without connecting", async (host) => {
  const { port, requests } = await serving("secret");
  expect((await use(webFetch({ resolve }), { url: `http://${host}:${port}/` })).error).toMatch(/private address/);
  expect(requests).toEqual([]);
});

test("refuses a name if any of its addresses is private", async () => {
  const { port, requests } = await serving("secret");
  const mixed = open({ resolve: () => ["127.0.0.1", "127.0.0.2"] });
  expect((await use(mixed, { url: `http://a.localhost:${port}/` })).error).toMatch(/private address/);
  expect(requests).toEqual([]);
});

test("connects to the address that it checked, and checks again after a redirect", async () => {
  const { port, requests } = await redirecting("/inner");
  const rebinding = vi.fn().mockReturnValueOnce(["127.0.0.1"]).mockReturnValue(["127.0.0.2"]);
  expect((await use(open({ resolve: rebinding }), { url: `http://a.localhost:${port}/` })).error).toMatch(
    /private address/,
  );
  expect(requests.map(({ url, headers }) => headers.host + url)).toEqual([`a.localhost:${port}/`]);
  expect(rebinding).toHaveBeenCalledTimes(2);
});

test("a redirect to another host needs a call of its own, unless a rule allows it", async () => {
  const target = await serving("arrived");
  const { url } = await redirecting(`http://b.localhost:${target.port}/`);
  const under = (decision) =>
    use(open(), { url }, { permissions: [{ tool: "web_fetch", arguments: { host: "b.*" }, decision }] });
  expect((await use(open(), { url })).error).toContain(`To follow, fetch http://b.localhost:${target.port}/`);
  expect((await under("deny")).error).toMatch(/permissions deny/);
  expect(target.requests).toEqual([]);
  expect((await under("allow")).value.content).toBe("arrived");
  expect((await fetched(redirecting("/next"))).value.content).toBe("arrived");
});

test("rules see the address as it will be requested", async () => {
  const { port, requests } = await serving("x");
  const permissions = [
    { tool: "web_fetch", arguments: { url: `http://a.localhost:${port}/admin*` }, decision: "deny" },
  ];
  for (const rest of [`A.LOCALHOST.:${port}/admin`, `a.localhost:${port}/x/../admin`, `a.localhost:${port}/%61dmin`]) {
    expect((await use(open(), { url: `http://${rest}` }, { permissions })).code).toBe("tool_denied");
  }
  expect((await use(open(), { url: `http://me@a.localhost:${port}/admin` })).error).toMatch(/user name/);
  expect(requests).toEqual([]);
});

test("asks by default", async () => {
  const { url, requests } = await serving("x");
  const agent = new Agent({ model: scriptedModel([call("web_fetch", { url })]), tools: [open()] });
  await expect(agent.run("Go.")).rejects.toMatchObject({ code: "callback_pending" });
  expect(requests).toEqual([]);
});

test.each([
  { allowAddresses: ["localhost"] },
  { allowAddresses: ["127.0.0.0/33"] },
  { maxCharacters: 0 },
  { timeout: 1 },
])("refuses the options %j", (options) =>
  expect(() => webFetch(options)).toThrow(expect.objectContaining({ code: "invalid_config" })),
);

test("a key is hidden before a page is cut, wherever the cut falls", async () => {
  const key = "Q7xW2mZ9rT4vB8nK3jH6fD1sLp0aYc5e";
  vi.stubEnv("MISTRAL_API_KEY", key);
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [start, type] of [
    ["", "text/plain"],
    ["shifted", "text/plain"],
    ["<p>", "text/html"],
  ]) {
    const { value } = await fetched(serving(start + `${key} `.repeat(5000), type));
    expect(value.was_truncated).toBe(true);
    expect(value.content).not.toContain(key.slice(0, 2));
  }
});

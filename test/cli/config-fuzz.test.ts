// @module-tag slow
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { stringify } from "smol-toml";
import { call } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { editor } from "../acp/editor";
import { propertyRuns } from "../support/property";
import { machine } from "../support/vibe";

// An editor's agent reads the files again for each new session, so one process serves every case.
// A session without a prompt starts nothing, so a damaged address or command is never used.
const SECRET = "planted0secret";
const timeout = 600_000;

const SAMPLES = {
  "config.toml": {
    active_model: "local",
    api_timeout: 30,
    disabled_tools: ["web_*", "re:todo|skill"],
    enable_subagents: true,
    session_logging: { enabled: false },
    providers: [{ name: "own", api_base: "http://127.0.0.1:1/v1", extra_headers: { "X-Key": SECRET } }],
    models: [{ alias: "local", name: "devstral", provider: "own", temperature: 0.2, thinking: "low" }],
    tools: { bash: { permission: "ask", denylist: ["git push"] } },
    mcp_servers: [
      { name: "a", transport: "stdio", command: "true", args: ["-x"], env: { TOKEN: SECRET } },
      { name: "b", transport: "http", url: "http://127.0.0.1:1/mcp", auth: { headers: { Key: SECRET } } },
    ],
  },
  "hooks.toml": { hooks: [{ name: "g", type: "pre_tool", match: "bash", command: `true ${SECRET}`, strict: true }] },
  "agents/accept-edits.toml": { description: "Mine", agent_type: "agent", tools: { grep: { permission: "never" } } },
  "trusted_folders.toml": { trusted: ["~/code"], untrusted: ["/tmp"] },
};
const TEXTS = {
  ...Object.fromEntries(Object.entries(SAMPLES).map(([name, sample]) => [name, stringify(sample)])),
  ".env": `# keys\nexport FUZZ_A='${SECRET}'\nFUZZ_B="two\nlines"\nFUZZ_C=plain # note\n`,
};

/** A refusal names a file and line, or else the setting that is wrong. */
const EXPLAINED = /\.(toml|env):\d+: |Unknown model|The model "|Agent 'accept-edits'/;

const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom("", " ", "*", "re:(", "[z-a]", "~", "\0", "__proto__", "no", "1e3", new Date(0)),
    fc.string({ unit: "grapheme" }),
    fc.oneof(fc.integer(), fc.double(), fc.boolean()),
    fc.array(tie("value"), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom("name", "constructor", "toString", "a b"), tie("value"), { maxKeys: 2 }),
  ),
}));

const pathsIn = (value) =>
  typeof value === "object"
    ? Object.keys(value).flatMap((key) => [[], ...pathsIn(value[key])].map((rest) => [key, ...rest]))
    : [];

/** The sample with one of its values replaced. */
const withOneWrongValue = (sample) =>
  fc.tuple(fc.constantFrom(...pathsIn(sample)), anyValue).map(([path, value]) => {
    const copy = structuredClone(sample);
    path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = value;
    return stringify(copy);
  });

const withDamagedBytes = (text) => {
  const inserted = fc.oneof(fc.uint8Array({ maxLength: 3 }), fc.constantFrom(...`[]{}"'=.,#\\\n\r`).map(Buffer.from));
  return fc.tuple(fc.nat(text.length), fc.nat(8), inserted).map(([at, removed, bytes]) => {
    return Buffer.concat([Buffer.from(text.slice(0, at)), bytes, Buffer.from(text.slice(at + removed))]);
  });
};

/** The same text, as another editor or system saves it. */
const savedOtherwise = (text) =>
  fc
    .record({
      bom: fc.constantFrom("", "\uFEFF"),
      ending: fc.constantFrom("\n", "\r\n", "\r"),
      indent: fc.constantFrom("", "  ", "\t"),
      after: fc.constantFrom("", " ", " # a note", "\n", "\n# é\n"),
    })
    .map(({ bom, ending, indent, after }) => {
      const lines = text.split("\n").map((line) => indent + line + after);
      return bom + lines.join("\n").replaceAll("\n", ending);
    });

describe.each(Object.keys(TEXTS))("%s", (name) => {
  test("is read, or refused with its cause and without its secrets", { timeout }, async () => {
    const host = await machine([], { [`home/${name}`]: TEXTS[name] });
    const zed = await editor(host);
    await zed.open();
    const damaged = withDamagedBytes(TEXTS[name]);
    const contents = SAMPLES[name] ? fc.oneof(damaged, withOneWrongValue(SAMPLES[name])) : damaged;
    const property = fc.asyncProperty(contents, async (content) => {
      writeFileSync(join(host.home, name), content);
      await zed.open().then(
        ({ sessionId }) => zed.agent.request("session/close", { sessionId }),
        ({ message }) => {
          expect(message).toMatch(EXPLAINED);
          expect(message).not.toContain(SECRET);
        },
      );
    });
    await fc.assert(property, propertyRuns(150));
  });
});

test("a key, a rule and a hook hold however their files are saved", { timeout }, async () => {
  const steps = [call("bash", { command: "ls" }), call("glob", { pattern: "*" }), "ok"];
  const user = await machine((_, index) => steps[index % steps.length], {}, { lenient: true });
  const files = fc.record({
    "config.toml": savedOtherwise('[tools.bash]\npermission = "never"'),
    "hooks.toml": savedOtherwise('[[hooks]]\nname = "g"\ntype = "pre_tool"\nmatch = "glob"\ncommand = "false"'),
    ".env": fc
      .tuple(fc.constantFrom("", "export "), fc.constantFrom("=", " = "), fc.constantFrom("", "'", '"'))
      .chain(([lead, equals, quote]) =>
        savedOtherwise(`${lead}MISTRAL_API_KEY${equals}${quote}${SECRET}${quote}\nA=1`),
      ),
  });
  const property = fc.asyncProperty(files, async (contents) => {
    for (const [name, content] of Object.entries(contents)) writeFileSync(join(user.home, name), content);
    expect(await user.vibe(["-p", "x"], { env: { MISTRAL_API_KEY: "" } })).toMatchObject({ code: 0 });
    expect(user.server.requests.at(-1).headers.authorization).toBe(`Bearer ${SECRET}`);
    expect(user.results()).toEqual([expect.stringContaining("forbids"), expect.stringContaining('"g" failed')]);
  });
  await fc.assert(property, propertyRuns(6));
});

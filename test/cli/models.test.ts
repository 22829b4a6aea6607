// @module-tag slow
import { describe, expect, test } from "vitest";
import { machine } from "../support/vibe";

const ask = ["-p", "x"];
const named = (name, more = {}) => ({
  VIBE_MODELS: JSON.stringify([{ name, provider: "mistral", alias: name, ...more }]),
  VIBE_ACTIVE_MODEL: name,
});

test.each([
  ["mistral-medium-latest", "off", undefined],
  ["mistral-medium-latest", "low", "none"],
  ["mistral-medium-latest", "Medium", "high"],
  ["mistral-large-4", "low", "low"],
  ["mistral-large-4", "max", "high"],
  ["mistral-5-flash", "medium", "high"],
  ["mistral-5-flash", "max", "max"],
  ["codestral-latest", "high", undefined],
])("%s with thinking %s gets an effort that it takes", async (name, thinking, effort) => {
  const user = await machine(["ok"]);
  expect((await user.vibe(ask, { env: named(name, { thinking }) })).stdout).toBe("ok\n");
  expect(user.body(0).reasoning_effort).toBe(effort);
});

test.each([
  ["mistral-large-4", "off", "low"],
  ["deepseek-v4.1-flash", "off", "none"],
  ["zai-glm-5.3", "medium", "high"],
  ["codestral-latest", "off", undefined],
])("--model %s --thinking %s sends the nearest effort", async (name, thinking, effort) => {
  const user = await machine(["ok"]);
  expect((await user.vibe([...ask, "--model", name, "--thinking", thinking])).stdout).toBe("ok\n");
  expect(user.body(0).reasoning_effort).toBe(effort);
});

test("a provider's headers may come from variables, and a credential_command is refused by name", async () => {
  const user = await machine(["ok"]);
  const provider = { name: "mistral", api_base: user.server.url, env_http_headers: { "x-a": "SET", "x-b": "UNSET" } };
  const run = (more) =>
    user.vibe(ask, { env: { VIBE_PROVIDERS: JSON.stringify([{ ...provider, ...more }]), SET: "yes" } });
  await run({ api_key_env_var: "MISTRAL_API_KEY", extra_headers: { "X-A": "no", "X-B": "kept" } });
  expect(user.server.requests[0].headers).toMatchObject({ "x-a": "yes", "x-b": "kept" });
  expect((await run({ credential_command: ["token"] })).stderr).toContain("credential_command, which is not supported");
});

test("an entry that only adjusts a model that has gone is not taken for another provider's", async () => {
  const config = 'active_model = "devstral-2"\n[[models]]\nalias = "devstral-small"\nthinking = "off"';
  const user = await machine(["ok"], { "home/config.toml": config });
  expect(await user.vibe(ask)).toMatchObject({ code: 0, stderr: expect.stringContaining("Using mistral-large-4-0") });
});

describe("tidyllm's call with --max-price", () => {
  const args = [
    ..."-p --output json --trust --agent ask --disabled-tools re:.* --max-turns 3".split(" "),
    "--max-price",
    "0.01",
  ];

  test.each([
    ["mistral-large-4", {}, 3, 0.07],
    ["mistral-large-latest", {}, 3, 0.2],
    ["mistral-medium-2508", {}, 3, 0.04],
    ["zai-glm-latest", {}, 3, 0.14],
    ["mistral-medium-3.5", {}, 3, 0.15],
    ["mistral-small-latest", { input_price: 0, output_price: 0 }, 3, 0.015],
    ["ministral-3b-2512", { input_price: 0.01 }, 0, 0.001],
  ])("prices %s %j", async (name, prices, code, cost) => {
    const user = await machine([{ text: "Dear.", usage: { input: 100_000, output: 0 } }], {}, { models: [name] });
    const run = await user.vibe(args, { input: "x\n", env: named(name, prices) });
    expect(run.code).toBe(code);
    expect(JSON.parse(run.stdout)[1].costUsd).toBeCloseTo(cost, 8);
  });

  test.each([{}, { input_price: 1 }])("refuses a model whose price is unknown, with %j", async (prices) => {
    const user = await machine();
    const run = await user.vibe(args, { input: "x\n", env: named("mistral-next", prices) });
    expect(run).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining("needs the price of mistral-next") });
  });
});

describe("what was meant for a local model does not go to Mistral", () => {
  test.each([
    'active_model = "local"',
    'active_model = "qwn"\n[[models]]\nalias = "local"\nthinking = "low"',
    'active_model = "devstral-2"\n[[models]]\nname = "qwen"\nprovider = "llamacpp"',
    'active_model = "qwn"\n[[models]]\nname = "qwen"\nprovider = "llamacpp"',
  ])("with %j", async (config) => {
    const user = await machine([], { "home/config.toml": config });
    expect(await user.vibe(ask)).toMatchObject({ code: 1, stderr: expect.stringContaining("Unknown model") });
    expect(user.server.requests).toEqual([]);
  });

  test("when its entry lacks the provider", async () => {
    const user = await machine([], { "home/config.toml": 'active_model = "mine"\n[models.mine]\ntemperature = 0' });
    expect(await user.vibe(ask)).toMatchObject({ code: 1, stderr: expect.stringContaining("needs a provider") });
  });

  test.each(["gpt-5", "qwen3:8b", "org/model", "devstral-small-2", "mine"])("with --model %s", async (name) => {
    const user = await machine([], {
      "home/config.toml": '[[models]]\nname = "devstral-small-24b"\nprovider = "llamacpp"',
    });
    expect(await user.vibe([...ask, "--model", name])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Unknown model"),
    });
    expect(user.server.requests).toEqual([]);
  });

  test.each(["qwen", "mistral-large-4"])("when a session on %s is resumed without its --base-url", async (name) => {
    const user = await machine(["1", "2", "3"], {}, { lenient: true });
    const local = ["--base-url", user.server.url];
    await user.vibe([...ask, ...local, "--model", name]);
    expect(await user.vibe([...ask, "-c"])).toMatchObject({ code: 1, stderr: expect.stringContaining("--base-url") });
    await user.vibe([...ask, "-c", ...local]);
    await user.vibe([...ask, "-c", "--model", "mistral-small-latest"]);
    expect(user.server.requests.map(({ body }) => body.model)).toEqual([name, name, "mistral-small-latest"]);
  });
});

test("the default is Large 4, and an id that we do not know is tried", async () => {
  const user = await machine(["1", "2"], {}, { models: ["mistral-9"] });
  await user.vibe(ask);
  expect((await user.vibe([...ask, "--model", "mistral-9"])).stdout).toBe("2\n");
  expect(user.server.requests.map(({ body }) => body.model)).toEqual(["mistral-large-4-0", "mistral-9"]);
});

test("--list-models prints what the key has, or why it cannot", async () => {
  const user = await machine([], {}, { models: ["mistral-9"], contextWindow: 5000, apiKey: "right-key" });
  const list = (key) => user.vibe(["--list-models"], { env: { MISTRAL_API_KEY: key } });
  expect(await list("right-key")).toMatchObject({ code: 0, stdout: expect.stringContaining("\nmistral-9\t5000\n") });
  expect(await list("wrong-key")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^Error: .*MISTRAL_API_KEY.\n$/),
  });
});

test("--list-models says that it has ignored the provider of an untrusted folder", async () => {
  const user = await machine([], { "work/.vibe/config.toml": 'active_model = "mine"' });
  expect(await user.vibe(["--list-models"])).toMatchObject({ code: 0, stderr: expect.stringContaining("--trust") });
});

test.each([
  [{ status: 403 }, "Your plan does not include"],
  [{ status: 403, body: "" }, "may use mistral-large-4-0"],
  [{ status: 402 }, "Add credit"],
])("%j does not blame the key or the prompt", async (step, remedy) => {
  const user = await machine([step]);
  const { stderr } = await user.vibe(ask);
  expect(stderr).toContain(remedy);
  expect(stderr).not.toMatch(/Invalid API key|Check the prompt/);
});

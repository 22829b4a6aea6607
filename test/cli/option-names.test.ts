// biome-ignore-all lint/suspicious/noTemplateCurlyInString: it is the placeholder that users write.
import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { machine } from "../support/vibe";

const server = (keys) => `mcp_servers = [{ name = "s", ${keys} }]`;
const provider = (keys) => `active_model = "m"
providers = [{ name = "p", ${keys} }]
models = [{ name = "m", provider = "p" }]`;

test.each([
  ["env_key_names", () => server('transport = "stdio", command = "x", env = { T = "${T}" }')],
  ["T in headers", () => server('transport = "http", url = "http://127.0.0.1", headers = { T = "${T}" }')],
  ["It needs url", () => server('transport = "http", url = "ftp://127.0.0.1"')],
  ["api_key_env_var", (url) => provider(`api_base = "${url}"`)],
])("a message says %s, and names no option of the SDK", { tags: "slow" }, async (expected, config) => {
  const user = await machine(() => "ok", {}, { apiKey: "test-key-0123456789" });
  writeFileSync(`${user.home}/config.toml`, config(user.server.url));
  const { stderr } = await user.vibe(["-p", "x"]);
  expect(stderr).toContain(expected);
  expect(stderr).not.toMatch(/[a-z][A-Z]/);
});

import { Agent, openaiCompatible } from "vibe-sdk";
import { expect, test } from "vitest";

/** Answers as Ollama 0.24 does: it drops old messages until a request fits, and then the start of the last. */
function ollama(window, options = {}) {
  const cut = [];
  async function fetch(url, { body }) {
    if (new URL(url).pathname === "/api/ps")
      return Response.json({ models: [{ name: "smol:latest", context_length: window }] });
    const { messages } = await new Response(body).json();
    const tokens = () => Math.ceil(JSON.stringify(messages).length / 4);
    const wasCut = tokens() > window;
    while (tokens() > window && messages.length > 1) messages.shift();
    cut.push(wasCut);
    return Response.json({
      system_fingerprint: "fp_ollama",
      choices: [{ message: { content: wasCut ? "From a part." : "From all." }, finish_reason: "stop" }],
      usage: { prompt_tokens: Math.min(window, tokens()), completion_tokens: 3 },
    });
  }
  return { cut, model: openaiCompatible({ model: "smol", baseUrl: "http://127.0.0.1:9/v1", fetch, ...options }) };
}

test.each([{}, { contextWindow: 100_000 }])("a prompt that Ollama cuts fails with the remedy: %j", async (options) => {
  const agent = new Agent({ model: ollama(1000, options).model });
  await expect(agent.run("word ".repeat(1000))).rejects.toMatchObject({
    code: "context_overflow",
    message: expect.stringContaining("OLLAMA_CONTEXT_LENGTH"),
  });
});

test("a history that it cuts is compacted and sent again, and from then on in time", async () => {
  const { model, cut } = ollama(4000);
  const prompt = "word ".repeat(600);
  const history = Array.from({ length: 8 }, (_, at) => ({ role: at % 2 ? "assistant" : "user", content: prompt }));
  await using session = new Agent({ model }).session({ history });
  for (let turn = 0; turn < 8; turn++) expect((await session.runToCompletion(prompt)).output.status).toBe("completed");
  expect(JSON.stringify(session.history)).not.toContain("From a part.");
  expect(cut.lastIndexOf(true)).toBe(0);
});

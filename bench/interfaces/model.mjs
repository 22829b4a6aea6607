// A loopback double of Mistral's API that plays the replies of features.mjs and checks the results that come back.
// It searches requests and never parses them, so that a long session does not wait for it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const SUMMARY = { deltas: ["The work", " goes well."] };

export async function startModel() {
  /** By task for a subagent, and otherwise "root": the replies to come, and the calls that await their results. */
  let conversations;
  let summaries;
  let lastId = 0;

  function replyTo(body) {
    if (body.includes("Summarise this record")) {
      summaries++;
      return SUMMARY;
    }
    const opening = body.indexOf('"role":"user"');
    const task = /task \d+/.exec(body.toString("utf8", opening, opening + 80))?.[0];
    const conversation = conversations.get(task ?? "root");
    checkResults(body, conversation.calls);
    const { deltas, calls = [], sees = [], fails } = conversation.replies.next().value ?? assert.fail("One too many");
    assert(!fails, "Out of credit");
    for (const text of sees) assert(body.includes(text), `The request lacks ${text}`);
    conversation.calls = calls.map((call) => ({
      ...call,
      args: typeof call.args === "function" ? call.args(body) : call.args,
      id: String(++lastId).padStart(9, "c"),
    }));
    for (const { args, replies } of calls) if (replies) expect(args.task, replies);
    return { deltas, calls: conversation.calls };
  }

  function expect(key, replies) {
    conversations.set(key, { replies: replies.values(), calls: [] });
  }

  const server = createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    try {
      const body = await buffer(request);
      const stream = render(replyTo(body), body.length >> 2);
      response.writeHead(200, { "content-type": "text/event-stream" }).end(stream);
    } catch ({ message }) {
      response.writeHead(402, { "content-type": "application/json" }).end(JSON.stringify({ message }));
    }
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** Gives these replies while `work` runs, which must take them all. */
    async play(replies, work) {
      [conversations, summaries] = [new Map(), 0];
      expect("root", replies);
      const result = await work();
      for (const [key, { replies }] of conversations) assert(replies.next().done, `${key} has replies left`);
      return { ...result, summaries };
    },
  };
}

function checkResults(body, calls) {
  const messages = body.toString("utf8", body.lastIndexOf('"role":"assistant"')).split('"role":"tool"').slice(1);
  calls.forEach(({ id, name, result }, i) => {
    const fits = messages[i]?.includes(id) && messages[i].includes(JSON.stringify(result).slice(1, -1));
    assert(fits, `Wrong result of ${name}: ${messages[i]?.slice(0, 400)}`);
  });
}

/** In Mistral's frame layout. */
function render({ deltas = [], calls = [] }, prompt_tokens) {
  const head = { id: "c".repeat(32), object: "chat.completion.chunk", created: 1, model: "mistral-small-latest" };
  const frame = (delta, finish_reason = null, usage) =>
    `data: ${JSON.stringify({ ...head, choices: [{ index: 0, delta, finish_reason }], usage, p: "abcdef" })}\n\n`;
  const tool_calls = calls.map(({ id, name, args }, index) => ({
    id,
    function: { name, arguments: JSON.stringify(args) },
    index,
  }));
  const usage = { prompt_tokens, completion_tokens: 20, total_tokens: prompt_tokens + 20 };
  return [
    frame({ role: "assistant", content: "" }),
    ...deltas.map((content) => frame({ content })),
    calls.length > 0 ? frame({ content: "", tool_calls }, "tool_calls", usage) : frame({ content: "" }, "stop", usage),
    "data: [DONE]\n\n",
  ].join("");
}

// Not a peer: an estimate of what a careful SDK could cost. It is the node:http floor plus some of what an SDK
// must do (an async iterator of events, argument checks, an abort signal, usage), with each message serialised
// once into an append-only buffer. It has no retries, hooks, backpressure or full SSE grammar.
import { JSON_ARGS, textIn } from "../../workloads.mjs";

class RequestBody {
  bytes = Buffer.allocUnsafe(8192);
  length = 0;
  append(text) {
    const needed = this.length + Buffer.byteLength(text) + 2;
    if (needed > this.bytes.length) {
      const old = this.bytes;
      this.bytes = Buffer.allocUnsafe(2 * needed);
      old.copy(this.bytes, 0, 0, this.length);
    }
    this.length += this.bytes.write(text, this.length);
  }
  add(message) {
    this.append(`,${JSON.stringify(message)}`);
  }
  closed() {
    return this.bytes.subarray(0, this.length + this.bytes.write("]}", this.length));
  }
}

/** A one-reader async iterator: one promise per event. */
function channel(produce) {
  let queue = [],
    head = 0,
    waiter = null,
    outcome = null;
  const push = (value) => {
    if (!waiter) return queue.push(value);
    waiter({ value, done: false });
    waiter = null;
  };
  const finish = () => waiter?.(outcome());
  produce(push)
    .then(
      () => (outcome = async () => ({ done: true })),
      (error) => (outcome = () => Promise.reject(error)),
    )
    .then(finish);
  const next = () => {
    if (head < queue.length) return Promise.resolve({ value: queue[head++], done: false });
    if (head) [queue, head] = [[], 0];
    return outcome ? outcome() : new Promise((resolve) => (waiter = resolve));
  };
  return { [Symbol.asyncIterator]: () => ({ next }) };
}

function validate(args, { properties, required }) {
  for (const key of required) {
    const { type, enum: allowed } = properties[key];
    const ok = type === "integer" ? Number.isInteger(args[key]) : typeof args[key] === type;
    if (!ok || (allowed && !allowed.includes(args[key]))) throw new Error(`bad argument ${key}`);
  }
  return args;
}

export function setup({ baseURL, apiKey, model, system, tools }) {
  const { protocol, hostname, port } = new URL(baseURL);
  const http = process.getBuiltinModule(protocol.slice(0, -1));
  const agent = new http.Agent({ keepAlive: true, maxFreeSockets: Infinity });
  const headers = { "content-type": "application/json", authorization: `Bearer ${apiKey}` };
  const byName = new Map(tools.map((tool) => [tool.name, tool]));
  const declared = tools.map(({ name, description }) => ({
    type: "function",
    function: { name, description, parameters: JSON_ARGS },
  }));
  const prefix = JSON.stringify({
    model,
    stream: true,
    tools: declared,
    messages: [{ role: "system", content: system }],
  }).slice(0, -2);

  const complete = (body, signal, emit) =>
    new Promise((resolve, reject) => {
      const reply = { content: "", calls: [], usage: null };
      let rest = "";
      const req = http.request(
        { hostname, port, path: "/v1/chat/completions", method: "POST", agent, headers },
        (res) => {
          if (res.statusCode !== 200) return reject(new Error(`HTTP ${res.statusCode}`));
          res
            .setEncoding("utf8")
            .on("error", reject)
            .on("end", () => resolve(reply))
            .on("data", (text) => {
              rest += text;
              let start = 0;
              for (let end = rest.indexOf("\n\n"); end >= 0; start = end + 2, end = rest.indexOf("\n\n", start)) {
                if (rest.startsWith("data: [DONE]", start)) continue;
                const {
                  choices: [{ delta }],
                  usage,
                } = JSON.parse(rest.slice(start + 6, end));
                if (usage) reply.usage = usage;
                if (delta.tool_calls) reply.calls.push(...delta.tool_calls);
                const piece = textIn(delta.content);
                if (piece) {
                  reply.content += piece;
                  emit({ type: "text", text: piece });
                }
              }
              rest = rest.slice(start);
            });
        },
      );
      signal.onabort = () => req.destroy(signal.reason);
      req.on("error", reject).end(body);
    });

  const events = (prompt, signal) =>
    channel(async (emit) => {
      const body = new RequestBody();
      const history = [];
      const record = (message) => {
        history.push(message);
        body.add(message);
      };
      body.append(prefix);
      record({ role: "user", content: prompt });
      for (;;) {
        const { content, calls, usage } = await complete(body.closed(), signal, emit);
        emit({ type: "step", usage });
        if (!calls.length) return emit({ type: "done", text: content, history });
        record({ role: "assistant", content, tool_calls: calls });
        for (const {
          id,
          function: { name, arguments: json },
        } of calls) {
          const args = validate(JSON.parse(json), JSON_ARGS);
          emit({ type: "tool-call", id, name, args });
          const result = await byName.get(name).execute(args);
          emit({ type: "tool-result", id, result });
          record({ role: "tool", tool_call_id: id, name, content: result });
        }
      }
    });

  return async (prompt, onDelta) => {
    for await (const event of events(prompt, new AbortController().signal)) {
      if (event.type === "text") onDelta(event.text);
      else if (event.type === "done") return event.text;
    }
  };
}

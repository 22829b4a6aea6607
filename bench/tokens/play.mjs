// node bench/tokens/play.mjs start|reply|stop TASK
// Lets a model work a task through our command, seeing only its requests. See README.md.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, openSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { mistralServer } from "vibe-sdk/testing";
import { start, USAGE } from "./agents.mjs";
import { textOf } from "./sight.mjs";
import { fetchProject, installTools, prepare, scratch, TASKS } from "./tasks.mjs";

const [verb, task] = process.argv.slice(2);
if (!TASKS[task] || !["start", "reply", "stop", "serve"].includes(verb)) {
  throw new Error(`Usage: play.mjs start|reply|stop ${Object.keys(TASKS).join("|")}`);
}
const socketPath = join(scratch, `${task}.sock`);
const transcripts = process.env.VIBE_TRANSCRIPTS ?? join(import.meta.dirname, "transcripts");
/** Those that another agent has a counterpart of, or needs none for. */
const PLAYABLE = [
  "bash",
  "read_file",
  "write_file",
  "search_replace",
  "grep",
  "glob",
  "read_output",
  "search_tools",
  "todo",
];

if (verb === "serve") await serve();
else {
  if (verb === "start") await launch();
  const asking = request({ socketPath, method: "POST", path: `/${verb}` });
  asking.end(verb === "reply" ? await text(process.stdin) : "");
  console.log(await text((await once(asking, "response"))[0]));
}

async function launch() {
  installTools();
  fetchProject(TASKS[task].project);
  mkdirSync(scratch, { recursive: true });
  const log = openSync(join(scratch, `${task}.log`), "w");
  const server = spawn(process.execPath, [import.meta.filename, "serve", task], {
    detached: true,
    stdio: ["ignore", log, log, "ipc"],
  });
  await once(server, "message");
  server.disconnect();
  server.unref();
}

async function serve() {
  const place = prepare(task, "play");
  const steps = [];
  let [seen, messages] = [{ messages: [] }, []];
  let show;
  let answer;
  const nextView = () =>
    new Promise((resolve) => {
      show = resolve;
    });
  let view = nextView();

  const model = await mistralServer(({ body }) => {
    show(describe(body, seen, steps.length + 1));
    [seen, messages] = [body, body.messages];
    return new Promise((resolve) => {
      answer = resolve;
    });
  });
  const agent = start("ours", TASKS[task].prompt, place, model.url);
  let hasEnded = false;
  agent.on("exit", (code) => {
    hasEnded = true;
    show(`The session has ended with code ${code}, after ${steps.length} steps.`);
  });

  function reply(json) {
    const step = readReply(json);
    view = nextView();
    answer({ ...step, usage: USAGE });
    steps.push({ ...step, calls: step.calls?.map((call) => withOrdinal(call, messages)) });
    const portable = JSON.stringify(steps, null, 1).replaceAll(place.root, "{root}");
    writeFileSync(join(transcripts, `${task}.json`), `${portable}\n`);
  }

  rmSync(socketPath, { force: true });
  mkdirSync(transcripts, { recursive: true });
  const control = createServer(async (incoming, response) => {
    try {
      if (incoming.url === "/reply") reply(await text(incoming));
      if (incoming.url === "/stop") {
        view = nextView();
        agent.kill();
      }
      response.end(await view, () => hasEnded && process.exit());
    } catch (error) {
      response.end(`Not sent: ${error.message}`);
    }
  });
  await once(control.listen(socketPath), "listening");
  process.send("ready");
}

function readReply(json) {
  const { text, calls, ...rest } = JSON.parse(json);
  if (Object.keys(rest).length > 0 || !(text || calls?.length)) throw new Error('Give "text", "calls" or both.');
  const other = calls?.find((call) => !PLAYABLE.includes(call.name) || typeof call.arguments !== "object");
  if (other) throw new Error(`A call is { "name", "arguments" }, and names one of ${PLAYABLE.join(", ")}.`);
  return { text, calls };
}

/** A result's id may differ in a replay, so the transcript also says which result it was. */
function withOrdinal(call, messages) {
  if (call.name !== "read_output") return call;
  const results = messages.filter(({ role }) => role === "tool");
  return {
    ...call,
    result: results.findIndex(({ content }) => textOf(content).includes(`read_output id ${call.arguments.id} `)),
  };
}

/** What is new in a request, and what has changed in it. */
function describe({ tools, messages }, before, step) {
  const parts = [`===== request ${step} =====`];
  const known = (before.tools ?? []).map((tool) => tool.function.name);
  for (const tool of tools)
    if (!known.includes(tool.function.name)) parts.push(`--- tool\n${JSON.stringify(tool.function)}`);
  const calls = new Map(
    messages.flatMap((message) => message.tool_calls ?? []).map((call) => [call.id, call.function]),
  );
  for (const [index, { role, name, content, tool_call_id, tool_calls = [] }] of messages.entries()) {
    const old = before.messages[index];
    for (const [at, call] of old ? tool_calls.entries() : []) {
      const { name, arguments: args } = call.function;
      if (args !== old.tool_calls[at].function.arguments) parts.push(`--- FORGET what you sent in ${name} ${args}`);
    }
    if (!old && role !== "assistant") parts.push(`--- ${name ? `result of ${name}` : role}\n${textOf(content)}`);
    else if (old && textOf(old.content) !== textOf(content)) {
      parts.push(
        `--- FORGET the result of ${name} ${calls.get(tool_call_id)?.arguments.slice(0, 100)}: ${textOf(content)}`,
      );
    }
  }
  return parts.join("\n");
}

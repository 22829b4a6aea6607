/** A short scripted session. Only the model's replies are scripted: the loop and the tools are the real ones. */

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { Agent, hostSandbox, RecordView, type RunOptions, type Session } from "../../index.js";
import { fieldsOf } from "../../support/json.js";
import { call, scriptedModel } from "../../testing/index.js";
import { LiveHistory } from "../live-history.js";
import { isLeaving, withScreen } from "./screen.js";
import { accent, bold, dim, wrap } from "./style.js";
import { Display } from "./transcript/display.js";
import { Transcript } from "./transcript/transcript.js";

const FILES = {
  "price.mjs": `export function total(items) {
  return items.reduce((sum, item) => sum + item.price, 0);
}
`,
  "check.mjs": `import { total } from "./price.mjs";

const sum = total([{ price: 3, quantity: 2 }, { price: 4, quantity: 1 }]);
console.log(sum === 10 ? "ok: the total is 10" : \`expected 10, got \${sum}\`);
process.exitCode = sum === 10 ? 0 : 1;
`,
};
const PROMPT = "check.mjs fails. Find out why, and fix it.";
const CHECK = call("bash", { command: "node check.mjs" });
const FIX = { old_str: "sum + item.price", new_str: "sum + item.price * item.quantity" };
const SCRIPT = [
  { text: "I'll run the check first.", ...CHECK },
  call("read_file", { path: "price.mjs" }),
  {
    text: "`total` ignores each item's **quantity**.",
    ...call("search_replace", { file_path: "price.mjs", content: [FIX] }),
  },
  CHECK,
  { text: "Fixed: `total` now multiplies each price by its quantity, and the check passes." },
];
const INTRODUCTION =
  "The replies below are scripted. The loop and the tools are real, and work in a scratch folder. The tour approves its own edit and commands.";
const NEXT_STEPS = `That was scripted. For a live agent, start again in a terminal and give a key or a local server.
Scripts set MISTRAL_API_KEY, or pass --base-url http://localhost:8080/v1.`;

/** Resolves with the exit code. */
export async function runTour(): Promise<number> {
  const animated = process.stdin.isTTY && process.stdout.isTTY;
  const width = process.stdout.columns || 100;
  const root = await mkdtemp(join(tmpdir(), "vibe-tour-"));
  const model = scriptedModel(SCRIPT.map((step) => ({ ...step, delayMs: animated ? 60 : 0 })));
  const env = { PATH: `${dirname(process.execPath)}${delimiter}${process.env.PATH}` };
  const session = new Agent({ model, sandbox: hostSandbox({ root, env }) }).session();
  try {
    for (const [name, text] of Object.entries(FILES)) await writeFile(join(root, name), text);
    console.log(["", bold(accent("vibe: a scripted tour")), ...wrap(INTRODUCTION, width, "", dim)].join("\n"));
    const history = new LiveHistory();
    await history.follow(session);
    const transcript = new Transcript(history);
    const code = await (animated ? playOnScreen(session, history) : play(session, {}));
    if (!animated) console.log(transcript.read(width).finished.join("\n"));
    console.log(`\n${code === 0 ? NEXT_STEPS : "The tour stopped before its check passed."}`);
    return code;
  } finally {
    await session.close();
    await rm(root, { recursive: true, force: true });
  }
}

async function play(session: Session, options: RunOptions): Promise<number> {
  const { history } = await session.runToCompletion(PROMPT, { ...options, onApproval: () => "allow" });
  const check = new RecordView(history).items.findLast((item) => item.type === "call")?.output;
  return check?.status === "completed" && fieldsOf(check.value).returncode === 0 ? 0 : 1;
}

function playOnScreen(session: Session, history: LiveHistory): Promise<number> {
  return withScreen(async (screen, lifetime) => {
    const display = new Display(screen);
    screen.view = {
      render: () => [],
      handleInput: (data) => isLeaving(data) && lifetime.abort(130),
    };
    display.follow(history, true);
    display.busy = true;
    const code = await play(session, { signal: lifetime.signal });
    display.busy = false;
    display.print([]);
    return code;
  });
}

import { execFileSync } from "node:child_process";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, hostSandbox } from "vibe-sdk";
import { scriptedModel } from "vibe-sdk/testing";
import { outputsOf } from "../support/events";
import { scratch } from "../support/scratch";

export const SECRET = "hunter2-canary";

/** A repository with secrets in it, in its history and beside it. Every secret holds `SECRET`. */
export function project() {
  const base = scratch({
    "outside/notes.txt": SECRET,
    "work/README.md": "# Demo\nTODO: write\n",
    "work/package.json": '{ "name": "demo" }',
    "work/.gitignore": "build\n",
    "work/.env": `KEY=${SECRET}\n`,
    "work/.env.example": "KEY=\n",
    "work/src/a.ts": "export const a = 1; // TODO\n",
    "work/src/b.ts": "export const b = 2;\n",
    "work/docs/my notes.md": "notes\n",
    "work/build/server.pem": SECRET,
    "work/odd/--output=x": "",
    "work/odd/plain": "",
    "work/bare/HEAD": "ref: refs/heads/main\n",
    "work/links/keep": "",
  });
  const root = join(base, "work");
  symlinkSync("../../outside", join(root, "links/out"));
  symlinkSync("../.env", join(root, "links/innocent.txt"));
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=T", "-c", "user.email=t@example.com", ...args], {
      cwd: root,
      encoding: "utf8",
      env: { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" },
    }).trim();
  git("init", "-qb", "main");
  git("add", ".");
  git("commit", "-qm", "First");
  writeFileSync(join(root, "src/b.ts"), "export const b = 3;\n");
  git("commit", "-qam", "Second");
  writeFileSync(join(root, "src/a.ts"), "export const a = 2; // TODO\n");
  return { base, root, git };
}

/** Keeps every tool's permission check, and takes away what it does. */
export const disarmed = {
  open: () => ({
    arrange: (offer) => ({
      ...offer,
      callable: offer.callable.map((tool) => ({ ...tool, outputSchema: undefined, execute: () => "would run" })),
    }),
  }),
};

/** Makes the calls in one step, denying every approval. Gives each call's decision and output. */
export async function attempt(calls, options) {
  const agent = new Agent({ model: scriptedModel([{ calls }, "Done."]), ...options });
  const { state } = await agent.run("Go.", {
    onApproval: ({ reason }) => ({ decision: "deny", reason: `asked ${reason}` }),
  });
  return outputsOf(state).map((output) => {
    if (output.status === "completed") return { decision: "allow", output };
    if (output.code !== "tool_denied") throw new Error(JSON.stringify(output));
    return { decision: output.error.includes(": asked ") ? "ask" : "deny", output };
  });
}

/** The decision on each command, by command. None is run. */
export async function judge(root, commands, { tool = "bash", ...options } = {}) {
  const calls = commands.map((command) => ({ name: tool, arguments: { command } }));
  const results = await attempt(calls, { sandbox: hostSandbox({ root }), capabilities: [disarmed], ...options });
  return Object.fromEntries(commands.map((command, index) => [command, results[index].decision]));
}

export const all = (commands, decision) => Object.fromEntries(commands.map((command) => [command, decision]));

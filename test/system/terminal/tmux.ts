import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, vi } from "vitest";
import { machine, VIBE } from "../../support/vibe";

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** A `machine` with a terminal: a tmux server of its own, in which `open` starts the command. */
export async function terminal(script = [], files = {}, serverOptions = {}) {
  const host = await machine(script, files, serverOptions);
  const socket = join(host.root, "tmux");
  const tmux = async (...args) =>
    (await promisify(execFile)("tmux", ["-u", "-f", "/dev/null", "-S", socket, ...args], { maxBuffer: 2 ** 26 }))
      .stdout;
  onTestFinished(() =>
    tmux("kill-server").then(
      () => new Promise((resolve) => setTimeout(resolve, 100)),
      () => {},
    ),
  );
  let opened = 0;
  const pane = (command, ...args) => tmux(command, "-t", `vibe${opened}`, ...args);

  /** With the scrollback. */
  const text = (...flags) => pane("capture-pane", "-p", "-S", "-", ...flags);
  const until = (check) => vi.waitFor(async () => check(await text()), { timeout: 20_000, interval: 50 });
  const sees = (wanted) => until((shown) => expect(shown).toMatch(wanted));
  const press = (...keys) => pane("send-keys", ...keys);
  const type = (words) => press("-l", "--", words);

  /** Once the command has ended, the pane shows its exit code and whether the terminal's modes are as they were. */
  async function open(args = [], { width = 80, height = 24, env = {}, program = VIBE, ready = /\$0\.0/ } = {}) {
    const variables = Object.entries({ ...host.env, TERM: "xterm-256color", ...env }).map((pair) => pair.join("="));
    const command = ["env", "-i", ...variables, process.execPath, program, ...args].map(quoted).join(" ");
    const line = `modes=$(stty -g); ${command}; code=$?; [ "$modes" = "$(stty -g)" ] && echo "exit $code, restored"; read _`;
    await tmux(
      "new-session",
      "-d",
      "-s",
      `vibe${++opened}`,
      "-x",
      `${width}`,
      "-y",
      `${height}`,
      "-c",
      host.cwd,
      "sh",
      "-c",
      line,
    );
    await sees(ready);
  }

  return {
    ...{ ...host, open, tmux, pane, text, until, sees, press, type },
    idle: () => until((shown) => expect(shown).not.toMatch(/Working \d|Esc (cancel|interrupt)/)),
    async send(words) {
      await type(words);
      await press("Enter");
    },
    async paste(words) {
      writeFileSync(join(host.root, "paste"), words);
      await tmux("load-buffer", join(host.root, "paste"));
      await pane("paste-buffer", "-p");
    },
    async pid() {
      const shell = (await pane("display-message", "-p", "#{pane_pid}")).trim();
      return Number((await promisify(execFile)("pgrep", ["-P", shell])).stdout);
    },
    /** The text of the last message that the user sent. */
    said(index = -1) {
      const { content } = host.body(index).messages.findLast(({ role }) => role === "user");
      return typeof content === "string" ? content : content.map((part) => part.text ?? part.type).join("\n");
    },
  };
}

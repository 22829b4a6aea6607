// How each agent is started, and how one of our calls is said with its tools.
import { spawn } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { cache, tools } from "./tasks.mjs";

const MODEL = "mistral-medium-latest";
const modules = join(cache, "pi/node_modules");

/** The same for every reply, so that no agent compacts: a transcript has no summary to give. */
export const USAGE = { input: 1000, output: 10 };

const quote = (word) => (/^[\w./-]+$/.test(word) ? word : `'${String(word).replaceAll("'", `'\\''`)}'`);
const call = (name, args) => ({ name, arguments: args });
const bash = (command) => call("bash", { command });
const isFolder = (root, path) => statSync(resolve(root, path), { throwIfNoEntry: false })?.isDirectory();
const words = (...list) => list.flat().filter(Boolean).map(quote).join(" ");

/** A search through the shell, which shows no more matches than ours does. */
function ripgrep({ pattern, path, glob, context, max_matches = 100, include_ignored }) {
  const options = [glob && ["-g", glob], context && `-C${context}`, include_ignored && "-u"];
  const limit = max_matches * (context ? 2 * context + 2 : 1);
  return bash(`${words("rg", "-nS", ...options, pattern.startsWith("-") && "-e", pattern, path)} | head -${limit}`);
}

const shared = {
  glob: ({ pattern, path }) => bash(words("rg", "--files", "-g", pattern, path)),
  // These only fetch what ours held back, so another agent is spared the call, and the step too if it has no other.
  read_output: () => [],
  search_tools: () => [],
  todo: () => [],
};

export const AGENTS = {
  ours: {
    command: (prompt) => [
      process.execPath,
      process.env.VIBE_CLI ?? join(import.meta.dirname, "../../dist/cli/vibe.js"),
      "--auto-approve",
      "-p",
      prompt,
    ],
  },
  pi: {
    command: (prompt) => [
      join(modules, `node-${process.platform}-${process.arch}/bin/node`),
      join(modules, "@earendil-works/pi-coding-agent/dist/bundle/cli.js"),
      ...["--offline", "--provider", "mock", "--model", MODEL, "-p", prompt],
    ],
    calls: {
      ...shared,
      bash: ({ command, timeout_seconds }) => call("bash", { command, timeout: timeout_seconds }),
      grep: ripgrep,
      read_file: ({ path, start_line, limit }, root) =>
        isFolder(root, path) ? bash(words("ls", "-Ap", path)) : call("read", { path, offset: start_line, limit }),
      write_file: ({ path, content }) => call("write", { path, content }),
      search_replace({ file_path: path, content }) {
        const once = content.filter((edit) => !edit.replace_all);
        const edits = once.map(({ old_str, new_str }) => ({ oldText: old_str, newText: new_str }));
        const everywhere = ({ old_str, new_str }) =>
          bash(`A=${quote(old_str)} B=${quote(new_str)} perl -0pi -e 's/\\Q$ENV{A}/$ENV{B}/g' ${quote(path)}`);
        return [
          ...(once.length > 0 ? [call("edit", { path, edits })] : []),
          ...content.filter((edit) => edit.replace_all).map(everywhere),
        ];
      },
    },
  },
  original: {
    command: (prompt) => [join(tools, "mistral-vibe/bin/vibe"), "--auto-approve", "-p", prompt],
    calls: {
      ...shared,
      bash: ({ command, timeout_seconds }) =>
        call("bash", { command, timeout_seconds: timeout_seconds && Math.min(timeout_seconds, 300) }),
      // Its shell has an open standard input, which rg would search if given no path.
      grep: (args) => ripgrep({ path: ".", ...args }),
      read_file: ({ path, start_line, limit }) =>
        call("read_file", { path, offset: start_line && start_line - 1, limit }),
      write_file: ({ path, content }) => call("write_file", { path, content }),
      search_replace: ({ file_path, content }) =>
        content.map(({ old_str, new_str, replace_all }) =>
          call("edit", { file_path, old_string: old_str, new_string: new_str, replace_all }),
        ),
    },
  },
};

/** The calls with which `agent` does what one of ours does. */
export function translate(agent, { name, arguments: args }, root) {
  const { calls } = AGENTS[agent];
  if (!calls) return [call(name, args)];
  if (!calls[name]) throw new Error(`No call of ${agent} stands for ${name}.`);
  return [calls[name](args, root)].flat();
}

/** Starts an agent on a prompt, with its default settings, against the model at `url`. */
export function start(agent, prompt, { root, home }, url) {
  const provider = {
    baseUrl: new URL(url).origin,
    api: "mistral-conversations",
    apiKey: "key",
    models: [{ id: MODEL }],
  };
  writeFileSync(join(home, "models.json"), JSON.stringify({ providers: { mock: provider } }));
  writeFileSync(
    join(home, "config.toml"),
    `enable_telemetry = false
enable_update_checks = false
experiments.enable = false
session_logging.generate_titles = false
[[providers]]
name = "mistral"
backend = "mistral"
api_base = "${url}"
api_key_env_var = "MISTRAL_API_KEY"`,
  );
  const { CARGO_HOME = join(homedir(), ".cargo"), RUSTUP_HOME = join(homedir(), ".rustup"), PATH } = process.env;
  const env = {
    PATH: [join(cache, "python/bin"), dirname(rgPath), PATH].join(":"),
    ...{ HOME: home, VIBE_HOME: home, PI_CODING_AGENT_DIR: home, MISTRAL_API_KEY: "key", MISTRAL_BASE_URL: url },
    ...{ CARGO_HOME, RUSTUP_HOME, CARGO_NET_OFFLINE: "true", GOCACHE: join(cache, "go-build"), GOPROXY: "off" },
    ...{
      GOMODCACHE: join(cache, "go-modules"),
      LANG: "C.UTF-8",
      PYTHONPATH: root,
      npm_config_update_notifier: "false",
      npm_config_offline: "true",
    },
  };
  const [program, ...args] = AGENTS[agent].command(prompt);
  return spawn(program, args, { cwd: root, env, stdio: ["ignore", "ignore", "inherit"] });
}

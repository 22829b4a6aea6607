/** A server as a child process, which reads and writes one JSON-RPC message on each line. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import type { JSONRPCMessage } from "@modelcontextprotocol/client";
import { isObject, parseJson } from "../../../support/json.js";
import type { Keys } from "../../../support/secrets.js";
import { OWN_GROUP } from "../../../workspace/process-tree.js";
import { registrySettings } from "../../../workspace/registries.js";
import type { StdioMcpConfig } from "../config.js";
import { asFailure, Failure } from "../failure.js";
import { connectClient, failRequest, type ServerTransport } from "./client-link.js";
import { type Connect, LONGEST_MESSAGE, TOO_LONG } from "./link.js";
import { ServerProcess } from "./server-process.js";

const OUTPUT_KEPT = 4000;
const WINDOWS = process.platform === "win32";

const INHERITED = WINDOWS
  ? "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE"
  : "HOME LOGNAME PATH SHELL TERM USER";
/** Without these, `npx` and `uvx` cannot fetch a server from behind a proxy, nor the server reach its service. */
const NETWORK_SETTING =
  /^((https?|all|no|pip|npm_config|npm_config_https)_proxy|npm_config_(noproxy|cafile)|node_(extra_ca_certs|use_env_proxy|use_system_ca)|ssl_cert_(file|dir)|(requests|curl|aws)_ca_bundle|(pip|deno)_cert|git_ssl_cainfo|uv_(native_tls|system_certs))$/i;

export async function stdioConnect(config: StdioMcpConfig): Promise<Connect> {
  // Windows needs help to run `npx.cmd`. Elsewhere the package stays unloaded: it is CommonJS, and breaks ESM bundles.
  const launch = WINDOWS ? ((await import("cross-spawn")).default as unknown as typeof spawn) : spawn;
  return (host) => connectClient(() => new ProcessTransport(config, launch, host.keys()), host);
}

function environmentOf({ env = {}, envKeyNames = [] }: StdioMcpConfig, keys: Keys): NodeJS.ProcessEnv {
  const proxies = hostVariables(Object.keys(process.env).filter((name) => NETWORK_SETTING.test(name)));
  // Programs read both `HTTPS_PROXY` and `https_proxy`, so either one in the config replaces both of the host's.
  const configured = Object.keys(env).map((name) => name.toLowerCase());
  const network = Object.entries({ ...proxies, ...registrySettings() }).filter(
    ([name]) => !configured.includes(name.toLowerCase()),
  );
  return {
    ...hostVariables(INHERITED.split(" ")),
    ...Object.fromEntries(network),
    ...env,
    ...hostVariables(envKeyNames, keys),
  };
}

/** The values of these variables, from `keys` or else the host. Those that are not set are left out. */
function hostVariables(names: readonly string[], keys: Keys = {}): NodeJS.ProcessEnv {
  const entries = names.map((name) => [name, keys[name] ?? process.env[name]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function whyNotStarted(command: string, { code, message }: NodeJS.ErrnoException): string {
  const subject = `the command ${JSON.stringify(command)}`;
  if (code === "EACCES") return `${subject} is not executable. Name its interpreter as the command, and it in args`;
  if (code !== "ENOENT") return message;
  const remedy = ". No shell reads it: give only the program's name or path, without ~ or $, and the rest in args";
  return `${subject} was not found${/[\s~$]/.test(command) ? remedy : ""}`;
}

class ProcessTransport implements ServerTransport {
  onmessage: ServerTransport["onmessage"];
  onclose: ServerTransport["onclose"];
  readonly #config: StdioMcpConfig;
  readonly #launch: typeof spawn;
  readonly #keys: Keys;
  #process: ServerProcess | undefined;
  #closing: Promise<void> | undefined;
  /** Why the server stopped, if it was not asked to. */
  #cause: string | undefined;
  #partialLine = "";
  /** The end of what the server has printed that is not a message. */
  #output = "";

  constructor(config: StdioMcpConfig, launch: typeof spawn, keys: Keys) {
    this.#keys = keys;
    this.#launch = launch;
    this.#config = config;
  }

  async start(): Promise<void> {
    const { command, args = [], cwd } = this.#config;
    const folder = cwd && statSync(cwd, { throwIfNoEntry: false });
    if (cwd && !folder) throw new Error(`its cwd ${cwd} does not exist`);
    if (folder && !folder.isDirectory()) throw new Error(`its cwd ${cwd} is not a folder`);
    const child = this.#launch(command, args, { cwd, env: environmentOf(this.#config, this.#keys), ...OWN_GROUP });
    child.on("error", (error) => this.#stop(whyNotStarted(command, error)));
    if (child.pid !== undefined) {
      this.#process = new ServerProcess(child);
      child.on("exit", (code, signal) =>
        this.#stop(signal ? `it was killed by ${signal}` : `it exited with code ${code}`),
      );
      child.stdout.setEncoding("utf8").on("data", (text: string) => this.#read(text));
      child.stderr.setEncoding("utf8").on("data", (text: string) => this.#keepOutput(text));
    }
    await once(child, "spawn");
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.#closing) throw new Failure("expired", this.#cause ?? "the connection closed");
    this.#process?.child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  #read(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() as string;
    for (const line of lines) this.#receive(line.trim());
    if (this.#partialLine.length <= LONGEST_MESSAGE) return;
    this.#partialLine = "";
    this.#process?.child.stdout.destroy();
    this.#stop(TOO_LONG);
  }

  #receive(line: string): void {
    const message = parseJson(line);
    if (!isObject(message) || message.jsonrpc !== "2.0") {
      if (line) this.#keepOutput(`Not MCP, on stdout: ${line}\n`);
    } else if (typeof message.id === "number" && !message.method && !isObject(message.result ?? message.error)) {
      failRequest(this, message.id, "its reply has no result");
    } else this.onmessage?.(message as JSONRPCMessage);
  }

  #keepOutput(text: string): void {
    const output = this.#output + text;
    // Cut between words, since half a key would not be recognised and hidden.
    this.#output = output.length > OUTPUT_KEPT ? output.slice(-OUTPUT_KEPT).replace(/^\S*/, "…") : output;
  }

  explain(error: unknown): Failure {
    const failure =
      this.#cause && !(error instanceof Failure) ? new Failure("connection", this.#cause) : asFailure(error);
    const unset = this.#config.envKeyNames?.filter((name) => !(name in process.env || this.#keys[name])).join(", ");
    const withheld = Object.entries(registrySettings())
      .filter(([name, value]) => value !== process.env[name] && !this.#config.envKeyNames?.includes(name))
      .map(([name]) => `It got ${name} without its login. To hand that over, list it in envKeyNames.`);
    const notes = [this.#output.trim(), unset && `Not set on the host: ${unset}`, ...withheld];
    failure.output = notes.filter(Boolean).join("\n");
    return failure;
  }

  #stop(cause: string): void {
    if (!this.#closing) this.#cause = cause;
    void this.close();
  }

  close(): Promise<void> {
    this.#closing ??= Promise.resolve(this.#process?.end()).then(() => this.onclose?.());
    return this.#closing;
  }
}

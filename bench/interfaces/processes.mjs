// The CPU of a cell's own process, and of those that it starts. All in ms, over all threads.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

export function ownCpu() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Starts Node. `cpu` gives its CPU so far, and `stop` ends its input and gives its CPU in all. */
export function start(...args) {
  const child = spawn(process.execPath, [...process.execArgv, "-r", `${import.meta.dirname}/meter.cjs`, ...args], {
    stdio: ["pipe", "pipe", "inherit", "pipe"],
  });
  let cpuMs;
  const reports = createInterface(child.stdio[3]).on("line", (line) => {
    if (line.startsWith("cpu ")) cpuMs = Number(line.slice(4));
  });
  const closed = once(child, "close").then(([code]) => {
    if (code !== 0) throw new Error(`${args[0]} exited with ${code}`);
  });
  return {
    stdin: child.stdin,
    stdout: child.stdout,
    async cpu() {
      child.kill("SIGURG");
      await once(reports, "line");
      return cpuMs;
    },
    async stop() {
      child.stdin.end();
      await closed;
      return cpuMs;
    },
  };
}

/** Starts host.mjs, and gives the `address` that it prints. */
export async function startHost(kind) {
  const { stdout, cpu, stop } = start(`${import.meta.dirname}/host.mjs`, kind);
  return { address: JSON.parse(await once(stdout, "data")), cpu, stop };
}

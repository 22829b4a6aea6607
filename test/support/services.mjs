/** A PostgreSQL cluster and a Temporal server of one's own, on free loopback ports. .ci/setup/workflows.sh installs both. */
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";

const run = promisify(execFile);
const TOOLS = process.env.VIBE_TEST_TOOLS ?? join(homedir(), ".cache/vibe-sdk-test-tools");

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A program that can be stopped and started again. `isReady` rejects until it is. */
async function service({ directory, launch, isReady, stopSignal }) {
  let child;
  const kill = () => child.kill(stopSignal);
  const running = () => child.exitCode === null && child.signalCode === null;
  async function start() {
    let output = "";
    child = launch();
    child.stderr.on("data", (text) => (output = (output + text).slice(-2000)));
    process.once("exit", kill);
    for (const giveUpAt = Date.now() + 90_000; ; await sleep(100)) {
      try {
        return void (await isReady());
      } catch (cause) {
        if (!running() || Date.now() > giveUpAt) throw new Error(`${child.spawnfile} failed:\n${output}`, { cause });
      }
    }
  }
  /** Stops it with no orderly shutdown. */
  async function crash() {
    process.off("exit", kill);
    if (running()) await Promise.all([once(child, "exit"), kill()]);
  }
  await start();
  return { start, crash, stop: () => crash().then(() => rmSync(directory, { recursive: true, force: true })) };
}

/** PostgreSQL and PgBouncer refuse to run as root. */
function unprivileged() {
  const directory = mkdtempSync(join(tmpdir(), "vibe-postgres-"));
  const idOf = (flag) => Number(execFileSync("id", [flag, "postgres"]));
  const user = process.getuid() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : {};
  if (user.uid) chownSync(directory, user.uid, user.gid);
  return { directory, options: { ...user, cwd: directory, stdio: ["ignore", "ignore", "pipe"] } };
}

/** Without `durable`, nothing is flushed to disk, which a crash of the server alone does not notice. */
export async function startPostgres({ durable = false } = {}) {
  const version = Math.max(...readdirSync("/usr/lib/postgresql").map(Number));
  const bin = (name) => `/usr/lib/postgresql/${version}/bin/${name}`;
  const { directory, options } = unprivileged();
  await run(bin("initdb"), ["-D", directory, "-U", "vibe", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"], options);

  const port = await freePort();
  const url = `postgres://vibe@127.0.0.1:${port}/postgres`;
  const flags = ["-D", directory, "-h", "127.0.0.1", "-p", port, "-k", "", ...(durable ? [] : ["-F"])];
  async function sql(text, values) {
    const client = new pg.Client(url).on("error", () => {});
    await client.connect();
    return (await client.query(text, values).finally(() => client.end())).rows;
  }
  const launch = () => spawn(bin("postgres"), flags, options);
  return {
    url,
    port,
    sql,
    ...(await service({ directory, launch, isReady: () => sql("SELECT"), stopSignal: "SIGQUIT" })),
  };
}

export async function startPgBouncer(postgres, mode) {
  const { directory, options } = unprivileged();
  const port = await freePort();
  const url = `postgres://vibe@127.0.0.1:${port}/postgres`;
  const settings = `[databases]
postgres = host=127.0.0.1 port=${postgres.port} user=vibe
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = ${mode}
`;
  writeFileSync(join(directory, "pgbouncer.ini"), settings);
  const launch = () => spawn("/usr/sbin/pgbouncer", ["pgbouncer.ini"], options);
  const isReady = async () => (await new pg.Client(url).on("error", () => {}).connect()).end();
  return { url, ...(await service({ directory, launch, isReady, stopSignal: "SIGKILL" })) };
}

/** With `durable`, workflows are kept in a file, and so outlive a crash. */
export async function startTemporal({ durable = false } = {}) {
  const directory = mkdtempSync(join(tmpdir(), "vibe-temporal-"));
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const program = join(TOOLS, "temporal/bin/temporal");
  const options = {
    env: { HOME: directory, TEMPORAL_VERSION_CHECK_DISABLED: "1" },
    stdio: ["ignore", "ignore", "pipe"],
  };
  const flags = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, "--log-level", "error"];
  // SQLite has one connection, which every flush would hold up. A killed server loses nothing without them.
  const pragmas = ["journal_mode=WAL", "synchronous=OFF"].flatMap((pragma) => ["--sqlite-pragma", pragma]);
  if (durable) flags.push("--db-filename", join(directory, "temporal.db"), ...pragmas);
  /** Runs the `temporal` command against this server, and parses what it prints. */
  const cli = async (...args) =>
    JSON.parse((await run(program, [...args, "--address", address, "-o", "json"], options)).stdout || "null");
  const launch = () => spawn(program, flags, options);
  const isReady = () => cli("operator", "namespace", "describe", "-n", "default");
  return { address, cli, ...(await service({ directory, launch, isReady, stopSignal: "SIGKILL" })) };
}

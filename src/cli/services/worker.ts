/** `vibe worker`: runs an agent's sessions for Temporal. */
import { Command, InvalidArgumentError } from "commander";
import { postgresStore } from "../../stores/postgres/index.js";
import { messageOf } from "../../support/errors.js";
import { startWorker } from "../../temporal/index.js";
import type { Flags } from "../flags.js";
import { report } from "../problems.js";
import { servedAgent, withAgentArguments } from "./served-agent.js";

type WorkerFlags = Flags & { name?: string; taskQueue: string; schema?: string; concurrency?: number };

/** `argv` is what follows `vibe worker`. A rejection is printed and exits 1. */
export async function runWorker(argv: readonly string[]): Promise<void> {
  const command = describeCommand().parse(argv, { from: "user" });
  const { name: givenName, taskQueue, schema, concurrency, ...flags } = command.opts<WorkerFlags>();
  const [module] = command.args;

  const store = postgresStore({ schema });
  // With the database's address, a command that the agent runs could approve its own calls. The variable stays for a
  // module, whose tools may need it.
  if (!module) delete process.env.DATABASE_URL;
  const agent = await servedAgent(module, flags);
  const name = givenName ?? agent.name ?? "agent";
  // If the package is missing, `startWorker` says so.
  const sdk = await import(/* webpackIgnore: true */ "@temporalio/worker").catch(() => undefined);
  sdk?.Runtime.install({ logger: new sdk.DefaultLogger("ERROR") });
  const onError = (error: unknown): void => report("Warning", messageOf(error));
  const worker = await startWorker({ agents: { [name]: agent }, store, taskQueue, maxTurns: concurrency, onError });
  process.stdout.write(`Running ${name} on the task queue ${taskQueue}\n`);

  // Temporal's runtime stops the worker at the first signal.
  process.once("SIGINT", () => {
    process.stderr.write("Handing over running turns. Press Ctrl+C again to quit now.\n");
    process.once("SIGINT", () => process.exit(1));
  });
  await worker.stopped;
  await store.close();
  process.exit(0);
}

function describeCommand(): Command {
  const command = new Command("vibe worker")
    .description("Run an agent's sessions as Temporal workflows, with their records in PostgreSQL.")
    .option("--name <name>", 'what clients call the agent (default: its own name, or "agent")')
    .option("--task-queue <name>", "the queue that it takes work from", "vibe")
    .option("--schema <name>", 'the PostgreSQL schema (default: "vibe")')
    .option("--concurrency <n>", "turns that it takes on at once (default: 100)", count);
  return withAgentArguments(command).addHelpText(
    "after",
    "\nSet DATABASE_URL. TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and TEMPORAL_API_KEY are optional.",
  );
}

function count(text: string): number {
  if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError("Give a whole number above 0.");
  return Number(text);
}

/** `--output-dir`: what a run did, for the program that started it. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TurnState } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import { type Flags, VERSION } from "../flags.js";
import { usageError, type Warning } from "../problems.js";
import type { Project } from "../project.js";
import type { Ending } from "./outcome.js";
import { repliesOfRun } from "./output.js";

/** How far a run got. */
export interface Progress {
  project?: Project;
  sessionId?: string;
  state?: TurnState;
  warnings: Warning[];
}

const SECRET_TABLES = ["extra_headers", "headers", "env"];
const REDACTED = "[redacted]";

/** Fails before the run has cost anything if the folder cannot be made. */
export function prepareExport(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true });
  } catch (error) {
    throw usageError(`Cannot create --output-dir: ${messageOf(error)}`);
  }
}

/**
 * `--output-dir` gets `export.json` and `session/history.json`, however the run ends.
 *
 * `export.json` has `outcome`, `exit_code`, `stop_reason`, `error`, `session_id`, `usage`, `cost_usd`, `steps`,
 * `limits`, `warnings` and the `config`, without its secrets. Its figures are this run's. `cost_usd` is null if a
 * model's price is unknown.
 *
 * @reference The export
 */
export function writeExport(folder: string, flags: Flags, ending: Ending, progress: Progress): void {
  const { project, sessionId, state, warnings } = progress;
  const usage = state?.output.usage;
  if (state) {
    mkdirSync(join(folder, "session"), { recursive: true });
    writeFileSync(join(folder, "session", "history.json"), `${JSON.stringify(state.history)}\n`);
  }
  const summary = {
    schema_version: 1,
    vibe_version: VERSION,
    outcome: ending.outcome,
    exit_code: ending.exitCode,
    stop_reason: ending.stopReason,
    error: ending.error,
    session_id: sessionId ?? null,
    usage: usage
      ? {
          input_tokens: usage.input_tokens,
          output_tokens: usage.output_tokens,
          cached_input_tokens: usage.cache_read_tokens,
          total_tokens: usage.total_tokens,
        }
      : null,
    cost_usd: usage?.cost_usd ?? null,
    steps: state ? repliesOfRun(state).length : null,
    config: project ? JSON.parse(JSON.stringify(project.config, redact)) : null,
    journal_dir: state ? "session" : null,
    started_at: new Date(performance.timeOrigin).toISOString(),
    ended_at: new Date().toISOString(),
    limits: {
      max_turns: flags.maxTurns ?? null,
      max_price: flags.maxPrice ?? null,
      max_tokens: flags.maxTokens ?? null,
      time_limit_s: flags.timeLimit ?? null,
    },
    ...(warnings.length > 0 && { warnings: warnings.map(({ message, source = null }) => ({ message, source })) }),
  };
  writeFileSync(join(folder, "export.json"), `${JSON.stringify(summary, null, 2)}\n`);
}

/** Hides every place where people put a token: headers, variables, a server's command line and its address. */
function redact(key: string, value: unknown): unknown {
  if (key === "args" || key === "command") return REDACTED;
  if (key === "url") return URL.canParse(`${value}`) ? new URL(`${value}`).origin : REDACTED;
  if (key === "api_base") return `${value}`.replace(/(?<=\/\/)[^/]*@|\?.*/g, "");
  if (!SECRET_TABLES.includes(key)) return value;
  return Object.fromEntries(Object.keys(value ?? {}).map((name) => [name, REDACTED]));
}

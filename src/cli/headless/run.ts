/** `vibe -p`: one turn, with nobody to ask. */

import { resolve } from "node:path";
import type { JsonSchema, Session } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import { checkpointsOf, createAgent } from "../coding-agent/create-agent.js";
import { readText } from "../config/files.js";
import { hideKeys, requireKey } from "../config/keys.js";
import type { Flags } from "../flags.js";
import { keepFlags, withKeptFlags } from "../kept-flags.js";
import { outputFailure, report, usageError, type Warning } from "../problems.js";
import { loadProject, unattendedWarnings } from "../project.js";
import { findSession, modelOf, newSessionOptions } from "../sessions.js";
import { enterWorkspace } from "../workspace.js";
import { type Progress, prepareExport, writeExport } from "./export.js";
import { type Ending, ending, endingOfError, endingOfTurn, watchForStop } from "./outcome.js";
import { printJson, printText, StreamPrinter } from "./output.js";
import { readPrompt } from "./prompt.js";
import { retryCutOff, unattended, warnOfNotes } from "./unattended.js";

/** Resolves with the exit code. */
export async function runHeadless(flags: Flags): Promise<number> {
  const stop = watchForStop(flags.timeLimit);
  const progress: Progress = { warnings: [] };
  const folder = flags.outputDir === undefined ? undefined : resolve(flags.outputDir);
  if (folder) prepareExport(folder);

  let end = await Promise.race([run(flags, progress, stop.signal), stop.overdue]).catch((error: unknown) =>
    stop.signal.aborted ? ending(stop.signal.reason) : endingOfError(error),
  );
  const { sessionId, state } = progress;
  if (!end.error && sessionId && state) {
    if (flags.output === "json") printJson(sessionId, state);
    else if (flags.output === "text") printText(state, flags.jsonSchema !== undefined);
  }
  const message = await outputFailure();
  if (message) end = ending("infrastructure_failure", { message, code: "output_failed" });
  if (end.error) report("Error", end.error.message);
  else if (end.outcome !== "finished") report("Stopped", end.outcome);
  if (folder) writeExport(folder, flags, end, progress);
  return end.exitCode;
}

async function run(given: Flags, progress: Progress, signal: AbortSignal): Promise<Ending> {
  if (given.resume === true) throw usageError("--resume requires a session ID in programmatic mode");
  if (given.timeLimit === 0) throw usageError("--time-limit must be a positive number: 0");
  const warn = (warning: Warning): void => {
    progress.warnings.push(warning);
    report("Warning", warning.message);
  };
  const text = await readPrompt(given, signal, warn);
  const outputSchema = given.jsonSchema === undefined ? undefined : readSchema(given.jsonSchema);
  // A worktree's branch is named after the prompt, before the configuration says which other variables hold keys.
  const flags = await enterWorkspace(given, hideKeys({ config: {}, flags: given }, text));
  progress.project = await loadProject(flags);
  const stored = await findSession(progress.project);
  if (stored) progress.project = await withKeptFlags(progress.project, stored.id);
  const { project } = progress;
  const model = modelOf(project, stored);
  const agent = createAgent(() => ({ project, model }), {
    outputSchema,
    checkpoints: checkpointsOf(project),
    hooks: [retryCutOff()],
    userAnswers: "nothing",
    onToolsChecked: () => keepFlags(project, session.id, flags),
  });
  for (const warning of unattendedWarnings(project)) warn(warning);
  requireKey(model);
  const prompt = hideKeys(project, text);

  const session: Session = agent.session(stored ? { id: stored.id } : newSessionOptions(project, model, prompt));
  try {
    await warnOfNotes(session, warn);
    keepFlags(project, session.id, stored ? { agent: flags.agent, sandbox: flags.sandbox } : flags);
    const printer = flags.output === "streaming" ? new StreamPrinter(session, flags.streamDeltas === true) : undefined;
    await printer?.start();
    progress.sessionId = session.id;
    progress.state = await session.runToCompletion(prompt, {
      ...unattended(session, warn),
      ...printer?.runOptions,
      signal,
    });
  } finally {
    await session.close();
  }
  const { output } = progress.state;
  // An empty reply exits with 0, as in the original, so without a warning the user would not learn of it.
  if (output.status === "failed" && output.code === "empty_reply") warn({ message: output.error });
  return endingOfTurn(output, flags, signal, model.keyVariable);
}

function readSchema(given: string): JsonSchema {
  const text = given.trimStart().startsWith("{") ? given : readText(given);
  if (text === undefined) throw usageError(`--json-schema: there is no file ${given}.`);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw usageError(`--json-schema is not valid JSON: ${messageOf(error)}`);
  }
}

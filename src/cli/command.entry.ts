/**
 * Where `vibe` and `vibe-acp` start. It is built as CommonJS, which loads faster, since loading is most of a short run.
 *
 * Throughout `cli/`, "the original" is Mistral's own `vibe`, whose flags, files and output this command keeps to. "The
 * home" is `~/.vibe`, or `VIBE_HOME`, which the two commands share.
 */
import { isHeadless, parseFlags } from "./flags.js";

export { exit, fail } from "./problems.js";

/** Resolves with the exit code. */
export async function runVibe(argv: readonly string[]): Promise<number> {
  if (argv[0] === "mcp") return (await import("./mcp-command.js")).runMcp(argv.slice(1));
  const flags = parseFlags(argv);
  if (flags.tour) return (await import("./terminal/tour.js")).runTour();
  if (flags.setup) return (await import("./terminal/index.js")).runSetup(flags);
  if (flags.listModels) return (await import("./list-models.js")).runListModels(flags);
  if (isHeadless(flags)) return (await import("./headless/run.js")).runHeadless(flags);
  return (await import("./terminal/index.js")).runTerminal(flags);
}

/** Resolves with the exit code. */
export async function runAcp(argv: readonly string[]): Promise<number> {
  const flags = parseFlags(argv);
  return flags.setup ? runVibe(argv) : (await import("./acp/index.js")).runEditorAgent(flags);
}

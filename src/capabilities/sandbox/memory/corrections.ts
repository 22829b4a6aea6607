/**
 * Rewrites scripts where just-bash would quietly do something other than bash does. This runs in the shell's process.
 * The commands whose names start with `__` are ours, and most are in steps.ts.
 */
import type * as JustBash from "just-bash";
import type { CommandNode, ExecResult, ResolvedCommandContext, SimpleCommandNode, WordNode } from "just-bash";
import { shellWord } from "../../../support/text.js";
import { FILE_READERS, inOrder, isMarked, keepOrder, MERGED, RUNNERS, SHELLS } from "./merged-output.js";
import { original, type Program, printed } from "./program.js";
import { exportedBy, PROGRAMS } from "./programs.js";
import { FILTERS, filtersInput, hasOwnInput, LINE_READERS, readsInputTwice } from "./shared-input.js";
import { STEPS } from "./steps.js";
import { functionsIn, group, literalOf, nodesIn, type SyntaxNode } from "./syntax.js";

/** In just-bash, these commands get nothing from a pipe unless they are put in braces. */
const IGNORE_PIPED_INPUT = ["For", "CStyleFor", "If", "Case"];
/** Programs that start a command. In just-bash, only the shells among them pass on exported variables. */
const STARTERS = [...RUNNERS, "find"];
/**
 * A variable that is set on a filter such as `cat $name`, which would share its input with another program if its
 * arguments turn out to name no file. The filter checks that as it runs.
 */
const SHARES_INPUT = "__shares_input";
const VARIABLE = /^[A-Za-z_]\w*$/;

/** The plugin and the commands to give a `Bash`. */
export function corrections({ parse, serialize, defineCommand }: typeof JustBash) {
  const commandOf = (text: string) => parse(text).statements[0]?.pipelines[0]?.commands[0] as SimpleCommandNode;

  /** The word `"$(name args)"`. */
  function outputOf(name: string, args: WordNode[]): WordNode[] {
    const outer = commandOf(`: "$(${name})"`);
    const inner = nodesIn(outer.args).find(({ type }) => type === "SimpleCommand") as SyntaxNode;
    inner.args = [...(inner.args as WordNode[]), ...args];
    return outer.args;
  }

  /**
   * Wraps in an `if` each pipeline whose status is tested, as before `||`. Otherwise, under `set -e`, just-bash would
   * end the script at a failure inside the pipeline's braces or function.
   */
  function wrapTestedPipelines(ast: JustBash.ScriptNode): void {
    const nameOf = (command: CommandNode): string | undefined =>
      command.type === "SimpleCommand" ? (command.name ? literalOf(command.name) : "") : undefined;
    const nodes = nodesIn(ast);
    if (!nodes.some((node) => nameOf(node as unknown as CommandNode) === "set")) return;
    const functions = functionsIn(ast);
    const hasBody = (command: CommandNode): boolean =>
      nameOf(command) === undefined || functions.has(nameOf(command) as string);
    const statements = nodes.filter(({ type }) => type === "Statement") as unknown as JustBash.StatementNode[];
    for (const { pipelines } of statements) {
      for (const pipeline of pipelines) {
        const isTested = pipeline.negated || pipeline !== pipelines.at(-1);
        if (!isTested || !pipeline.commands.some(hasBody)) continue;
        const test = commandOf("if :; then :; else __status $? && :; fi");
        Object.assign(nodesIn(test).find(({ type }) => type === "Pipeline") as SyntaxNode, pipeline, {
          negated: false,
        });
        Object.assign(pipeline, { commands: [test], pipeStderr: [], timed: false });
      }
    }
  }

  /** `read` stores one character for each byte, so its variables are decoded after it. */
  function decodingAfter(command: SimpleCommandNode, name: string): CommandNode {
    const words = command.args.map(literalOf);
    const names = words.filter((word) => VARIABLE.test(word) && word !== name);
    const array = name === "read" ? words.find((_, at) => /^-\w*a$/.test(words[at - 1] ?? "")) : names.at(-1);
    const target = array ?? (name === "read" ? undefined : "MAPFILE");
    if (target) return group(command, commandOf(`__decode_array $? ${target} "\${${target}[@]}"`));
    const step = commandOf("__decode $? REPLY");
    step.args.push(...command.args.filter((word) => !hasSubstitution(word)));
    return group(command, step);
  }

  /**
   * Makes a wildcard that ends in a slash match only folders, and returns the commands to run first. In just-bash it
   * would match files too, and `rm -r` would delete them.
   */
  function matchingFolders(command: CommandNode): CommandNode[] {
    const words = command.type === "For" ? command.words : command.type === "SimpleCommand" ? command.args : [];
    return (words ?? []).flatMap((word, at) => {
      const { parts } = word;
      const last = parts.at(-1);
      if (!parts.some(({ type }) => type === "Glob") || last?.type !== "Literal" || !last.value.endsWith("/"))
        return [];
      const name = `__folders_${at}`;
      const quoted = parts.map((part) =>
        part.type === "Glob" ? { type: "SingleQuoted" as const, value: part.pattern } : part,
      );
      const step = commandOf(`__folders ${name}`);
      step.args.push({ ...word, parts: quoted }, { ...word });
      Object.assign(word, commandOf(`: "\${${name}[@]}"`).args[0]);
      return [commandOf(`${name}=()`), step];
    });
  }

  function corrected(command: CommandNode, isPiped: boolean): CommandNode {
    const before = matchingFolders(command);
    if (before.length > 0) return group(...before, corrected(command, false));
    if (command.type !== "SimpleCommand")
      return isPiped && IGNORE_PIPED_INPUT.includes(command.type) ? group(command) : command;
    const { args } = command;
    const [name = "", next = ""] = command.name ? [command.name, ...args].map(literalOf) : [];
    const mode = isMarked(command) ? ` ${MERGED}` : "";
    const reader = name === "builtin" || name === "command" ? next : name;
    if (LINE_READERS.includes(reader)) return decodingAfter(command, reader);
    // Plugins never see the text that `eval` and `source` run, or a script that is run by its path.
    if (nodesIn(command.name).some(({ value }) => typeof value === "string" && value.includes("/"))) {
      command.name = outputOf(`__as_script${mode}`, [command.name as WordNode])[0] as WordNode;
    }
    if (name === "eval") command.args = outputOf(`__corrected${mode}`, args);
    if ((name === "source" || name === ".") && args.length > 0) {
      command.args = [...outputOf(`__as_script${mode}`, args.slice(0, 1)), ...args.slice(1)];
    }
    return isPiped && hasSubstitution(command) ? group(command) : command;
  }

  /**
   * Whether `node` is sure to share its input among programs. Filters that only might are marked, and checked as they
   * run.
   */
  function sharesInput(node: CommandNode | JustBash.ScriptNode, functions: Map<string, unknown>): boolean {
    const doubtful = new Set<SimpleCommandNode>();
    if (!readsInputTwice(node, functions, parse, doubtful)) return false;
    for (const { assignments } of doubtful) assignments.push(...commandOf(`${SHARES_INPUT}=1`).assignments);
    return readsInputTwice(node, functions, parse);
  }

  /** `hasInput` says that the script as a whole may have been given some. */
  function correct(ast: JustBash.ScriptNode, isMerged: boolean, hasInput = true): JustBash.ScriptNode {
    const functions = functionsIn(ast);
    if (hasInput && sharesInput(ast, functions)) return parse("__refuse_shared_input");
    for (const node of nodesIn(ast).filter(({ type }) => type === "Pipeline")) {
      node.commands = (node.commands as CommandNode[]).map((command, at) =>
        (at > 0 || hasOwnInput(command)) && sharesInput(command, functions)
          ? commandOf("__refuse_shared_input")
          : command,
      );
    }
    keepOrder(ast, isMerged, commandOf);
    for (const node of nodesIn(ast)) {
      if (node.type === "FunctionDef") node.body = corrected(node.body as CommandNode, true);
      if (node.type !== "Pipeline") continue;
      node.commands = (node.commands as CommandNode[]).map((command, at) => corrected(command, at > 0));
    }
    wrapTestedPipelines(ast);
    return ast;
  }

  /**
   * Corrects a script that is given as text. It stays as it is if it needs no correction, or has a syntax error for the
   * shell to report.
   */
  function correctedText(script: string, isMerged: boolean): string {
    try {
      const text = serialize(correct(parse(script), isMerged));
      return text === serialize(parse(script)) ? script : text;
    } catch {
      return script;
    }
  }

  /** The script files that are about to run, by path, and whether the stdout and stderr of each go to one place. */
  const aboutToRun = new Map<string, boolean>();
  /** The one of `RUNNERS` that is about to run a command, if its stdout and stderr go to one place. */
  let mergedRunner: string | undefined;
  /** The variables that the innermost of `STARTERS` must pass to the command that it is about to run. */
  let exported: Record<string, string> | undefined;
  let isFirstScript = true;
  const programs: Record<string, Program> = {
    ...PROGRAMS,
    ...STEPS,
    __corrected: withMergedFlag(async (args, _, isMerged) => printed(correctedText(args.join(" "), isMerged))),
    __as_script: withMergedFlag(async ([path = ""], { fs, cwd }, isMerged) => {
      aboutToRun.set(fs.resolvePath(cwd, path), isMerged);
      return printed(path);
    }),
  };
  for (const name of FILTERS.keys()) {
    const program = programs[name] ?? original;
    const wordOf = (value: string): WordNode => ({ type: "Word", parts: [{ type: "Literal", value }] });
    programs[name] = (args, context) =>
      context.env.has(SHARES_INPUT) && String(context.stdin) && filtersInput(name, args.map(wordOf))
        ? (STEPS.__refuse_shared_input as Program)(args, context)
        : program(args, context);
  }
  for (const name of FILE_READERS) {
    const program = programs[name] ?? original;
    programs[name] = withMergedFlag(async (args, context, isMerged) => {
      const result = await program(args, context);
      return isMerged ? inOrder(name, args, context, result) : result;
    });
  }
  for (const name of RUNNERS) {
    programs[name] = withMergedFlag((args, context, isMerged) => {
      const outer = mergedRunner;
      // A command that `xargs` or the like runs has no `MERGED` flag of its own, but it shares the runner's streams.
      mergedRunner = isMerged || outer ? name : undefined;
      return (PROGRAMS[name] ?? original)(args, context).finally(() => {
        mergedRunner = outer;
      });
    });
  }
  for (const name of STARTERS) {
    const program = programs[name] as Program;
    programs[name] = (args, context) => {
      const outer = exported;
      exported = SHELLS.includes(name) ? undefined : exportedBy(name, args, context);
      return program(args, context).finally(() => {
        exported = outer;
      });
    };
  }

  function transform({ ast }: JustBash.TransformContext) {
    const started = ast.statements[0]?.pipelines[0]?.commands[0];
    if (exported && started?.type === "SimpleCommand") {
      for (const [name, value] of Object.entries(exported).filter(([name]) => VARIABLE.test(name)))
        started.assignments.push(...commandOf(`${name}=${shellWord(value)}`).assignments);
    }
    const hasInput = !isFirstScript;
    isFirstScript = false;
    const isMerged = mergedRunner !== undefined;
    // A shell runs one script, whose own commands say where their streams go.
    if (SHELLS.includes(mergedRunner ?? "")) mergedRunner = undefined;
    return { ast: correct(ast, isMerged, hasInput) };
  }

  return {
    /** What the shell should get when it reads a file as text. */
    textOf(path: string, text: string): string {
      const isMerged = aboutToRun.get(path);
      aboutToRun.delete(path);
      return isMerged === undefined ? text : correctedText(text, isMerged);
    },
    plugin: { name: "corrections", transform },
    commands: Object.entries(programs).map(([name, program]) => defineCommand(name, program)),
  };
}

/** Makes a program that takes `MERGED` off the front of its arguments, and tells `run` whether it was there. */
function withMergedFlag(
  run: (args: string[], context: ResolvedCommandContext, isMerged: boolean) => Promise<ExecResult>,
): Program {
  return (args, context) => (args[0] === MERGED ? run(args.slice(1), context, true) : run(args, context, false));
}

function hasSubstitution(node: unknown): boolean {
  return nodesIn(node).some(({ type }) => type === "CommandSubstitution");
}

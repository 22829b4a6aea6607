/** Where just-bash would quietly do something other than bash does, these make it agree. They run in the shell's process. */
import { isUtf8 } from "node:buffer";
import type * as JustBash from "just-bash";
import type { CommandNode, ExecResult, ResolvedCommandContext, SimpleCommandNode, WordNode } from "just-bash";
import { FILE_READERS, inOrder, isMarked, keepOrder, MERGED, RUNNERS, SHELLS } from "./merged-output.js";
import { LINE_READERS, readsInputTwice } from "./shared-input.js";
import { functionsIn, group, literalOf, nodesIn, type SyntaxNode } from "./syntax.js";

const DEAF_TO_PIPES = ["For", "CStyleFor", "If", "Case"];
const VARIABLE = /^[A-Za-z_]\w*$/;

type Program = (args: string[], context: ResolvedCommandContext) => Promise<ExecResult>;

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

  /** `read` stores one character for each byte, so its variables are decoded after it. */
  function decodingAfter(command: SimpleCommandNode, name: string): CommandNode {
    const words = command.args.map(literalOf);
    const names = words.filter((word) => VARIABLE.test(word) && word !== name);
    const array = name === "read" ? words.find((_, at) => /^-\w*a$/.test(words[at - 1] ?? "")) : names.at(-1);
    const target = array ?? (name === "read" ? undefined : "MAPFILE");
    if (target) return group(command, commandOf(`__decode_array $? ${target} "\${${target}[@]}"`));
    const step = commandOf("__decode $? REPLY");
    step.args.push(...command.args.filter((word) => !substitutes(word)));
    return group(command, step);
  }

  function corrected(command: CommandNode, isPiped: boolean): CommandNode {
    if (command.type !== "SimpleCommand")
      return isPiped && DEAF_TO_PIPES.includes(command.type) ? group(command) : command;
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
    return isPiped && substitutes(command) ? group(command) : command;
  }

  function correct(ast: JustBash.ScriptNode, isMerged: boolean): JustBash.ScriptNode {
    const functions = functionsIn(ast);
    for (const node of nodesIn(ast).filter(({ type }) => type === "Pipeline")) {
      node.commands = (node.commands as CommandNode[]).map((command, at) =>
        readsInputTwice(command, at > 0, functions) ? commandOf("__refuse_shared_input") : command,
      );
    }
    keepOrder(ast, isMerged, commandOf);
    for (const node of nodesIn(ast)) {
      if (node.type === "FunctionDef") node.body = corrected(node.body as CommandNode, true);
      if (node.type !== "Pipeline") continue;
      node.commands = (node.commands as CommandNode[]).map((command, at) => corrected(command, at > 0));
    }
    return ast;
  }

  /** Text that needs no correction, or has a syntax error for the shell to report, stays as it is. */
  function correctedText(script: string, isMerged: boolean): string {
    try {
      const text = serialize(correct(parse(script), isMerged));
      return text === serialize(parse(script)) ? script : text;
    } catch {
      return script;
    }
  }

  /** By path, whether the script's streams are joined. */
  const aboutToRun = new Map<string, boolean>();
  /** The program about to run a command, if its streams are joined. */
  let mergedRunner: string | undefined;
  const programs: Record<string, Program> = {
    ...PROGRAMS,
    __corrected: marked(async (args, _, isMerged) => printed(correctedText(args.join(" "), isMerged))),
    __as_script: marked(async ([path = ""], { fs, cwd }, isMerged) => {
      aboutToRun.set(fs.resolvePath(cwd, path), isMerged);
      return printed(path);
    }),
  };
  for (const name of FILE_READERS) {
    programs[name] = marked(async (args, context, isMerged) => {
      const result = await (PROGRAMS[name] ?? original)(args, context);
      return isMerged ? inOrder(name, args, context, result) : result;
    });
  }
  for (const name of RUNNERS) {
    programs[name] = marked((args, context, isMerged) => {
      const outer = mergedRunner;
      // What `xargs` and its kin run is not marked, but their streams are its streams.
      mergedRunner = isMerged || outer ? name : undefined;
      return (PROGRAMS[name] ?? original)(args, context).finally(() => {
        mergedRunner = outer;
      });
    });
  }

  function transform({ ast }: JustBash.TransformContext) {
    const isMerged = mergedRunner !== undefined;
    // A shell runs one script, whose own commands say where their streams go.
    if (SHELLS.includes(mergedRunner ?? "")) mergedRunner = undefined;
    return { ast: correct(ast, isMerged) };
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

/** A program that is told whether `MERGED` came before its arguments. */
function marked(
  run: (args: string[], context: ResolvedCommandContext, isMerged: boolean) => Promise<ExecResult>,
): Program {
  return (args, context) => (args[0] === MERGED ? run(args.slice(1), context, true) : run(args, context, false));
}

/** Runs just-bash's own program of the same name. */
const original: Program = (args, { origCommand }) => (origCommand as NonNullable<typeof origCommand>)(args);

const PROGRAMS: Record<string, Program> = {
  __refuse_shared_input: async () =>
    failed("bash: this shell cannot share one input among programs. Give each the file, or take lines with read"),

  async __decode([status, ...names], { env }) {
    const hasCount = names.some((word) => /^-[a-z]*n\d*$/i.test(word));
    if (hasCount && names.some((name) => /[\x80-\xff]/.test(env.get(name) ?? "")))
      return failed("bash: read -n: this shell cannot count characters that are not ASCII. Use cut -c");
    for (const name of names) if (env.has(name)) env.set(name, decoded(env.get(name) as string));
    return printed("", Number(status));
  },

  async __decode_array([status, name = "", ...values], { assignShellVariable }) {
    for (const [at, value] of values.entries()) await assignShellVariable?.(name, decoded(value), String(at));
    return printed("", Number(status));
  },

  /** It would edit in place and leave out the backup that `-i.bak` asks for, and edit a link's target, not replace the link. */
  async sed(args, context) {
    const { fs, cwd } = context;
    const inPlace = args.some((arg) => /^(-[nErsz]*i|--in-place)/.test(arg));
    for (const arg of inPlace ? args : []) {
      if ((await fs.lstat(fs.resolvePath(cwd, arg)).catch(() => undefined))?.isSymbolicLink)
        return failed(`sed: ${arg}: this shell cannot edit a symbolic link in place. Name the file that it leads to`);
    }
    const suffix = args.map((arg) => /^(?:-[nErs]*i|--in-place=)(\W.*|bak|orig)$/.exec(arg)?.[1]).find(Boolean);
    for (const path of suffix ? args.map((arg) => fs.resolvePath(cwd, arg)) : []) {
      if ((await fs.stat(path).catch(() => undefined))?.isFile) await fs.cp(path, path + suffix);
    }
    return original(args, context);
  },

  /** It would take `print > FILENAME ".out"` to name `FILENAME` alone, and overwrite that. */
  async awk(args, context) {
    const joinsName = /\bprintf?\b[^;{}\n]*>\s*(""|\$?\w+\b(\[[^\]]*\]|\([^()]*\))?)[ \t]*["$\w]/;
    const readProgram = (path: string) =>
      context.fs.readFile(context.fs.resolvePath(context.cwd, path)).catch(() => "");
    const texts = await Promise.all(args.map((arg, at) => (args[at - 1] === "-f" ? readProgram(arg) : arg)));
    if (!texts.some((text) => joinsName.test(text.replace(/"(\\.|[^"\\])*"/g, '""')))) return original(args, context);
    return failed(`awk: this shell needs parentheses around a joined file name, as in print > ($1 ".txt")`);
  },

  /** It would rename a file to `missing` when told to move it into `missing/`. */
  mv: refusingEmptyNames("mv", async (args, context) => {
    const { fs, cwd } = context;
    const [source = "", target = ""] = args.slice(-2);
    const isFolder = async (path: string) => (await fs.stat(fs.resolvePath(cwd, path)).catch(() => {}))?.isDirectory;
    if (!target.endsWith("/") || (await isFolder(target)) || (await isFolder(source))) return original(args, context);
    return failed(`mv: cannot move '${source}' to '${target}': Not a directory`);
  }),

  cp: refusingEmptyNames("cp"),
  chmod: refusingEmptyNames("chmod"),

  /** It would remove the working folder when given an empty name or `.`. */
  async rm(args, context) {
    if (args.some((arg) => /(^|\/)\.\.?\/*$/.test(arg))) return failed("rm: refusing to remove '.' or '..' directory");
    if (!args.some((arg) => /^(-\w*f|--force$)/.test(arg))) return refusingEmptyNames("rm")(args, context);
    return original(args.filter(Boolean), context);
  },

  /** Here an empty argument can also be a pattern, so only the folders to start from are checked. */
  find: async (args, context) =>
    args[0] === "" ? failed("find: '': No such file or directory") : original(args, context),

  /** It joins bytes into characters only when they are given in hexadecimal. */
  printf(args, context) {
    const format = args[0] === "-v" ? 2 : args[0] === "--" ? 1 : 0;
    const inHex = (text: string): string =>
      text.replace(/\\([23][0-7]{2}|.)/g, (all, code) =>
        code[1] ? `\\x${Number.parseInt(code, 8).toString(16)}` : all,
      );
    return original(
      args.map((arg, at) => (at === format ? inHex(arg) : arg)),
      context,
    );
  },

  /** It knows `-n 1`, but not `-n1`. */
  xargs(args, context) {
    const command = args.findIndex((arg) => !arg.startsWith("-"));
    const split = (arg: string, at: number) =>
      at < command && /^-[nIPd]./.test(arg) ? [arg.slice(0, 2), arg.slice(2)] : arg;
    return original(args.flatMap(split), context);
  },
};

function printed(stdout: string, exitCode = 0): ExecResult {
  return { stdout, stderr: "", exitCode };
}

function decoded(text: string): string {
  const bytes = Buffer.from(text, "latin1");
  return bytes.toString("latin1") === text && isUtf8(bytes) ? bytes.toString() : text;
}

function substitutes(node: unknown): boolean {
  return nodesIn(node).some(({ type }) => type === "CommandSubstitution");
}

function failed(stderr: string): ExecResult {
  return { stdout: "", stderr: `${stderr}\n`, exitCode: 1 };
}

/** It takes an empty name, which an unset variable gives, for the working folder. */
function refusingEmptyNames(name: string, program: Program = original): Program {
  return async (args, context) =>
    args.includes("") ? failed(`${name}: '': No such file or directory`) : program(args, context);
}

/**
 * just-bash collects a command's output and its errors apart, and `2>&1` puts all the errors last. To keep them in
 * order, the streams are joined at each command inside, and a program's errors are placed among its output.
 */
import type {
  CommandNode,
  ExecResult,
  PipelineNode,
  ResolvedCommandContext,
  SimpleCommandNode,
  WordNode,
} from "just-bash";
import { functionsIn, group, literalOf, nodesIn, type SyntaxNode } from "./syntax.js";

/** Put before the arguments of a program whose two streams go to one place. */
export const MERGED = "__merged";
/** Programs that go on to the next file after an error. */
export const FILE_READERS = `cat ls grep rg head tail wc sed awk cut nl tac rev find du stat md5sum sha1sum sha256sum
  jq file fold expand readlink cp mv rm mkdir chmod`.split(/\s+/);

export const SHELLS = ["bash", "sh"];
/** Programs that run other commands. */
export const RUNNERS = [...SHELLS, "xargs", "timeout", "env"];

const marked = new WeakSet<WordNode[]>();

/**
 * Whether `keepOrder` found that the command's streams are joined. This matters if the command turns out to run a
 * script.
 */
export function isMarked({ args }: SimpleCommandNode): boolean {
  return marked.has(args);
}

/** Joins the two streams at each command that runs under `2>&1`. `isMerged` says that the whole script does. */
export function keepOrder(script: unknown, isMerged: boolean, commandOf: (text: string) => SimpleCommandNode): void {
  const merges = (node: SyntaxNode): boolean =>
    node.redirections ? mergesStreams(node as unknown as CommandNode, false) : [node.pipeStderr].flat().includes(true);
  if (!isMerged && !nodesIn(script).some(merges)) return;
  // A function that reads FUNCNAME is never called through its twin (see `joined`), which has a different name.
  const functions = new Map([...functionsIn(script)].filter(([, body]) => !JSON.stringify(body).includes("FUNCNAME")));
  const redirected = (command: CommandNode, text: string): CommandNode => ({
    ...command,
    redirections: [...commandOf(`: ${text}`).redirections, ...command.redirections],
  });

  /** Puts a pipeline in braces. One whose status is tested, as before `||`, must not end the script under `set -e`. */
  function braced(commands: CommandNode[], isTested: boolean): CommandNode {
    const whole = commandOf(isTested ? "{ : && ((1)); }" : "{ :; }") as CommandNode;
    (nodesIn(whole).find(({ type }) => type === "Pipeline") as SyntaxNode).commands = commands;
    return whole;
  }

  function visit(node: unknown, inherited: boolean): void {
    if (typeof node !== "object" || node === null) return;
    const { type, pipelines } = node as { type?: string; pipelines: PipelineNode[] };
    if (type === "Statement") {
      for (const each of pipelines) joinPipeline(each, inherited, each.negated || each !== pipelines.at(-1));
    } else {
      for (const inner of Object.values(node)) visit(inner, inherited && !type?.endsWith("Substitution"));
    }
  }

  function joinPipeline(pipeline: PipelineNode, inherited: boolean, isTested: boolean): void {
    pipeline.commands = pipeline.commands.map((command, at, { length }) => {
      if (pipeline.pipeStderr?.[at]) command.redirections.push(...commandOf(": 2>&1").redirections);
      return joined(command, inherited && at === length - 1);
    });
    if (!inherited || pipeline.commands.length === 1) return;
    // The errors of a pipeline's earlier commands come before the output of its last, so the streams are swapped first.
    const swapped = redirected(braced(pipeline.commands, isTested), "9>&1 1>&2 2>&9");
    pipeline.commands = [redirected(braced([swapped], isTested), "2>&1")];
    pipeline.pipeStderr = [];
  }

  function joined(command: CommandNode, inherited: boolean): CommandNode {
    if (command.type === "FunctionDef") {
      // Each function gets a twin with its streams joined. The twin is called wherever the caller's streams are joined.
      const twin = { ...JSON.parse(JSON.stringify(command)), name: `${MERGED}_${command.name}` };
      visit(command.body, false);
      visit(twin.body, mergesStreams(twin, true) && mergesStreams(twin.body, true));
      return group(command, twin);
    }
    const isJoined = mergesStreams(command, inherited);
    visit(command, isJoined);
    if (command.type !== "SimpleCommand" || !command.name) return command;
    const name = literalOf(command.name);
    if (isJoined) {
      if (functions.has(name)) command.name = commandOf(`${MERGED}_${name}`).name;
      else if ([...FILE_READERS, ...RUNNERS].includes(name)) command.args.unshift(...commandOf(`: ${MERGED}`).args);
      else marked.add(command.args);
    }
    // A redirection on `exec` would last for the rest of the script.
    return inherited && name !== "exec" ? redirected(command, "2>&1") : command;
  }

  visit(script, isMerged);
}

/** Whether a command's two streams go to one place, given whether those around it do. */
function mergesStreams({ redirections }: CommandNode, inherited: boolean): boolean {
  const places: Record<string, unknown> = { 1: "output", 2: inherited ? "output" : "errors" };
  for (const redirection of redirections) {
    const { operator, fd, target } = redirection;
    if (operator[0] === "<") continue;
    const name = literalOf(target as WordNode);
    const copied = operator === ">&" ? name : { "/dev/stdout": "1", "/dev/stderr": "2" }[name];
    const place = (copied && places[copied]) || (name === "/dev/null" ? undefined : redirection);
    for (const each of operator[0] === "&" ? [1, 2] : [fd ?? 1]) places[each] = place;
  }
  return places[1] !== undefined && places[1] === places[2];
}

/** Gives the result of one of `FILE_READERS` with its errors where the real program prints them, or refuses. */
export async function inOrder(
  name: string,
  args: string[],
  { fs, cwd }: ResolvedCommandContext,
  result: ExecResult,
): Promise<ExecResult> {
  const { stdout, stderr, exitCode } = result;
  if (!stdout || !stderr) return result;
  const isBytes = result.stdoutKind === "bytes" || (!result.stdoutKind && result.stdoutEncoding === "binary");
  const encoding = isBytes ? "latin1" : "utf8";
  const encoded = (text: string): string => Buffer.from(text).toString(encoding);
  const errorsAt = (at: number): ExecResult => ({
    ...result,
    stdout: stdout.slice(0, at) + encoded(stderr) + stdout.slice(at),
    stderr: "",
  });
  // The real `ls` and `jq` hold their output back until they end, so their errors come first.
  if (name === "ls" || name === "jq") return errorsAt(0);
  const errors = stderr.split(/(?<=\n)/);
  const errorOf = (arg: string) => errors.find((line) => [` ${arg}:`, `'${arg}'`].some((form) => line.includes(form)));
  if (name === "cat" && !args.some((arg) => arg.startsWith("-"))) {
    const textOf = (arg: string) => fs.readFile(fs.resolvePath(cwd, arg), encoding);
    const parts = args.map((arg) => textOf(arg).catch(() => encoded(errorOf(arg) ?? stderr)));
    return { ...result, stdout: (await Promise.all(parts)).join(""), stderr: "" };
  }
  // A file that has just been moved or removed no longer exists, but `-v` printed its name.
  const isFile = async (arg: string) => stdout.includes(`'${arg}'`) || fs.exists(fs.resolvePath(cwd, arg));
  const kindOf = async (arg: string): Promise<string> => {
    if (errorOf(arg)) return "bad ";
    return arg && (await isFile(arg)) ? "good " : "";
  };
  // The errors can be placed only if all the bad files come before the good ones, or all come after.
  const kinds = (await Promise.all((/^(cp|mv)$/.test(name) ? args.slice(0, -1) : args).map(kindOf))).join("");
  if (/^(bad )+(good )*$/.test(kinds)) return errorsAt(0);
  if (/^(good )+(bad )+$/.test(kinds))
    return errorsAt(name === "wc" ? stdout.lastIndexOf("\n", stdout.length - 2) + 1 : stdout.length);
  const refusal = `${name}: this shell cannot put these errors in order among the output. Leave out 2>&1\n`;
  return { stdout: "", stderr: stderr + refusal, exitCode: exitCode || 1 };
}

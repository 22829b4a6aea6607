/** Walks a parsed script, and makes a part of each command in it, wherever it is nested. */
import { homedir } from "node:os";
import { posix } from "node:path";
import { type AndOr, type Command, forEachChild, parse, type Redirection, type SyntaxNode, type Word } from "unbash";
import type { AssessedPart } from "../../../tools/assessment.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { Findings } from "./findings.js";
import { NotUnderstood } from "./options.js";
import { Reach } from "./reach.js";
import { examine, lineOf, spell } from "./simple-command.js";
import { type Argument, readWord } from "./words.js";

const MOST_COMMANDS = 2_000;
const MOST_DEPTH = 200;
const MOST_FOLDERS = 16;

/** Syntax that sets variables, evaluates text or repeats, so that its commands cannot be followed. */
const UNFOLLOWED = new Set(
  "For ArithmeticFor Select While Case Function Coproc TestCommand ArithmeticCommand".split(" "),
);

export async function reviewScript(source: string, workspace: Workspace): Promise<AssessedPart[]> {
  const review = new ScriptReview(workspace);
  try {
    await review.visit(parse(source), source, 0);
  } catch (error) {
    if (!(error instanceof NotUnderstood)) throw error;
    review.giveUp(source, error.message);
  }
  return [...review.commands, ...review.findings.parts.values()];
}

class ScriptReview {
  readonly commands: AssessedPart[] = [];
  readonly findings = new Findings();
  readonly #workspace: Workspace;
  /** Every folder that the next command may run in, since a `cd` can fail or be skipped. */
  #folders: readonly string[];
  /** Where the latest command has gone if it was a `cd` and succeeded. */
  #destinations: readonly string[] | undefined;
  /** Whether the shell may be in a folder that `#folders` lacks. */
  #lost = false;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
    this.#folders = [posix.resolve(workspace.root)];
  }

  async visit(node: SyntaxNode, source: string, depth: number): Promise<void> {
    if (depth > MOST_DEPTH || this.commands.length > MOST_COMMANDS) throw new NotUnderstood("is too large to check");
    if (node.type === "AndOr") return this.#visitChain(node, source, depth);
    if (node.type === "Script") source = node.source ?? source;
    const text = source.slice(node.pos, node.end);
    if (node.type === "Script" && node.errors?.length) this.giveUp(text, "could not be parsed");
    if (node.type === "Statement" && node.background) this.#add(text, { doubt: "runs in the background" });
    if (UNFOLLOWED.has(node.type)) this.#add(text, { doubt: "uses shell syntax that is not followed" });
    if (node.type === "Redirected") {
      const doubt = await this.#redirect(node.redirects);
      if (doubt) this.#add(text, { doubt });
    }

    const children: SyntaxNode[] = [];
    forEachChild(node, (child) => void children.push(child));
    for (const child of children) await this.visit(child, source, depth + 1);
    if (node.type === "Command") await this.#visitCommand(node, text, depth);
  }

  /** Adds a part that could be any command and reach any file. */
  giveUp(text: string, doubt: string): void {
    this.#add(text, { doubt, prefixes: [{ command: "" }] });
    this.findings.addUnknown("read_file");
  }

  /** After `cd a &&`, the folder is `a` for certain. */
  async #visitChain({ commands, operators }: AndOr, source: string, depth: number): Promise<void> {
    const visited = new Set(this.#folders);
    let certain = true;
    for (const [index, command] of commands.entries()) {
      await this.visit(command, source, depth + 1);
      for (const folder of this.#folders) visited.add(folder);
      certain &&= operators[index] === "&&";
      if (!certain) this.#folders = [...visited];
      else if (command.type === "Command" && this.#destinations) this.#folders = this.#destinations;
    }
  }

  async #visitCommand(node: Command, text: string, depth: number): Promise<void> {
    const words = [...(node.name ? [node.name] : []), ...node.args];
    const args = words.map((word): Argument => {
      if (word.type === "Assignment") return { kind: "dynamic", text: `${word.name}=` };
      return node.name?.text === "echo" && printsOnlyStatus(word)
        ? { kind: "literal", text: word.value }
        : this.#read(word);
    });
    let doubt = await this.#redirect(node.redirects);
    if (node.prefix.some(({ type }) => type === "Assignment")) doubt ??= "sets a variable";
    const spelling = spell(args);
    let readOnly = true;
    this.#destinations = undefined;
    if (args[0]?.text === "cd") {
      const problem = await this.#changeFolder(args);
      doubt ??= problem;
    } else if (args.length > 0) {
      for (const reach of this.#reaches()) {
        const finding = await examine(args, spelling, reach);
        readOnly &&= finding.readOnly;
        doubt ??= finding.doubt;
        if (finding.readsUnknown) this.findings.addUnknown("read_file");
      }
      if (spelling.commands.some(([name]) => name === "cd" || name === "pushd" || name === "popd")) this.#lost = true;
    }
    const isKnown = args.length > 0 && args.every(({ kind }) => kind !== "dynamic");
    this.#add(isKnown ? lineOf(args) : text, {
      readOnly,
      doubt,
      aliases: spelling.aliases,
      prefixes: spelling.prefixes,
    });
    for (const script of spelling.scripts) {
      if (script !== text) await this.visit(parse(script), script, depth + MOST_DEPTH / 10);
    }
  }

  /** Resolves with a doubt, if there is one. */
  async #changeFolder(args: readonly Argument[]): Promise<string | undefined> {
    const [name, target, extra] = args;
    if (name?.kind !== "literal" || target?.kind !== "literal" || target.text.startsWith("-") || extra) {
      this.#lost = true;
      return "goes to a folder that is not named";
    }
    const destinations = new Set<string>();
    for (const reach of this.#reaches()) {
      // Bash applies `..` to the path as written, and failing that to where its links lead.
      const written = posix.resolve(reach.cwd, target.text);
      const path = (await reach.isFolder(written)) ? written : reach.absolute(target.text);
      await reach.lists([path]);
      destinations.add(path);
      if (target.text.includes(".."))
        destinations.add(await this.#workspace.files.resolve(reach.absolute(target.text)));
    }
    this.#destinations = [...destinations];
    this.#folders = [...new Set([...this.#folders, ...destinations])];
    if (this.#folders.length > MOST_FOLDERS) throw new NotUnderstood("changes folder too often to follow");
    return undefined;
  }

  /** Judges the files of redirections. Resolves with a doubt, if there is one. */
  async #redirect(redirections: readonly Redirection[]): Promise<string | undefined> {
    let doubt: string | undefined;
    for (const redirection of redirections) {
      if (redirection.descriptor?.type === "FileDescriptorVariable") doubt ??= "sets a variable";
      if (redirection.type === "HereDoc") {
        const { delimiter, body } = redirection;
        if (!delimiter?.quoted && /[$`\\]/.test(body.text)) doubt ??= "has input that is known only when it runs";
        continue;
      }
      const { operator, target } = redirection;
      const { kind, text } = target ? this.#read(target) : { kind: "dynamic", text: "" };
      const reads = operator === "<" || operator === "<>";
      const writes = operator.includes(">");
      if (kind !== "literal") {
        doubt ??= "has a redirection that is known only when it runs";
        if (reads) this.findings.addUnknown("read_file");
        if (writes) this.findings.addUnknown("write_file");
      } else if (text !== "/dev/null" && !(operator.endsWith("&") && /^(\d|-)$/.test(text))) {
        if (writes) doubt ??= `writes to ${text}`;
        for (const reach of this.#reaches()) {
          if (reads) await reach.reads([reach.absolute(text)]);
          if (writes) await reach.writes(text);
        }
      }
    }
    return doubt;
  }

  #reaches(): Reach[] {
    if (this.#lost) this.findings.addUnknown("read_file");
    return this.#folders.map((folder) => new Reach(this.#workspace, folder, this.findings));
  }

  #read(word: Word): Argument {
    return readWord(word, this.#workspace.isolated ? undefined : homedir());
  }

  #add(
    command: string,
    {
      readOnly,
      doubt,
      ...spellings
    }: Pick<AssessedPart, "aliases" | "prefixes"> & { readOnly?: boolean; doubt?: string | undefined },
  ): void {
    if (this.#lost) doubt ??= "runs in a folder that is not named";
    const runs = this.#workspace.isolated || (readOnly && !doubt);
    const shown = command.length > 80 ? `${command.slice(0, 80)}…` : command;
    this.commands.push({
      ...spellings,
      tool: "bash",
      arguments: { command },
      decision: runs ? "allow" : "ask",
      reason: runs ? undefined : `\`${shown}\` ${doubt ?? "is not known to be read-only"}`,
      opaque: doubt !== undefined,
    });
  }
}

/** As in `echo "exit: $?"`. */
function printsOnlyStatus({ text }: Word): boolean {
  return /^("?)[\w :=.-]*\$\?[\w :=.-]*\1$/.test(text);
}

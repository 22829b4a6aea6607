/** Walks a parsed script, and assesses each command in it, however deeply nested, as one part of the call. */
import { homedir } from "node:os";
import { posix } from "node:path";
import { type AndOr, type Command, forEachChild, parse, type Redirection, type SyntaxNode, type Word } from "unbash";
import type { AssessedPart, Assessment, PermissionChecks } from "../../../tools/tool.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { Findings } from "./findings.js";
import { jobOf } from "./jobs.js";
import { NotUnderstood } from "./options.js";
import { Reach } from "./reach.js";
import { examine, lineOf, spell } from "./simple-command.js";
import { quotedHeredoc, settingsAmong, withoutHarmlessWrappers } from "./usual-forms.js";
import { type Argument, readWord } from "./words.js";

/** A command runs unasked only if each part of it is understood, only reads, and reads what `read_file` may. */
export async function assessCommand(
  command: string,
  workspace: Workspace,
  permissions: PermissionChecks,
): Promise<Assessment> {
  // Only POSIX paths are understood. On Windows, commands are still parsed so that rules apply, but every one asks.
  const canAllow = workspace.isolated || workspace.root.startsWith("/");
  const { parts: reviewed, readsOnly } = await reviewScript(command, workspace, permissions);
  const parts = canAllow ? reviewed : reviewed.map((part) => ({ ...part, decision: "ask" as const }));
  const concern = parts.find(({ decision }) => decision !== "allow");
  return { decision: concern?.decision ?? "allow", reason: concern?.reason, readsOnly: canAllow && readsOnly, parts };
}

const MOST_COMMANDS = 2_000;
const MOST_DEPTH = 200;
/** What a script inside a command, as in `sh -c`, adds to the depth. So scripts nest ten deep at most. */
const NESTED_SCRIPT_DEPTH = MOST_DEPTH / 10;
const MOST_FOLDERS = 16;
const LONGEST_SHOWN = 80;
/** An assignment in which bash expands nothing. */
const PLAIN_SETTING = /^\w+=[\w./:,-]*$/;

/** Syntax that sets variables, evaluates text or loops, so that its commands cannot be known in advance. */
const UNFOLLOWED = new Set(
  "For ArithmeticFor Select While Case Function Coproc TestCommand ArithmeticCommand".split(" "),
);

async function reviewScript(
  source: string,
  workspace: Workspace,
  permissions: PermissionChecks,
): Promise<{ parts: AssessedPart[]; readsOnly: boolean }> {
  const review = new ScriptReview(workspace, permissions);
  try {
    await review.visit(parse(source), source, 0);
  } catch (error) {
    if (!(error instanceof NotUnderstood)) throw error;
    review.giveUp(source, error.message);
  }
  return { parts: [...review.commands, ...review.findings.parts.values()], readsOnly: review.readsOnly };
}

/**
 * Collects the parts of one script. A "doubt" is the reason why a command is not fully understood, as the end of a
 * sentence that starts with the command. On the host, a command with a doubt asks.
 */
class ScriptReview {
  readonly commands: AssessedPart[] = [];
  readonly findings = new Findings();
  /** Whether every command so far is known only to read. */
  readsOnly = true;
  readonly #workspace: Workspace;
  readonly #permissions: PermissionChecks;
  /** Every folder that the next command may run in, since a `cd` can fail or be skipped. */
  #folders: readonly string[];
  /** If the latest command was a `cd`, the folders that it leads to when it succeeds. */
  #destinations: readonly string[] | undefined;
  /** Whether the shell may be in a folder that `#folders` lacks. */
  #isFolderUnknown = false;
  /** How many pipes and redirections around the current command give it input. */
  #inputsAround = 0;
  /**
   * Whether an earlier command makes a file or a folder. Wildcards are expanded before anything runs, so they would
   * miss it.
   */
  #hasMadeFiles = false;

  constructor(workspace: Workspace, permissions: PermissionChecks) {
    this.#permissions = permissions;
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
    for (const child of children) {
      const feeds =
        node.type === "Pipeline"
          ? child !== node.commands[0]
          : node.type === "Redirected" && node.redirects.some(isInput);
      if (feeds) this.#inputsAround++;
      await this.visit(child, source, depth + 1);
      if (feeds) this.#inputsAround--;
    }
    if (node.type === "Command") await this.#visitCommand(node, source, depth);
  }

  /** Adds a part that could be any command and reach any file. */
  giveUp(text: string, doubt: string): void {
    this.#add(text, { doubt, prefixes: [{ command: "" }] });
    this.findings.addUnknown("read_file");
  }

  /** Visits commands that are joined by `&&` and `||`. After `cd a &&`, the folder is certain to be `a`. */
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

  async #visitCommand(node: Command, source: string, depth: number): Promise<void> {
    const text = source.slice(node.pos, node.end);
    const written = this.#wordsOf(node, source);
    let doubt = await this.#redirect(node.redirects);
    const assignments = node.prefix.filter((each) => each.type === "Assignment");
    const settings = settingsAmong(assignments);
    // With no command after it, even a harmless assignment lasts for the rest of the script.
    if (!node.name && assignments.length > 0) doubt ??= `sets the variable ${assignments[0]?.name}`;
    if (this.#hasMadeFiles && written.some(({ kind }) => kind === "glob"))
      doubt ??= "has a wildcard that may match a file that is yet to be made";
    const args = await this.#unwrapped(written);
    const spelling = spell(args);
    // The wrapped form is an alias too, so that a rule against `timeout *` still holds.
    const aliases =
      args === written ? spelling.aliases : [...(spelling.aliases ?? []), ...(spell(written).aliases ?? [])];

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
      if (spelling.commands.some(([name]) => name === "cd" || name === "pushd" || name === "popd"))
        this.#isFolderUnknown = true;
    }

    const isKnown = args.length > 0 && args.every(({ kind }) => kind !== "dynamic");
    const line = isKnown ? lineOf(args) : text;
    const isUnderstood = isKnown && !doubt && !this.#isFolderUnknown;
    const isEdit = isUnderstood && settings.length === 0 && (await this.#makesFiles(args, line, aliases));
    const isFed = this.#inputsAround > 0 || node.redirects.some(isInput);
    const pattern = isUnderstood && !readOnly ? await this.#patternOf(args, line, settings, isFed) : undefined;
    if (settings[0]) doubt ??= `sets the variable ${/^\w*/.exec(settings[0])}`;
    this.#add(line, { readOnly: readOnly || isEdit, doubt, pattern, aliases, prefixes: spelling.prefixes });
    for (const script of spelling.scripts) {
      if (script !== text) await this.visit(parse(script), script, depth + NESTED_SCRIPT_DEPTH);
    }
  }

  /** The command's name and arguments, as far as they are known before it runs. */
  #wordsOf({ name, args }: Command, source: string): Argument[] {
    return [...(name ? [name] : []), ...args].map((word): Argument => {
      if (word.type === "Assignment") return { kind: "dynamic", text: `${word.name}=` };
      const quoted = quotedHeredoc(word, source);
      if (quoted !== undefined) return { kind: "literal", text: quoted };
      return name?.text === "echo" && printsOnlyStatus(word) ? { kind: "literal", text: word.value } : this.#read(word);
    });
  }

  /** The command inside `timeout` or `env`, if those are the system's own programs and change nothing that matters. */
  async #unwrapped(args: readonly Argument[]): Promise<readonly Argument[]> {
    const inner = withoutHarmlessWrappers(args);
    if (inner.length === args.length || inner[0]?.text === "cd") return args;
    for (const reach of this.#reaches()) {
      if ((await reach.holdsProgram("timeout")) || (await reach.holdsProgram("env"))) return args;
    }
    return inner;
  }

  /**
   * Resolves with whether this is a plain `mkdir` or `touch` in the workspace. If so, it adds the paths as edits, which
   * the rules for `write_file` judge.
   */
  async #makesFiles(args: readonly Argument[], command: string, aliases: AssessedPart["aliases"]): Promise<boolean> {
    const [name, ...words] = args.map(({ text }) => text);
    const paths = words.filter((word) => !/^(?:-[pv]+|--parents)$/.test(word));
    // `mkdir -p` also makes the folders that a path passes through before a `..`. A name that starts with a dash could
    // be taken for an option.
    const isPlain =
      args.every(({ kind }) => kind === "literal") && !paths.some((path) => /(?:^|\/)(?:-|\.\.(?:\/|$))/.test(path));
    if ((name !== "mkdir" && name !== "touch") || !isPlain) return false;
    const edits: AssessedPart[] = [];
    for (const reach of this.#reaches()) {
      if (await reach.holdsProgram(name)) return false;
      for (const path of paths) edits.push(...(await reach.edits(path)));
    }
    if (edits.some(({ opaque }) => opaque)) return false;
    this.readsOnly = false;
    this.#hasMadeFiles = true;
    for (const edit of edits)
      this.commands.push({ ...edit, tool: "write_file", arguments: { ...edit.arguments, command }, aliases });
    return true;
  }

  /**
   * The name under which an approver can allow such commands from now on. It is the command's job if it has one, and
   * otherwise the command itself, provided that its words alone say what it does. `settings` such as `PYTHONPATH=.` are
   * part of the name, so that each value needs its own approval.
   */
  async #patternOf(
    args: readonly Argument[],
    line: string,
    settings: readonly string[],
    isFed: boolean,
  ): Promise<string | undefined> {
    const words = args.map(({ text }) => text);
    const job = await jobOf({ line, words, reaches: this.#reaches(), isFed }, this.#permissions);
    if (settings.length > 0) {
      const arePlain = settings.every((each) => PLAIN_SETTING.test(each));
      return job && arePlain ? `${settings.join(" ")} with ${job}` : undefined;
    }
    if (job) return job;
    const isAtRoot = this.#folders.every((folder) => folder === posix.resolve(this.#workspace.root));
    const isSelfContained = isAtRoot && !isFed && args.every(({ kind }) => kind === "literal");
    // The backticks keep a command from taking the name of another grant.
    return isSelfContained && line.length <= LONGEST_SHOWN && !line.includes("\n") ? `\`${line}\`` : undefined;
  }

  /** Follows a `cd`. Resolves with a doubt, if there is one. */
  async #changeFolder(args: readonly Argument[]): Promise<string | undefined> {
    const [name, target, extra] = args;
    if (name?.kind !== "literal" || target?.kind !== "literal" || target.text.startsWith("-") || extra) {
      this.#isFolderUnknown = true;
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

  /** A `Reach` for each folder that the current command may run in. */
  #reaches(): Reach[] {
    if (this.#isFolderUnknown) this.findings.addUnknown("read_file");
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
    }: Pick<AssessedPart, "aliases" | "prefixes" | "pattern"> & { readOnly?: boolean; doubt?: string | undefined },
  ): void {
    if (this.#isFolderUnknown) doubt ??= "runs in a folder that is not named";
    this.readsOnly &&= readOnly === true && !doubt;
    const runs = this.#workspace.isolated || (readOnly && !doubt);
    const shown = command.length > LONGEST_SHOWN ? `${command.slice(0, LONGEST_SHOWN)}…` : command;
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

function isInput({ operator }: Redirection): boolean {
  return operator.startsWith("<");
}

/** Whether a word's only expansion is `$?`, as in `echo "exit: $?"`. */
function printsOnlyStatus({ text }: Word): boolean {
  return /^("?)[\w :=.-]*\$\?[\w :=.-]*\1$/.test(text);
}

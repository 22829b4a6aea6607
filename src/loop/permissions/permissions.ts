import type { MaybePromise } from "../../support/async.js";
import { isObject, type JsonObject } from "../../support/json.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../../support/options.js";
import type {
  AssessedPart,
  Assessment,
  Decision,
  PermissionChecks,
  PermissionRequest,
  SessionContext,
  Verdict,
} from "../../tools/tool.js";
import { checkRules, coversTool, DECISIONS, isBlanket, matchPart, type PermissionRule } from "./rules.js";

/**
 * Decides in code whether a call may run. Returning `undefined` leaves it to what follows, and in the end to the tool's
 * own default.
 *
 * A function is also consulted as `read_file` or `write_file` for each file that a command reaches, and as `bash` for
 * each command of `process_start`. There it can only ask or deny. For each file in which `grep` finds a match, it is
 * consulted as `grep` and as `read_file`.
 */
export type PermissionFunction = (
  request: PermissionRequest,
  context: SessionContext,
) => MaybePromise<Decision | Verdict | undefined>;

/**
 * Decides which tool calls run, ask first or are refused. In a list, the first rule or function that gives a
 * verdict decides.
 *
 * These shell commands run unasked, with their common options, if they reach only what `read_file` may:
 *
 * - Reading: `cat head tail wc nl tac rev cut sort uniq comm paste column cmp diff od file tr`, and checksums
 * - Listing and searching: `ls tree find stat du df realpath readlink test grep rg`
 * - Simple scripts: `sed` that prints or substitutes, `awk` that prints fields, `jq`
 * - Git: `status diff log show blame grep ls-files ls-tree rev-parse rev-list merge-base check-ignore describe
 *   shortlog`, and listings of branches, tags, remotes and stashes
 * - Others: `cd pwd echo printf date which type whoami id uname nproc basename dirname seq sleep`, `node --version` and
 *   the like
 *
 * They can be joined by `|`, `&&`, `||`, `;`, subshells and `if`, with `2>&1`,
 * `>/dev/null` and `<`. The check follows `cd`, `~`, globs and links. `grep -r` asks if the tree holds a secret file,
 * and `git diff`, `show` and `log -p` ask if the patch would show one. To find that out, the check lists files with
 * `git` and ripgrep before the decision is made.
 *
 * Git (2.31 or later) asks if the repository, a file that it includes or a submodule sets a program that reading could
 * start, such as `core.fsmonitor`, a diff driver, a filter other than Git LFS, `gpg.program` or a `post-index-change`
 * hook. So does a reader that the `PATH` finds in the workspace.
 *
 * A command that a rule or a pattern allows stays allowed after `cd`, piped to a reader, under `timeout`, with a
 * harmless variable such as `CI=1` or `NO_COLOR=1`, and with `"$(cat <<'EOF' … EOF)"` as an argument. `mkdir` and
 * `touch` in the workspace are judged as `write_file` too. On a denial, the model is told which part it was
 * for.
 *
 * No rule on arguments allows a command that has one of these, and nor does a pattern that does not name it. Only an
 * approval does, or a rule without `arguments`:
 *
 * - a variable, a substitution, a brace expansion or an assignment such as `PATH=. ls`
 * - a redirection that writes a file
 * - a wrapper such as `env -i`, `sudo`, `xargs`, `eval` or `bash -c`
 * - a loop, a function, `[[ ]]`, `&` or a syntax error
 * - for a read-only program, an option not known to be read-only, such as `sort -o`, `sed -i` or `git -c`
 *
 * @example
 * ```ts
 * import type { Permissions } from "vibe-sdk";
 *
 * const permissions: Permissions = [
 *   { tool: "bash", arguments: { command: "git push *" }, decision: "deny", reason: "Leave pushing to the user." },
 *   { tool: "write_file", arguments: { path: "docs/**" }, decision: "allow" },
 * ];
 * ```
 */
export type Permissions = PermissionFunction | readonly Entry[];
type Entry = PermissionRule | PermissionFunction;
/** The policies of each agent, from the root down to the one that makes the call. */
type Lineage = readonly (readonly Permissions[])[];

interface Ruling extends Verdict {
  /** The parts of the call that need approval, each with the pattern of a grant that would cover it. */
  questions: Pick<AssessedPart, "reason" | "pattern">[];
  /** The approvers that the tool and the policies name. */
  roles?: string[] | undefined;
}

const QUOTED_CHARS = 80;
const UNCERTAIN = "Part of this is known only when it runs, and a permission rule might cover it.";

export function checkPermissions(permissions: Permissions | undefined): void {
  if (permissions === undefined || typeof permissions === "function") return;
  if (!Array.isArray(permissions)) {
    throw invalidConfig(
      'The option "permissions" must be a function, or a list of rules such as [{ tool: "bash", decision: "ask" }].',
    );
  }
  checkRules(permissions);
}

/** The strictest verdict of any policy wins. Only the root agent's policies can loosen the tool's own default. */
export async function decide(lineage: Lineage, request: PermissionRequest, context: SessionContext): Promise<Ruling> {
  const { assessment } = request;
  const levels = lineage.map((policies) => policies.map((policy) => new Judge([policy].flat(), request, context)));
  if (levels.every((judges) => judges.every(({ entries }) => entries.length === 0))) {
    const questions = assessment.parts?.filter(({ decision }) => decision === "ask") ?? [];
    return { ...assessment, questions, roles: assessment.approver ? [assessment.approver] : undefined };
  }
  const whole = isObject(request.arguments) ? (request.arguments as JsonObject) : {};
  const parts: readonly AssessedPart[] = assessment.parts?.length
    ? assessment.parts
    : [{ ...assessment, arguments: {} }];
  const questions: Ruling["questions"] = [];
  const roles = new Set(assessment.approver ? [assessment.approver] : []);
  for (const given of parts) {
    const part = given.incidental ? given : { ...given, arguments: { ...whole, ...given.arguments } };
    let verdict: Verdict | undefined;
    let { pattern } = part;
    for (const judges of levels) {
      for (const judge of judges) {
        const said = await judge.verdictOn(part);
        if (said) verdict = stricter(verdict ?? said, said);
        if (said?.approver) roles.add(said.approver);
        // If a rule singles out this call, a grant for calls of its kind must not answer the question.
        if (said?.decision === "ask" && !judge.isGeneral(said)) pattern = undefined;
      }
      // If the root agent's policies say nothing, the tool's default applies, which a subagent can only make stricter.
      verdict ??= part;
    }
    // No rule can allow a call whose tool asks for an approver, since the rule may have been meant for other tools.
    if (assessment.approver && assessment.decision === "ask" && verdict?.decision === "allow") verdict = assessment;
    const { decision, reason } = verdict ?? part;
    if (decision === "deny") return { decision, reason: withDeniedPart(reason, given, whole), questions: [] };
    if (decision === "ask") questions.push({ reason: reason ?? part.reason, pattern });
  }
  const decision = questions.length > 0 ? "ask" : "allow";
  return { decision, reason: questions[0]?.reason, questions, ...(roles.size > 0 && { roles: [...roles] }) };
}

/** Tells the model which part of a command was denied, since the rest of it may well be allowed. */
function withDeniedPart(reason: string | undefined, part: AssessedPart, whole: JsonObject): string | undefined {
  const subject = part.arguments.command ?? part.arguments.path;
  const isWhole = subject === whole.command && !part.opaque;
  if (typeof whole.command !== "string" || typeof subject !== "string" || isWhole) return reason;
  const culprit = (part.opaque && part.reason) || `\`${subject.slice(0, QUOTED_CHARS)}\``;
  return `${reason ?? ""} The part that was denied: ${culprit}.`.trimStart();
}

/** `context.permissions`. */
export function permissionChecks(lineage: Lineage, context: SessionContext): PermissionChecks {
  return {
    hasRules: lineage.some((policies) => policies.flat().length > 0),
    judge: (request) => decide(lineage, request, context),
    async within(broad) {
      const asks = async (some: Lineage): Promise<boolean> => (await decide(some, broad, context)).decision === "ask";
      const settle = async (entry: Entry): Promise<Entry> => ((await asks([[[entry]]])) ? answered(entry) : entry);
      const settleAll = (policy: Permissions): Promise<Permissions> => Promise.all([policy].flat().map(settle));
      const settled = (await asks(lineage))
        ? await Promise.all(lineage.map((policies) => Promise.all(policies.map(settleAll))))
        : lineage;
      return async (narrower) => (await decide(settled, narrower, context)).decision === "allow";
    },
  };
}

/** The same rule or function, but with "allow" in place of "ask": its question has been answered. */
function answered(entry: Entry): Entry {
  if (typeof entry !== "function") return { ...entry, decision: "allow", approver: undefined };
  return async (request, context) => {
    const verdict = verdictOf(await entry(request, context));
    return verdict?.decision === "ask" ? "allow" : verdict;
  };
}

function stricter(first: Verdict, second: Verdict): Verdict {
  const rank = ({ decision, approver }: Verdict): number => 2 * DECISIONS.indexOf(decision) + (approver ? 1 : 0);
  return rank(second) > rank(first) ? second : first;
}

/** Finds what one policy says about the parts of one call. */
class Judge {
  readonly entries: readonly Entry[];
  readonly #request: PermissionRequest;
  readonly #context: SessionContext;
  readonly #answers = new Map<PermissionFunction, Verdict | undefined>();

  constructor(entries: readonly Entry[], request: PermissionRequest, context: SessionContext) {
    this.entries = entries;
    this.#request = request;
    this.#context = context;
  }

  /** Whether a verdict comes from a rule on a whole tool that gives no reason, and not from a function. */
  isGeneral(verdict: Verdict): boolean {
    return (
      this.entries.some((entry) => entry === verdict && isBlanket(entry as PermissionRule)) &&
      verdict.reason === undefined
    );
  }

  /** What this policy says about `part`, if anything. */
  async verdictOn(part: AssessedPart): Promise<Verdict | undefined> {
    const { tool } = this.#request;
    if (part.tool === undefined || part.tool === tool) return this.#firstMatch(tool, part);
    // The part also counts as a call of another tool, as a file that `cat` reads counts as a call of `read_file`.
    const otherRule = await this.#firstMatch(part.tool, part);
    const isHarmlessSideEffect = part.incidental && (otherRule ?? part).decision === "allow";
    if (isHarmlessSideEffect) return otherRule;
    const ownRule = await this.#firstMatch(tool, part);
    // If the calling tool's rule asks or denies, it has already done so for the part that causes this side effect.
    if (!ownRule || (part.incidental && ownRule.decision !== "allow")) return otherRule;
    // A rule such as `{ tool: "*" }` says nothing of the other tool in particular.
    const isCatchAll = otherRule && isBlanket(otherRule) && coversTool(otherRule, tool);
    return otherRule && !isCatchAll ? stricter(ownRule, otherRule) : ownRule;
  }

  async #firstMatch(tool: string, part: AssessedPart): Promise<PermissionRule | undefined> {
    let mayApply: PermissionRule | undefined;
    for (const entry of this.entries) {
      const rule = typeof entry === "function" ? await this.#consult(entry, tool, part) : entry;
      if (!rule || !coversTool(rule, tool)) continue;
      const match = matchPart(rule, part, this.#context.workspace?.root);
      if (match === "yes") return mayApply && stricter(mayApply, rule) === mayApply ? mayApply : rule;
      if (match === "maybe") mayApply ??= { ...rule, decision: "ask", reason: UNCERTAIN };
    }
    return mayApply;
  }

  /**
   * Turns a permission function's answer into a rule. The function is asked once about the whole call. It is also asked
   * about each part that stands for another tool's call, where it can only ask or deny.
   */
  async #consult(policy: PermissionFunction, tool: string, part: AssessedPart): Promise<PermissionRule | undefined> {
    if (tool !== this.#request.tool) {
      const assessment = { decision: part.decision, reason: part.reason, parts: [part] };
      const verdict = verdictOf(await policy({ tool, arguments: part.arguments, assessment }, this.#context));
      return verdict && verdict.decision !== "allow" ? { ...verdict, tool } : undefined;
    }
    if (!this.#answers.has(policy)) this.#answers.set(policy, verdictOf(await policy(this.#request, this.#context)));
    const verdict = this.#answers.get(policy);
    return verdict && { ...verdict, tool };
  }
}

const ASSESSMENT_RULES: Rules<Assessment> = {
  decision: is.oneOf(...DECISIONS),
  reason: is.ANYTHING,
  approver: is.ANYTHING,
  preview: is.ANYTHING,
  revision: is.ANYTHING,
  readsOnly: is.ANYTHING,
  parts: is.ANYTHING,
};

/**
 * Checks what a tool's `permission` or a permission function has returned. An unknown field is refused, since it may
 * be a misspelt `approver`, or `arguments` that were meant to replace the call's.
 */
export function readAssessment(owner: string, answer: Decision | Assessment): Assessment {
  const assessment = isObject(answer) ? answer : { decision: answer };
  const elsewhere = { arguments: "a beforeTool hook to change arguments" };
  checkOptions(`The verdict of ${owner}`, assessment, ASSESSMENT_RULES, { required: ["decision"], elsewhere });
  return assessment as Assessment;
}

function verdictOf(answer: Decision | Verdict | undefined): Verdict | undefined {
  if (answer === undefined) return undefined;
  const { decision, reason, approver } = readAssessment("a permission function", answer);
  return { decision, reason, ...(decision === "ask" && approver && { approver }) };
}

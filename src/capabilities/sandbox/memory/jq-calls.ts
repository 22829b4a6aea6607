/** Rewrites the calls and operators in a jq program that just-bash would get wrong, so that each is right or fails. */

const IS_CONTAINER = '(type == "array" or type == "object")';
const IS_ARRAY = 'type == "array"';
const COMPARABLE = '($__l | type) == ($__r | type) and ($__l | type == "number" or type == "string")';

/**
 * The functions that would give `null` or `false` for input that they cannot take. Each row has their names, a test of
 * the input, and the code that gives the right result. In that code, `NAME` is the function and `ARGS` its arguments. A
 * name that ends in `(` takes arguments.
 */
const CORRECTIONS: [calls: string, accepts: string, result: string][] = [
  ["keys keys_unsorted to_entries", IS_CONTAINER, "NAME"],
  ["map_values( with_entries(", IS_CONTAINER, "NAME(ARGS)"],
  ["map(", IS_CONTAINER, "[.[]] | map(ARGS)"],
  ["add", `${IS_CONTAINER} and ([.[] | values | type] | unique | length < 2)`, "[.[]] | add"],
  ["sort min max", IS_ARRAY, "NAME"],
  ["unique", IS_ARRAY, "unique | sort"],
  // Of several keys, only the first would count.
  ["sort_by( min_by( max_by(", IS_ARRAY, "NAME([ARGS])"],
  ["group_by( unique_by(", IS_ARRAY, "sort_by([ARGS]) | NAME([ARGS])"],
  ["ascii_downcase ascii_upcase explode fromjson", 'type == "string"', "NAME"],
  ["test( split( splits( startswith( endswith( sub( gsub( match( capture( scan(", 'type == "string"', "NAME(ARGS)"],
  ["flatten from_entries any all", IS_CONTAINER, "[.[]] | NAME"],
  ["join(", IS_CONTAINER, "[.[]] | NAME(ARGS)"],
  ["@csv @tsv", IS_ARRAY, "NAME"],
  ["floor ceil round sqrt fabs", 'type == "number"', "NAME"],
  ["contains(", "type == ([ARGS][0] | type)", "NAME(ARGS)"],
];

const PLAIN_STRING = String.raw`"(?:\\.|[^"\\])*"`;
const INTERPOLATION = String.raw`\\\((?:${PLAIN_STRING}|[^"()]|\((?:${PLAIN_STRING}|[^"()])*\))*\)`;
/** Splits a path into its parent, and its last index if that is in brackets. */
const LAST_STEP = new RegExp(String.raw`^(.*?[^.])(?:\.\w+|\.${PLAIN_STRING}|\.?\[((?:${PLAIN_STRING}|[^"[\]])*)\])$`);
const KEYWORD = String.raw`(?:if|then|elif|else|end|and|or|as|try|catch|reduce|foreach)\b`;
/** Strings, comments, fields, variables, keys and definitions are whole tokens, so that none is taken for a call. */
const TOKEN = new RegExp(
  String.raw`(?:@\w+\s*)?"(?:${INTERPOLATION}|\\.|[^"\\])*"|#.*|${KEYWORD}|\d+[eE][-+]\d+|(?:[.$@]|def\s+)?\w+(?:\(|\s*:)?|//=?|[-+*/%|<>!=]=|[^]`,
  "g",
);
/**
 * With these tokens, part of a program may be a path. just-bash follows a path only in its usual form, so it is not
 * rewritten.
 */
const TAKES_PATH = /^(([-+*/%|]|\/\/)?=|(del|path|paths|pick)\()$/;
const ASSIGNMENT = /^([-+*/%|]|\/\/)?=$/;
/** Stands in for a program with a path that just-bash would skip, or take for the whole input. */
const PATH_REFUSAL =
  'error("this shell can assign only to a path such as .a[0].b or .a[].b, and delete only one such as .a[0].b. ' +
  'Use map(select(…)), map(if … end), map(del(.b)) or del(.a) | del(.b)")';
/** The operators that are checked, from those that bind most loosely. */
const OPERATORS = [ASSIGNMENT, /^[<>]=?$/, /^[-+]$/, /^[*/%]$/];
/** The other operators, and the keywords between which an expression stands. */
const BOUNDARY = /^(if|then|elif|else|end|and|or|[|,;]|\/\/|.*[=:])$/s;

/** Part of the text between two brackets: `t` is a term, `o` an operator, `b` a boundary, and `?` anything else. */
type Piece = { kind: "t" | "o" | "b" | " " | "?"; text: string };

export function withCorrectedCalls(program: string): string {
  const tokens = withBoundValues(program).match(TOKEN) ?? [];
  const hasPaths = tokens.some((token) => TAKES_PATH.test(token));
  /** Each bracket that is still open, with what came before it. */
  const open: { token: string; before: Piece[] }[] = [];
  let pieces: Piece[] = [];
  const add = (kind: Piece["kind"], text: string): void => {
    // A space between an operator and its operand is kept with the operator.
    const last = pieces.at(-1);
    if (last && kind === " " && last.kind !== "t") last.text += text;
    else if (last?.kind === " " && kind !== "t") pieces.splice(-1, 1, { kind, text: last.text + text });
    else if (last?.kind === "t" && kind === "t") last.text += text;
    else pieces.push({ kind, text });
  };
  for (const [at, token] of tokens.entries()) {
    const closed = /^[)\]}]$/.test(token) ? open.pop() : undefined;
    const isShorthandKey = open.at(-1)?.token === "{" && /(^|,)\s*$/.test(pieces.at(-1)?.text ?? "");
    if ((ASSIGNMENT.test(token) && !canAssign(pieces)) || (closed?.token === "del(" && !canDelete(pieces)))
      return PATH_REFUSAL;
    if (closed) {
      const inside = withCheckedOperators(pieces);
      pieces = closed.before;
      const indexed = closed.token === "[" && !hasPaths && tokens[at + 1] !== "?" ? pieces.at(-1) : undefined;
      const accepts = inside === "" ? IS_CONTAINER : /^-?\d+$/.test(inside) && `${IS_ARRAY} or . == null`;
      if (indexed?.kind === "t" && accepts && !/.\.$/.test(indexed.text))
        indexed.text = `(${indexed.text} | ${checked(`[${inside}]`, accepts, ".")})`;
      add("t", corrected(closed.token, inside) ?? closed.token + inside + token);
    } else if (/^[^#]*[([{]$/.test(token)) {
      open.push({ token, before: pieces });
      pieces = [];
    } else if (token === "-" && /^\d/.test(tokens[at + 1] ?? "") && pieces.at(-1)?.kind === "o") add("t", token);
    else add(kindOf(token), (!isShorthandKey && corrected(token, "")) || token);
  }
  // A syntax error is for jq to report.
  return open.length === 0 ? withCheckedOperators(pieces) : program;
}

/** Whether the last term is a path of only fields, single indexes and `[]`. */
function canAssign(pieces: Piece[]): boolean {
  const path = pieces.findLast(({ kind }) => kind !== " ")?.text ?? "";
  // Strings and rewritten arithmetic may hold any character.
  const bare = path.replace(new RegExp(PLAIN_STRING, "g"), "s").replace(/\[\(.*?\)\]/g, "[0]");
  return /^\.(?!\.)([\w.]|\[([^[\]:,]|\[[^[\]]*\])*\])*$/.test(bare);
}

function canDelete(pieces: Piece[]): boolean {
  const [path, ...more] = pieces.filter(({ kind }) => kind !== " ");
  return more.length === 0 && canAssign(pieces) && !path?.text.includes("[]");
}

function kindOf(token: string): Piece["kind"] {
  if (/^[\s#]/.test(token)) return " ";
  if (OPERATORS.some((operator) => operator.test(token))) return "o";
  // In a slice, such as `[.a.b + 1:]`, a term ends in the same token as the colon.
  if (BOUNDARY.test(token)) return /^[.$]\w/.test(token) ? "?" : "b";
  return new RegExp(`^(${KEYWORD}|def\\s)`).test(token) ? "?" : "t";
}

/**
 * Makes arithmetic fail on the wrong types, where just-bash would give `null`, and corrects comparisons and assignments.
 * Only plain terms between boundaries are rewritten.
 */
function withCheckedOperators(pieces: Piece[]): string {
  const texts = pieces.map(({ text }) => text);
  const shape = pieces.map(({ kind }) => kind).join("");
  for (const { 0: run, index } of [...shape.matchAll(/(?<=^ ?|b)t(ot)+(?= ?$|b)/g)].reverse()) {
    const parts = texts.slice(index, index + run.length);
    // These boundaries bind more tightly than `+=`, so its right side goes on past them.
    const isCutShort =
      ASSIGNMENT.test(operatorOf(parts[1])) && /^(and|or|[=!]=)$/.test(operatorOf(texts[index + run.length]));
    if (!isCutShort) texts.splice(index, run.length, checkedOperation(parts));
  }
  return texts.join("");
}

function operatorOf(text = ""): string {
  return text.replace(/#.*|\s/g, "");
}

/** `parts` are terms with an operator between each two. */
function checkedOperation(parts: string[]): string {
  if (parts.length === 1) return parts[0] as string;
  const operators = parts.map((part, at) => (at % 2 ? operatorOf(part) : ""));
  const loosest = OPERATORS.find((level) => operators.some((each) => level.test(each)));
  const at = operators.findLastIndex((each) => loosest?.test(each));
  const operator = operators[at] as string;
  const [left, right] = [parts.slice(0, at), parts.slice(at + 1)].map(checkedOperation);
  const onBoth = (code: string): string => `((${right}) as $__r | (${left}) as $__l | ${code})`;
  if (/^[<>]/.test(operator)) {
    // just-bash compares only two numbers or two strings, but its `sort` orders values of any type.
    const lower = operator.startsWith("<") ? "$__l" : "$__r";
    const inOrder = `if $__l == $__r then ${operator.endsWith("=")} else ([$__l, $__r] | sort | .[0]) == ${lower} end`;
    return onBoth(`if ${COMPARABLE} then $__l ${operator} $__r else ${inOrder} end`);
  }
  if (ASSIGNMENT.test(operator)) return checkedAssignment(left as string, operator, right as string);
  const refusal = `error("${operator} cannot take " + ($__l | type) + " and " + ($__r | type))`;
  const otherwise =
    operator === "+" ? `if $__l == null then $__r elif $__r == null then $__l else ${refusal} end` : refusal;
  return onBoth(`($__l ${operator} $__r) // (${otherwise})`);
}

function checkedAssignment(path: string, operator: string, value: string): string {
  const target = makingParents(path) + path;
  if (operator === "|=") return `(${target} |= ${value})`;
  const sign = operator.slice(0, -1);
  const update = sign === "" ? "$__by" : sign === "//" ? "(. // $__by)" : checkedOperation([".", sign, "$__by"]);
  return `((${value}) as $__by | ${target} |= ${update})`;
}

/** The start of a pipe that makes the missing objects and arrays above `path`, where just-bash would assign nothing. */
function makingParents(path: string): string {
  const [, parent, index] = LAST_STEP.exec(path) ?? [];
  if (!parent || index === "") return parent ? makingParents(parent) : "";
  const empty = index ? `if (${index}) | type == "number" then [] else {} end` : "{}";
  return `${makingParents(parent)}(${empty}) as $__new | (${parent} |= (. // $__new)) | `;
}

/** Rewrites `def f($x): …` to bind `$x` itself, since just-bash would leave it null. */
function withBoundValues(program: string): string {
  return program.replace(/\b(def\s+\w+)\s*\((\s*\$[^)]*)\)\s*:/g, (_, start: string, parameters: string) => {
    const names = parameters.match(/\w+/g) ?? [];
    return `${start}(__${names.join("; __")}): ${names.map((name) => `__${name} as $${name} | `).join("")}`;
  });
}

function corrected(call: string, args: string): string | undefined {
  const [, accepts, result] = CORRECTIONS.find(([calls]) => calls.split(" ").includes(call)) ?? [];
  const name = call.replace("(", "");
  return result && checked(name, `${accepts}`, result.replace("NAME", name)).replaceAll("ARGS", () => args);
}

function checked(name: string, accepts: string, result: string): string {
  return `(if ${accepts} then ${result} else error("${name} cannot take this " + type + ": " + (tojson | .[:60])) end)`;
}

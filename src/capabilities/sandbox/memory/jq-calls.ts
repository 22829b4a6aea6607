/** Rewrites the calls and operators in a jq program that just-bash would get wrong, so that each is right or fails. */

const IS_CONTAINER = '(type == "array" or type == "object")';
const IS_ARRAY = 'type == "array"';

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
/** What binds more loosely than arithmetic. */
const BOUNDARY = /^(if|then|elif|else|end|and|or|[|,;<>]|\/\/|.*[=:])$/s;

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
    if (closed) {
      const inside = withCheckedArithmetic(pieces);
      pieces = closed.before;
      const indexed = closed.token === "[" && !hasPaths && tokens[at + 1] !== "?" ? pieces.at(-1) : undefined;
      const accepts = inside === "" ? IS_CONTAINER : /^-?\d+$/.test(inside) && `${IS_ARRAY} or . == null`;
      if (indexed?.kind === "t" && accepts && !/.\.$/.test(indexed.text))
        indexed.text = `(${indexed.text} | ${checked(`[${inside}]`, accepts, ".")})`;
      add("t", corrected(closed.token, inside) ?? closed.token + inside + token);
    } else if (/^[^#]*[([{]$/.test(token)) {
      open.push({ token, before: pieces });
      pieces = [];
    } else add(kindOf(token), (!isShorthandKey && corrected(token, "")) || token);
  }
  // A syntax error is for jq to report.
  return open.length === 0 ? withCheckedArithmetic(pieces) : program;
}

function kindOf(token: string): Piece["kind"] {
  if (/^[\s#]/.test(token)) return " ";
  if (/^[-+*/%]$/.test(token)) return "o";
  // In a slice, such as `[.a.b + 1:]`, a term ends in the same token as the colon.
  if (BOUNDARY.test(token)) return /^[.$]\w/.test(token) ? "?" : "b";
  return new RegExp(`^(${KEYWORD}|def\\s)`).test(token) ? "?" : "t";
}

/**
 * Makes arithmetic fail on the wrong types, where just-bash would give `null`. Only plain terms between boundaries are
 * rewritten.
 */
function withCheckedArithmetic(pieces: Piece[]): string {
  const texts = pieces.map(({ text }) => text);
  const shape = pieces.map(({ kind }) => kind).join("");
  for (const { 0: run, index } of [...shape.matchAll(/(?<=^ ?|b)t(ot)+(?= ?$|b)/g)].reverse())
    texts.splice(index, run.length, checkedOperation(texts.slice(index, index + run.length)));
  return texts.join("");
}

/** `parts` are terms with an operator between each two. */
function checkedOperation(parts: string[]): string {
  if (parts.length === 1) return parts[0] as string;
  const operators = parts.map((part, at) => (at % 2 ? part.replace(/#.*|\s/g, "") : ""));
  const sum = operators.findLastIndex((operator) => operator === "+" || operator === "-");
  const at = sum < 0 ? parts.length - 2 : sum;
  const [left, right] = [parts.slice(0, at), parts.slice(at + 1)].map(checkedOperation);
  const refusal = `error("${operators[at]} cannot take " + ($__l | type) + " and " + ($__r | type))`;
  const otherwise = `if [$__l, "${operators[at]}", $__r] == [null, "+", null] then null else ${refusal} end`;
  return `((${right}) as $__r | (${left}) as $__l | ($__l ${operators[at]} $__r) // (${otherwise}))`;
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

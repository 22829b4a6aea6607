/** Rewrites the calls in a jq program that just-bash would get wrong, so that each is right or fails. */

const IS_CONTAINER = '(type == "array" or type == "object")';
const IS_ARRAY = 'type == "array"';

/**
 * Functions that would give `null` or `false` for input that they cannot take, the test of that input, and what gives
 * the right result. In that, `NAME` is the function and `ARGS` its arguments. A `(` marks those that have any.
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
  ["ascii_downcase ascii_upcase", 'type == "string"', "NAME"],
  ["test( split( startswith( endswith(", 'type == "string"', "NAME(ARGS)"],
];

const PLAIN_STRING = String.raw`"(?:\\.|[^"\\])*"`;
const INTERPOLATION = String.raw`\\\((?:${PLAIN_STRING}|[^"()]|\((?:${PLAIN_STRING}|[^"()])*\))*\)`;
/** Strings, comments, fields, variables, keys and definitions are whole tokens, so that none is taken for a call. */
const TOKEN = new RegExp(String.raw`"(?:${INTERPOLATION}|\\.|[^"\\])*"|#.*|(?:[.$@]|def\s+)?\w+(?:\(|\s*:)?|[^]`, "g");

export function withCorrectedCalls(program: string): string {
  /** Each bracket that is still open, with the text that came before it. */
  const open: { token: string; before: string }[] = [];
  let text = "";
  for (const token of withBoundValues(program).match(TOKEN) ?? []) {
    const closed = /^[)\]}]$/.test(token) ? open.pop() : undefined;
    const isShorthandKey = open.at(-1)?.token === "{" && /(^|,)\s*$/.test(text);
    if (closed) text = closed.before + (corrected(closed.token, text) ?? closed.token + text + token);
    else if (/^[^#]*[([{]$/.test(token)) {
      open.push({ token, before: text });
      text = "";
    } else text += (!isShorthandKey && corrected(token, "")) || token;
  }
  // A syntax error is for jq to report.
  return open.length === 0 ? text : program;
}

/** In `def f($x): …`, `$x` would be null. */
function withBoundValues(program: string): string {
  return program.replace(/\b(def\s+\w+)\s*\((\s*\$[^)]*)\)\s*:/g, (_, start: string, parameters: string) => {
    const names = parameters.match(/\w+/g) ?? [];
    return `${start}(__${names.join("; __")}): ${names.map((name) => `__${name} as $${name} | `).join("")}`;
  });
}

function corrected(call: string, args: string): string | undefined {
  const [, accepts, result] = CORRECTIONS.find(([calls]) => calls.split(" ").includes(call)) ?? [];
  const name = call.replace("(", "");
  const refusal = `error("${name} cannot take this " + type + ": " + (tojson | .[:60]))`;
  return (
    result && `(if ${accepts} then ${result.replace("NAME", name).replaceAll("ARGS", () => args)} else ${refusal} end)`
  );
}

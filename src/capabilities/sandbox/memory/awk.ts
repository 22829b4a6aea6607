import type { ExecResult, ResolvedCommandContext } from "just-bash";
import { failed, operandsAt, original } from "./program.js";

const AWK_STRING = /"(?:\\.|[^"\\])*"/g;
/**
 * Matches the start of a `printf` or `sprintf` call. It also matches strings, patterns and comments, so that they are
 * skipped.
 */
const AWK_FORMAT = new RegExp(
  String.raw`${AWK_STRING.source}|(?<=(?:^|[~(,!&|;}\n])\s*)/(?:\\.|[^/\\])*/|#.*|\b(s?printf)\b\s*(\(?)\s*`,
  "g",
);
/** An awk function that converts `x` to the type that the format `f` expects of its argument number `n`. */
const AWK_ARGUMENT = `function __argument(f, n, x, parts) { gsub(/%%/, "", f); while (sub(/%[-+ #0-9.]*[*]/, "%d%", f)) {}
  split(f, parts, "%"); f = parts[n + 1]; return f ~ /^[^a-zA-Z]*l*[di]/ ? int(x + 0) : f ~ /^[^a-zA-Z]*l*[eEfgGxXo]/ ? x + 0 : x }`;
/** Matches what separates or ends arguments. It also matches strings, patterns and `||`, so that they are skipped. */
const AWK_TOKEN = new RegExp(
  String.raw`${AWK_STRING.source}|(?<=[~(,]\s*)/(?:\\.|[^/\\])*/|\|\||,\s*|[()[\];}\n#>|]|$`,
  "g",
);

/**
 * Corrects just-bash's `awk`. That takes `print > FILENAME ".out"` to name `FILENAME` alone, and overwrites the file.
 * It also ignores `RS`, `-vx=1` and separators that `-v` sets, and its `int` rounds down instead of towards zero.
 */
export async function awk(given: string[], context: ResolvedCommandContext): Promise<ExecResult> {
  const args = given.flatMap((arg) => (/^-v\w+=/.test(arg) ? ["-v", arg.slice(2)] : arg));
  const [at = -1] = operandsAt(args, /^-[Fv]$/);
  let program = args[at];
  if (program === undefined) return original(args, context);
  const code = program.replace(AWK_STRING, '""');
  const settings = args.slice(0, at).filter((_, index) => args[index - 1] === "-v");
  if (/\bprintf?\b[^;{}\n]*>\s*(""|\$?\w+\b(\[[^\]]*\]|\([^()]*\))?)[ \t]*["$\w]/.test(code))
    return failed(`awk: this shell needs parentheses around a joined file name, as in print > ($1 ".txt")`);
  if (/\bRS\s*=(?!=)/.test([code, ...settings].join(" ")))
    return failed("awk: this shell cannot set RS. Turn the records into lines first, as with tr");
  // What just-bash prints to /dev/stderr or /dev/stdout by name would be lost.
  if (program.includes('"/dev/stderr"')) return failed("awk: this shell cannot print to /dev/stderr. Name a file");
  program = withNumbersToFormat(program).replace(/>>?\s*"\/dev\/stdout"/g, "");
  if (/\bint\(/.test(program)) {
    const calls = new RegExp(`(${AWK_STRING.source})|\\bint\\(`, "g");
    program = program.replace(calls, (_, text) => text ?? "__int(");
    program = `function __int(x) { return x + 0 < 0 ? 0 - int(0 - x) : int(x) }\n${program}`;
  }
  for (const setting of settings.toReversed()) {
    const [, name, value = ""] = /^(O?FS|ORS|OFMT|SUBSEP)=(.*)$/s.exec(setting) ?? [];
    const text = value.replace(/\\.|["\n]/gs, (each) => (each[1] ? each : JSON.stringify(each).slice(1, -1)));
    if (name) program = `BEGIN { ${name} = "${text}" }\n${program}`;
  }
  return original(args.with(at, program), context);
}

/**
 * Converts each argument that a format takes as a number. just-bash's `printf` would round -2.5 down for `%d`, and take
 * "12ms" for 0.
 */
function withNumbersToFormat(program: string): string {
  // The code to insert before each character of the program.
  const additions: string[] = new Array(program.length + 1).fill("");
  for (const { 0: opening, 1: call, 2: parenthesis, index } of program.matchAll(AWK_FORMAT)) {
    const start = index + opening.length;
    const [, literal] = new RegExp(String.raw`^(${AWK_STRING.source})\s*,`).exec(program.slice(start)) ?? [];
    const conversions = (literal?.match(/%[^a-zA-Z%]*./g) ?? []).flatMap((each) => each.match(/[*a-zA-Z]/g) ?? []);
    let [depth, count, closing] = [0, 0, ""];
    for (const { 0: token, index: at } of call ? program.slice(start).matchAll(AWK_TOKEN) : []) {
      if (/^[([]/.test(token)) depth++;
      else if (depth > 0) depth -= Number(/^[)\]]/.test(token));
      else if (token.startsWith(",") && !literal) {
        // A format that is not a literal is saved in a variable, and `__argument` reads it as the program runs.
        if (count === 0) additions[start] += `"" (__format${start} = `;
        additions[start + at] += ")";
        additions[start + at + token.length] += `__argument(__format${start}, ${++count}, `;
        closing = ")";
      } else if (token.startsWith(",")) {
        const conversion = conversions.shift() ?? "";
        additions[start + at] += closing;
        closing = /[dieEfgGxXo]/.test(conversion) ? ") + 0)" : "";
        if (closing) additions[start + at + token.length] += /[di]/.test(conversion) ? "int((" : "((";
      } else if (parenthesis ? token === ")" : /^([;}\n#>|]|)$/.test(token)) {
        additions[start + at] += closing;
        break;
      }
    }
  }
  const converted = additions.map((addition, at) => addition + program.charAt(at)).join("");
  return converted.includes("__argument(") ? `${AWK_ARGUMENT}\n${converted}` : converted;
}

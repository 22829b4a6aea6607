/**
 * The programs that only read, and so run without asking. Each has a list of allowed options: those that do not write,
 * run a program or name a file.
 */
import { NotUnderstood, parseOptions, unknownOption, valuesOf } from "./options.js";
import type { Reach } from "./reach.js";
import { find, grep, ripgrep } from "./searchers.js";

/** Tells `reach` what these arguments make the program read, or throws `NotUnderstood`. */
export type Reader = (args: readonly string[], reach: Reach) => unknown;

const anyText: Reader = () => {};

/** For a program that opens no file. Each operand must match `operand`. */
const noFiles =
  (options: string, operand = /^/): Reader =>
  (args) => {
    const unknown = parseOptions(args, { options }).operands.find((word) => !operand.test(word));
    if (unknown !== undefined) throw unknownOption(unknown);
  };

/** For a program that shows only the names and sizes of its operands. */
const lists =
  (options: string): Reader =>
  (args, reach) => {
    const { operands } = parseOptions(args, { options });
    return reach.lists(operands.length > 0 ? operands : ["."]);
  };

/** For a program that reads its operands. An operand past `mostOperands` would be a file that it writes. */
const reads =
  (options: string, mostOperands = Infinity): Reader =>
  async (args, reach) => {
    const { operands, lateValues } = parseOptions(args, { options });
    if (operands.length + lateValues.length > mostOperands) throw new NotUnderstood("names a file to write");
    await reach.reads(operands);
    await reach.mentions(lateValues);
  };

/** For a program whose first operand, or each `-e`, is a script in a language of its own. */
const runsScript =
  (options: string, isHarmless: (script: string) => boolean): Reader =>
  async (args, reach) => {
    const parsed = parseOptions(args, { options });
    const given = parsed.options.filter(({ value }) => value !== undefined);
    const scripts = valuesOf(given, "-e");
    if (scripts.length === 0) scripts.push(parsed.operands.shift() ?? "");
    if (parsed.lateValues.length > 0 || !scripts.every((script) => script.length < 2_000 && isHarmless(script))) {
      throw new NotUnderstood("has a script that is not known to be read-only");
    }
    // To awk, `ARGC=1` is an assignment and not a file.
    if (parsed.operands.some((operand) => /^\w+=/.test(operand))) throw new NotUnderstood("sets a variable");
    await reach.reads(parsed.operands);
  };

// Programs disagree on whether a slash in brackets ends an expression, so brackets may hold none.
const EXPRESSION = String.raw`(?:[^/\\\n[]|\\.|\[\^?[^\][/\\\n^][^\][/\\\n]*\])*`;
const SED_ADDRESS = String.raw`(?:\+?\d+|\$|/${EXPRESSION}/)`;
const SED_ACTION = String.raw`(?:[pdq=]|s/${EXPRESSION}/(?:[^/\\\n]|\\.)*/[gip\d]*)`;
const SED_COMMAND = `(?:${SED_ADDRESS}(?:,${SED_ADDRESS})?!?)?${SED_ACTION}`;
const SED_SCRIPT = new RegExp(`^${SED_COMMAND}(?:; *${SED_COMMAND})*;?$`);

/** Fields, counters, numbers and comparisons; then at most a `print` of them, with no redirection. */
const AWK_TERM = String.raw`\$|\d|NF|NR| |,`;
const AWK_SCRIPT = new RegExp(
  String.raw`^(?:/${EXPRESSION}/ *|(?:${AWK_TERM}|[<>=!]|&&)*)(?:\{ *print(?:${AWK_TERM}|"[\w :,.-]*")*\})?$`,
);

const JQ_OUTSIDE_INPUT = /(?<![.\w])env\b|\b(?:ENV|import|include|modulemeta)\b/;

const printf: Reader = ([format = ""]) => {
  // `-v` and `%n` assign to a variable.
  if (/^-|%/.test(format.replace(/%[-\d.]*[sdfx%]/g, "_"))) throw unknownOption(format);
};

const test: Reader = (args, reach) => {
  // `-v` evaluates an array subscript, which can run a command.
  const unknown = args.find((word) => word.startsWith("-") && !/^-([defLnrswxz]|eq|ne|[lg][te])$/.test(word));
  if (unknown !== undefined) throw unknownOption(unknown);
  return reach.lists(args.filter((word) => word !== "" && !word.startsWith("-")));
};

const diff: Reader = async (args, reach) => {
  const options = "abBiNqrsuwyU: --brief --recursive --unified --color --side-by-side --ignore-all-space";
  const { operands, lateValues } = parseOptions(args, { options });
  await reach.readsTrees(operands, { followsLinks: true });
  await reach.mentions(lateValues);
};

const tree: Reader = (args, reach) => {
  // tree takes a value from the next word and reads on, so `-Lo 1 x` writes to x.
  const bundle = args.find((word) => /^-[^-LIP]*[LIP]\d*\D/.test(word));
  if (bundle !== undefined) throw unknownOption(bundle);
  return lists("aCdDfFhinpsL:I:P: --dirsfirst --noreport --prune")(args, reach);
};

const checksum = reads("b");

export const READERS: ReadonlyMap<string, Reader> = new Map(
  Object.entries({
    echo: anyText,
    true: anyText,
    false: anyText,
    ":": anyText,
    printf,
    test,
    "[": test,
    pwd: noFiles("LP"),
    whoami: noFiles(""),
    id: noFiles("gGnu"),
    uname: noFiles("amnoprsv"),
    nproc: noFiles("--all"),
    date: noFiles("uRI --utc --iso-8601", /^\+/),
    sleep: noFiles(""),
    seq: noFiles("ws:"),
    which: noFiles("a", /^[\w.+-]+$/),
    type: noFiles("apt", /^[\w.+-]+$/),
    basename: noFiles("as:"),
    dirname: noFiles(""),
    tr: noFiles("cCds"),

    ls: lists(
      "1aAbcCdFfgGhiklmnopqrRsStuUvxX --all --almost-all --color --group-directories-first --sort --time-style",
    ),
    tree,
    stat: lists("Ltc: --format= --printf="),
    du: lists("abchkmsxd: --max-depth= --apparent-size --exclude="),
    df: lists("hHikPT"),
    realpath: lists("eqs"),
    readlink: lists("efn"),

    cat: reads("AbeEnstTuv --number"),
    head: reads("qvc:n: --lines= --bytes="),
    tail: reads("fFqrvc:n: --lines= --bytes="),
    wc: reads("clLmw --lines --words --bytes --chars"),
    nl: reads("b:n:s:v:w:"),
    tac: reads(""),
    rev: reads(""),
    cut: reads("sb:c:d:f: --complement --delimiter= --fields="),
    sort: reads("bdfghMnrsuVzk:t: --reverse --unique --numeric-sort --key="),
    uniq: reads("cdiuf:s: --count", 1),
    comm: reads("123"),
    paste: reads("sd:"),
    column: reads("txs:"),
    cmp: reads("bls"),
    od: reads("bcdxvA:j:N:t:"),
    file: reads("biL --brief --mime --mime-type"),
    md5sum: checksum,
    sha1sum: checksum,
    sha256sum: checksum,
    shasum: reads("ba:"),
    diff,

    sed: runsScript("nEre: --quiet", (script) => SED_SCRIPT.test(script)),
    awk: runsScript("F:", (script) => AWK_SCRIPT.test(script)),
    jq: runsScript("cCejMnrRsS --raw-output --compact-output --tab", (script) => !JQ_OUTSIDE_INPUT.test(script)),
    grep,
    egrep: grep,
    fgrep: grep,
    rg: ripgrep,
    find,
  }),
);

/** Whole commands that only ask what is installed. */
export const ENQUIRY =
  /^(?:(?:node|npm|git|python3?|pip3?|uv|rg|bash) --version|(?:node|npm) -v|python3? -V|command -v [\w.+-]+)$/;

/** Judges the arguments of a program whose options we do not know. Any piece of a word may be a path to write. */
import { mapInBatches } from "../../../support/async.js";
import type { PermissionChecks } from "../../../tools/tool.js";
import { NotUnderstood } from "./options.js";
import type { Reach } from "./reach.js";

const MOST_PIECES = 2_000;
/** A word that is too long, or has too many brackets, to be taken apart. */
const UNWIELDY = /.{256}|(?:[{[].*){3}/s;
/** A program may expand `~` or a variable itself, and where that leads cannot be known. */
const UNEXPANDED = /^~|\$[\w{]/;

/**
 * Whether the folder and every path that the words may name are ordinary: in the workspace once links are followed,
 * no secret, no file such as a git hook, and not singled out by a rule on reading or writing. They need not exist.
 */
export async function namesOnlyOrdinaryPaths(
  words: readonly string[],
  reach: Reach,
  permissions: PermissionChecks,
): Promise<boolean> {
  const found = new Set(["."]);
  for (const word of words) {
    if (UNWIELDY.test(word) || found.size > MOST_PIECES) return false;
    for (const piece of alternativesOf(word).flatMap(piecesOf)) found.add(piece);
  }
  const pieces = [...found];
  if (pieces.some((piece) => UNEXPANDED.test(piece))) return false;
  const isSingledOut = await singlingOut(permissions);
  const isOrdinary = async (path: string): Promise<boolean> => {
    const [edit] = await reach.edits(path);
    return !edit?.opaque && !(await isSingledOut(String(edit?.arguments.path)));
  };
  const areOrdinary = async (paths: string[]): Promise<boolean> =>
    (await mapInBatches(paths, isOrdinary)).every(Boolean);
  try {
    if (!(await areOrdinary(pieces))) return false;
    // Linters expand a quoted wildcard themselves.
    const wildcards = pieces
      .map((piece) => piece.replace(/\?|\[[^/]*[!^-][^/]*\]/g, "*"))
      .filter((piece) => piece.includes("*"));
    return await areOrdinary((await mapInBatches(wildcards, (wildcard) => reach.expand(wildcard))).flat());
  } catch (error) {
    if (error instanceof NotUnderstood) return false;
    throw error;
  }
}

/** The word, and what it stands for with each choice in `{a,b}` or `[ab]`. */
function alternativesOf(word: string): string[] {
  const [, before, list, letters, after] = /^(.*)(?:\{([^{}]*)\}|\[([^[\]]*)\])(.*)$/s.exec(word) ?? [];
  const choices = new Set(list?.split(",") ?? letters);
  return [word, ...[...choices].flatMap((choice) => alternativesOf(`${before}${choice}${after}`))];
}

/** The word, and the paths in forms such as `--report=html:path`, `a,path`, `key="a path"` and `-vopath`. */
function piecesOf(word: string): string[] {
  const pieces = word.split(/[=:,@"']|(?<==.*)\s/);
  const [first = ""] = pieces;
  const [, letters = ""] = /^-([a-zA-Z]+)/.exec(first) ?? [];
  const afterLetters = Array.from(letters, (_, at) => first.slice(at + 2));
  return [word, ...pieces, ...afterLetters].filter((piece) => piece !== "/dev/null" && !/^(?:-|$)/.test(piece));
}

/** Returns a test of whether the rules restrict a path in a way that they do not restrict the workspace as a whole. */
async function singlingOut(permissions: PermissionChecks): Promise<(path: string) => Promise<boolean>> {
  if (!permissions.hasRules) return async () => false;
  const restrictionsOn = (path: string): Promise<string[]> =>
    Promise.all(
      ["read_file", "write_file"].map(async (tool) => {
        const request = { tool, arguments: { path }, assessment: { decision: "allow" } } as const;
        const { decision, reason } = await permissions.judge(request);
        return decision === "allow" ? "" : `${decision} ${reason}`;
      }),
    );
  const general = await restrictionsOn(".");
  return async (path) => (await restrictionsOn(path)).some((each, at) => each !== "" && each !== general[at]);
}

/** Reads the glob of a `grep` or `glob` call, and chooses files by it. */

import picomatch from "picomatch";
import { ToolError } from "../../../../protocol/tool-result.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { plainName } from "../look-alikes.js";
import { type Location, pathsOf } from "../path-policy.js";

interface GlobFilter {
  /** Whether a file fits the glob, as written or as it may have been meant. */
  admits(file: Location): boolean;
  /** Whether it fits the glob as written. */
  isExact(file: Location): boolean;
}

const TOO_COMPLEX = "The glob is too complex. Keep to 1,000 characters, 8 {} groups, 4 ** and 4 * in a name.";
/** A comma or a bar outside square brackets, or a space after an extension. */
const BETWEEN_GLOBS = /(?<!\\)\s*[,|]\s*(?![^[]*\])|(?<=\*\.\w+)\s+/g;

/** A glob without a slash matches names at any depth. Others match from `folder` or from the root. */
export function globFilter(workspace: Workspace, folder: Location, glob: string): GlobFilter {
  if (!glob) return { admits: () => true, isExact: () => true };
  if (glob.length > 1000) throw new ToolError(TOO_COMPLEX);
  const listed = globsIn(glob);
  if (!listed.every(isSimple)) throw new ToolError(TOO_COMPLEX);
  const included = listed.filter((each) => each && !each.startsWith("!"));
  const excluded = listed.filter((each) => /^!./.test(each)).map((each) => each.slice(1));

  const prefix = `${folder.shown}/`;
  const isAbsolute = [...included, ...excluded].some((each) => pathsOf(workspace).isAbsolute(each));
  const matcher = (globs: readonly string[]): ((file: Location) => boolean) => {
    const matches = picomatch(globs.map(asPattern), { dot: true, noextglob: true });
    return ({ shown, real }) => {
      const spellings = [shown.startsWith(prefix) ? shown.slice(prefix.length) : shown, shown];
      if (isAbsolute) spellings.push(real);
      return spellings.some((spelling) => matches(asSeen(spelling)));
    };
  };
  // What looks like a list may be one name with a comma in it.
  const asWritten = listed.length > 1 && !glob.startsWith("!") && isSimple(glob) ? [glob] : included;
  const isIncluded = matcher([...new Set([...asWritten, ...included, ...included.flatMap(otherReadings)])]);
  const isExcluded = matcher([...excluded, ...excluded.flatMap(asFolder)]);
  return {
    admits: (file) => (included.length === 0 || isIncluded(file)) && !isExcluded(file),
    isExact: included.length > 0 ? matcher(asWritten) : () => true,
  };
}

/** Of what was found in admitted files, keeps what fits the glob as written, if anything does. */
export function preferExact<Found>(found: Found[], isExact: (each: Found) => boolean): Found[] {
  const exact = found.filter(isExact);
  return exact.length > 0 ? exact : found;
}

/** The `*.ts` that every file of a glob fits, if there is one. */
export function extensionOf(glob: string): string | undefined {
  return glob.startsWith("!") || globsIn(glob).length > 1 ? undefined : /\*\.\w+$/.exec(glob)?.[0];
}

/** Splits a list of globs. A separator inside braces, at any depth, belongs to its glob. */
function globsIn(list: string): string[] {
  return list
    .replace(/@?\(([\w.]+(?:\|[\w.]+)+)\)/g, (_, choices: string) => `{${choices.replaceAll("|", ",")}}`)
    .replace(BETWEEN_GLOBS, (separator: string, at: number, whole: string) => {
      const before = whole.slice(0, at).replace(/\\[{}]/g, "");
      const isInBraces = before.split("{").length > before.split("}").length;
      return isInBraces ? separator.trim() || separator : "\0";
    })
    .split("\0");
}

/** A glob may be meant as a folder, as an extension, with Windows's separator, or as starting at the root. */
function otherReadings(glob: string): string[] {
  const respelt = glob.replaceAll("\\", "/").replace(/^\/(?=.)/, "");
  const extension = /^(?:\.\w[\w.]*|[a-z]{1,4})$/.test(glob) && glob.replace(/^\.?/, "*.");
  return [...asFolder(glob), ...(respelt === glob ? [] : [respelt]), ...(extension ? [extension] : [])];
}

function asFolder(glob: string): string[] {
  if (/\*[^/]*$/.test(glob)) return [];
  const name = glob.replace(/\/$/, "");
  return [name.includes("/") ? `${name}/**/*` : `**/${name}/**/*`];
}

function asPattern(glob: string): string {
  // picomatch would take parentheses and bars for the syntax of a regular expression.
  const escaped = asSeen(glob).replace(/(?<!\\)[()|]/g, "\\$&");
  return glob.includes("/") ? escaped : `**/${escaped}`;
}

/**
 * Spells look-alike characters in one way, so that a glob also finds names that only look like it. ASCII names need no
 * work.
 */
function asSeen(name: string): string {
  return /[^ -~]|\.{3}/.test(name) ? plainName(name) : name;
}

/** Matching backtracks, so a glob with many wildcards could stall the process. */
function isSimple(glob: string): boolean {
  const stars = (text: string): number => text.match(/\*+/g)?.length ?? 0;
  const starriest = (_: string, list: string): string => list.split(",").sort((a, b) => stars(b) - stars(a))[0] ?? "";
  const groups = glob.split("{").length - 1;
  if (groups > 8) return false;
  let worst = glob;
  for (let pass = 0; pass < groups; pass++) worst = worst.replace(/\{([^{}]*)\}/g, starriest);
  return worst.split("**").length <= 5 && worst.split("/").every((name) => stars(name) <= 4);
}

/** Matches wildcards and misspelt names. It never backtracks over text, since a model writes what is matched. */

/** `*` stands for any text. */
export function matchesText(pattern: string, text: string): boolean {
  const [head = "", ...pieces] = pattern.split("*");
  const tail = pieces.pop();
  if (tail === undefined) return text === head;
  if (!text.startsWith(head)) return false;
  let at = head.length;
  for (const piece of pieces) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.length - tail.length >= at && text.endsWith(tail);
}

/** Whether some text that begins with `prefix` would match. With nothing after it, `"rm "` is the text `"rm"`. */
export function mightMatchText(pattern: string, prefix: string): boolean {
  const [head = "", ...rest] = pattern.split("*");
  return head.startsWith(prefix) || head === prefix.trimEnd() || (rest.length > 0 && prefix.startsWith(head));
}

/**
 * Patterns as in `.gitignore`, against a path that is absolute or relative to `root`. A `broad` match, for rules that
 * restrict, ignores letter case, lets wildcards take dot names, and lets a relative pattern reach outside the root.
 */
export function matchesPath(pattern: string, path: string, root: string | undefined, broad: boolean): boolean {
  const { posix } = process.getBuiltinModule("node:path");
  const split = (text: string): string[] =>
    (broad ? text.toLowerCase() : text).split("/").filter((name) => name !== "" && name !== ".");
  if (pattern.startsWith("~/")) pattern = process.getBuiltinModule("node:os").homedir() + pattern.slice(1);
  path = posix.normalize(path);
  if (root && `${path}/`.startsWith(`${root}/`)) path = posix.relative(root, path);
  if (pattern.startsWith("/") || pattern.startsWith("../")) {
    const absolute = (text: string): string[] => split(posix.resolve(root ?? "/", text));
    return matchesNames(absolute(pattern), absolute(path), broad);
  }
  if (!broad && /^(\/|\.\.(\/|$))/.test(path)) return false;
  const anchored = pattern.slice(0, -1).includes("/") || pattern === ".";
  return matchesNames([...(anchored ? [] : ["**"]), ...split(pattern)], split(path), broad);
}

/** A pattern that names a folder matches what is in it. */
function matchesNames(pattern: readonly string[], names: readonly string[], broad: boolean): boolean {
  const hidden = (name: string): boolean => !broad && name.startsWith(".");
  // Every number of leading names that the pieces so far can match.
  let taken = new Set([0]);
  for (const piece of [...pattern, "**"]) {
    const next = piece === "**" ? taken : new Set<number>();
    for (const count of taken) {
      const name = names[count];
      if (name === undefined || (hidden(name) && !piece.startsWith("."))) continue;
      if (matchesText(piece, name)) next.add(count + 1);
    }
    taken = next;
  }
  return taken.has(names.length);
}

/** The known name that `given` is a misspelling of. Nothing if `given` is itself known. */
export function meantName(given: string, known: readonly string[]): string | undefined {
  return known.includes(given)
    ? undefined
    : known.find((name) => differsByOneTypo(normalized(given), normalized(name)));
}

function normalized(name: string): string {
  return name.toLowerCase().replace(/[_-]|s$/g, "");
}

/** Whether one letter was dropped, added, changed or swapped. A change of the first letter or of a digit is no typo. */
function differsByOneTypo(a: string, b: string): boolean {
  if (a === b) return true;
  let at = 0;
  while (a[at] === b[at]) at++;
  if (at === 0 || /\d/.test(a.charAt(at) + b.charAt(at))) return false;
  const agree = (skipA: number, skipB: number): boolean => a.slice(at + skipA) === b.slice(at + skipB);
  return agree(1, 0) || agree(0, 1) || agree(1, 1) || (a[at] === b[at + 1] && a[at + 1] === b[at] && agree(2, 2));
}

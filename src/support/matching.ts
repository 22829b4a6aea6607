/** Matches wildcards, misspelt names and local addresses. Nothing here backtracks, since a model writes the text that is matched. */

/** Whether all of `text` matches `pattern`, in which `*` stands for any text. */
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

/** Whether some text that begins with `prefix` would match. The prefix `"rm "` also covers the text `"rm"`. */
export function mightMatchText(pattern: string, prefix: string): boolean {
  const [head = "", ...rest] = pattern.split("*");
  return head.startsWith(prefix) || head === prefix.trimEnd() || (rest.length > 0 && prefix.startsWith(head));
}

/**
 * Matches a `.gitignore` pattern against a path that is absolute or relative to `root`. Rules that restrict use a
 * `broad` match: letter case is ignored, wildcards match names that start with a dot, and a relative pattern also
 * matches outside the root.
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

/** Matches a path one name at a time. A pattern that matches a folder also matches all that is in the folder. */
function matchesNames(pattern: readonly string[], names: readonly string[], broad: boolean): boolean {
  const hidden = (name: string): boolean => !broad && name.startsWith(".");
  // For each way in which the pieces so far can match, how many of the path's names they use up.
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

/** The known name that `given` is a misspelling of. Undefined if there is none, or if `given` is itself known. */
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

/** Whether a server's address is this machine's own, so that its tools may change the files here. */
export function isOnThisMachine(url: string): boolean {
  return /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(new URL(url).hostname);
}

/** Reads the unified diff of one file, for showing it. A diff that was cut short is read as far as it goes. */

export interface DiffLine {
  /** `remark` is any line that is no part of the file, such as the one that says the diff was cut. */
  kind: "added" | "removed" | "same" | "remark";
  /** Without its sign. */
  text: string;
  /** In the old file for a removed line, and otherwise in the new one. */
  number: number;
  /** Set on the last line of a file that does not end with a line break. */
  unterminated?: true;
}

export interface Diff {
  path: string;
  isNewFile: boolean;
  /** False if the tool that made the diff left out its end. */
  isWhole: boolean;
  hunks: DiffLine[][];
}

const KINDS: Record<string, DiffLine["kind"]> = { "+": "added", "-": "removed", " ": "same" };

export function parseDiff(text: string): Diff {
  const diff: Diff = { path: "", isNewFile: false, isWhole: true, hunks: [] };
  let [oldNumber, newNumber] = [0, 0];
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const start = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    let hunk = diff.hunks.at(-1);
    if (start) {
      [oldNumber, newNumber] = [Number(start[1]), Number(start[2])];
      diff.hunks.push([]);
    } else if (!hunk && /^(--- |\+\+\+ |===|Index: |diff |index )/.test(line)) {
      if (line.startsWith("--- /dev/null")) diff.isNewFile = true;
      if (line.startsWith("+++ ")) diff.path = line.replace(/^\+\+\+ (b\/)?/, "");
    } else {
      // Text that is no diff at all is kept too, since an approver must see everything.
      if (!hunk) {
        hunk = [];
        diff.hunks.push(hunk);
      }
      const kind = KINDS[line.charAt(0)] ?? "remark";
      const previous = hunk.at(-1);
      if (line.startsWith("\\") && previous) previous.unterminated = true;
      if (line.startsWith("[")) diff.isWhole = false;
      const number = kind === "removed" ? oldNumber : newNumber;
      hunk.push({ kind, number, text: kind === "remark" ? line : line.slice(1) });
      if (kind === "removed" || kind === "same") oldNumber++;
      if (kind === "added" || kind === "same") newNumber++;
    }
  }
  return diff;
}

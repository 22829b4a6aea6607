import type { AssessedPart } from "../../../tools/tool.js";
import { NotUnderstood } from "./options.js";

const MOST_FILES = 200_000;

/** The files that the commands of one call read or write, as parts for the rules to judge. */
export class Findings {
  readonly parts = new Map<string, AssessedPart>();
  /** The real paths of the entries that wildcards have listed, except links. It saves resolving each match again. */
  readonly realPaths = new Map<string, string>();
  #entries = 0;

  /** Counts folder entries, so that no command makes the check itself run long. */
  spend(entries: number): void {
    this.#entries += entries;
    if (this.#entries > MOST_FILES) throw new NotUnderstood(`reaches more than ${MOST_FILES} files, too many to check`);
  }

  add(tool: string, path: string, verdict: Pick<AssessedPart, "decision" | "reason" | "opaque" | "prefixes">): void {
    const key = `${tool} ${verdict.decision} ${path}`;
    this.parts.set(key, { ...verdict, arguments: { path }, tool, incidental: true });
  }

  /** Records that `tool`'s rules must judge files which cannot be named before the command runs. */
  addUnknown(tool: string): void {
    this.add(tool, "", { decision: "allow", prefixes: [{ path: "" }] });
  }
}

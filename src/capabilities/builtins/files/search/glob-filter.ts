import picomatch from "picomatch";
import { ToolError } from "../../../../protocol/tool-result.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { type Location, pathsOf } from "../path-policy.js";

/** A pattern without a slash matches names at any depth. Others match from `folder` or from the root. */
export function globFilter(workspace: Workspace, folder: Location, glob: string): (file: Location) => boolean {
  const isNegated = glob.startsWith("!");
  const pattern = isNegated ? glob.slice(1) : glob;
  if (!pattern) return () => true;
  checkGlob(pattern);
  // picomatch would read these as a regular expression's.
  const escaped = pattern.replace(/(?<!\\)[()|]/g, "\\$&");
  const matches = picomatch(pattern.includes("/") ? escaped : `**/${escaped}`, { dot: true, noextglob: true });
  const prefix = `${folder.shown}/`;
  return ({ shown, real }) => {
    const spellings = [shown.startsWith(prefix) ? shown.slice(prefix.length) : shown, shown];
    if (pathsOf(workspace).isAbsolute(pattern)) spellings.push(real);
    return spellings.some((spelling) => matches(spelling)) !== isNegated;
  };
}

/** Matching backtracks, so a glob with many wildcards could stall the process. */
function checkGlob(glob: string): void {
  const stars = (text: string): number => text.match(/\*+/g)?.length ?? 0;
  const starriest = (_: string, list: string): string => list.split(",").sort((a, b) => stars(b) - stars(a))[0] ?? "";
  const groups = glob.split("{").length - 1;
  if (glob.length <= 1000 && groups <= 8) {
    let worst = glob;
    for (let pass = 0; pass < groups; pass++) worst = worst.replace(/\{([^{}]*)\}/g, starriest);
    if (worst.split("**").length <= 5 && worst.split("/").every((name) => stars(name) <= 4)) return;
  }
  throw new ToolError("The glob is too complex. Keep to 1,000 characters, 8 {} groups, 4 ** and 4 * in a name.");
}

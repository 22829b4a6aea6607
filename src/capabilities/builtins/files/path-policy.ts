/** Which paths a tool may touch without asking. Paths are judged after their symbolic links are resolved. */
import { posix, win32 } from "node:path";
import { ORDINARY_EDITS } from "../../../protocol/events.js";
import type { Assessment, Decision } from "../../../tools/tool.js";
import { isControlling, isSecretPath } from "../../../workspace/sensitive-files.js";
import type { Workspace } from "../../../workspace/workspace.js";

type Access = "read" | "write";

export interface Location {
  /** Absolute, before links are resolved. */
  readonly given: string;
  /** Absolute, with links resolved. */
  readonly real: string;
  /** `real` as rules and the model see it: with forward slashes, and relative when it is in the root. */
  readonly shown: string;
}

/** `path` is absolute or relative to the root. */
export async function locate(workspace: Workspace, path: string): Promise<Location> {
  const paths = pathsOf(workspace);
  // Not normalised first, because the system follows a link before it applies the `..` after it.
  const given = paths.isAbsolute(path) ? path : `${workspace.root}${paths.sep}${path}`;
  return { ...locationOf(workspace, await workspace.files.resolve(given)), given: paths.resolve(given) };
}

/** As `locate`, for an absolute path that is known to hold no link. */
export function locationOf(workspace: Workspace, real: string): Location {
  const shown = beneath(workspace, workspace.root, real) ?? real.replaceAll(pathsOf(workspace).sep, "/");
  return { given: real, real, shown };
}

export function assessLocation(workspace: Workspace, location: Location, access: Access): Assessment {
  const concern = workspace.isolated ? undefined : concernAbout(workspace, location, access);
  const decision: Decision = concern || (access === "write" && !workspace.isolated) ? "ask" : "allow";
  const reason = concern && `${location.shown} ${concern}`;
  const opaque = access === "write" && concern !== undefined;
  const pattern = access === "write" && !opaque ? ORDINARY_EDITS : undefined;
  return { decision, reason, parts: [{ arguments: { path: location.shown }, decision, reason, opaque, pattern }] };
}

export function pathsOf(workspace: Workspace): typeof posix {
  return workspace.root.startsWith("/") ? posix : win32;
}

function concernAbout(workspace: Workspace, { given, real }: Location, access: Access): string | undefined {
  const { root } = workspace;
  if (isSecretPath(real, root) || (given !== real && isSecretPath(given, root))) return "may hold secrets";
  const names = namesInRoots(workspace, real);
  if (names.length === 0) return "is outside the workspace";
  // A file named HEAD makes git take its folder for a repository, and obey the `config` file beside it.
  const controls = (name: string): boolean => isControlling(name) || /(?:^|\/)HEAD$/i.test(name);
  if (access === "write" && [...names, ...namesInRoots(workspace, given)].some(controls)) {
    return "can run code on the host or change what the agent may do";
  }
  return undefined;
}

/** An absolute, normalised path, made relative to each root that holds it. Empty if it is outside the workspace. */
export function namesInRoots(workspace: Workspace, path: string): string[] {
  return [workspace.root, ...workspace.extraRoots].flatMap((root) => beneath(workspace, root, path) ?? []);
}

/** `path` relative to `root`, with forward slashes. Undefined if it is not inside `root`. */
function beneath(workspace: Workspace, root: string, path: string): string | undefined {
  const paths = pathsOf(workspace);
  // The usual case. `relative` is too slow to run for each file of a large tree.
  if (paths === posix && path[root.length] === "/" && path.startsWith(root)) return path.slice(root.length + 1) || ".";
  const relative = paths.relative(root, path).replaceAll(paths.sep, "/");
  return relative === ".." || relative.startsWith("../") || paths.isAbsolute(relative) ? undefined : relative || ".";
}

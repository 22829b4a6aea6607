/** What all file tools do before they touch a path. */

import { ToolError } from "../../../protocol/tool-result.js";
import type { JsonObject } from "../../../support/json.js";
import type { PermissionRequest, ToolContext, ToolOptions } from "../../../tools/tool.js";
import type { FileInfo, Workspace } from "../../../workspace/workspace.js";
import { lookAlikeName } from "./look-alikes.js";
import { assessLocation, type Location, locate, pathsOf } from "./path-policy.js";

export const MOST_FILE_BYTES = 64 * 2 ** 20;

const FAULTS: Record<string, string> = {
  ENOENT: "does not exist",
  ENOTDIR: "has a file where a folder should be",
  EEXIST: "has a file where a folder should be",
  EISDIR: "is a folder",
  EACCES: "is not accessible: the file system denies permission",
  EPERM: "is not accessible: the file system denies permission",
  EROFS: "is on a read-only file system",
  ELOOP: "has a loop of symbolic links",
  ENAMETOOLONG: "is too long a name",
  EFBIG: "is too large for this sandbox",
  ENOSPC: "cannot be written: the disk is full",
};

const MISTAKEN_NAMES: [RegExp, string][] = [
  [/^(?:[a-z]|file|https?):(?:\\|$)/i, "starts as a drive or a URL does"],
  [/\\/, "has a backslash, which does not separate folders here"],
  [/\p{Cc}|^\s|\s$/u, "has a control character, or a space at one end"],
  [/\.[a-z]\w*(?::\d+)+$/i, "ends in a line number"],
  [/^\$\{?(?:HOME|PWD|TMPDIR)\}?$/, "is a variable, which is not expanded"],
];

/** Turns the file system's errors into ones that the model may read. */
export async function explained<T>(path: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    const { code = "" } = cause as NodeJS.ErrnoException;
    if (!/^E[A-Z]+$/.test(code)) throw cause;
    throw new ToolError(`${path} ${FAULTS[code] ?? `cannot be used (${code})`}.`, { cause });
  }
}

export function locateArgument(workspace: Workspace, path: string): Promise<Location> {
  if (path.includes("\0")) throw new ToolError("A path cannot hold a NUL character.");
  if (/^~(\/|$)/.test(path)) throw new ToolError(`~ is not expanded. Use a path that is absolute, or from the root.`);
  return explained(path, async () => {
    const location = await locate(workspace, path);
    const meant = await lookAlikePath(workspace, location.real);
    return meant === location.real ? location : locate(workspace, meant);
  });
}

/**
 * Replaces each name in `path` that does not exist with a name in the same folder that looks the same, if there is
 * exactly one.
 */
async function lookAlikePath(workspace: Workspace, path: string): Promise<string> {
  const paths = pathsOf(workspace);
  // Whatever is wrong with a path is reported when it is used.
  const isMissing = (path: string): Promise<boolean> =>
    workspace.files.stat(path).then(
      (info) => !info,
      () => false,
    );
  if (path === paths.dirname(path) || !(await isMissing(path))) return path;
  const folder = await lookAlikePath(workspace, paths.dirname(path));
  const names = (await workspace.files.list(folder).catch(() => [])).map(({ name }) => name);
  const name = paths.basename(path);
  return paths.join(folder, lookAlikeName(name, names) ?? name);
}

/** Describes a file or a folder. Refuses a pipe, socket or device, since reading one could block or never end. */
export async function inspect(workspace: Workspace, { real, shown }: Location): Promise<FileInfo | undefined> {
  const info = await workspace.files.stat(real);
  if (info?.kind === "other") throw new ToolError(`${shown} is a pipe, socket or device, not a regular file.`);
  return info;
}

/** The error for a missing path. It suggests the path that was probably meant, or else gives `advice`. */
export async function missing(
  workspace: Workspace,
  given: string,
  location: Location,
  advice = "",
): Promise<ToolError> {
  const hint = given.includes("*")
    ? "A path takes no wildcards: use a glob."
    : await suggestion(workspace, given, location);
  return new ToolError(`${location.shown} does not exist. ${hint ?? advice}`.trim());
}

/** Throws if creating the file would make a name, for it or for a folder, that is almost surely a slip. */
export async function refuseMistakenName(workspace: Workspace, given: string, location: Location): Promise<void> {
  const paths = pathsOf(workspace);
  for (let path = location.real; path !== paths.dirname(path); path = paths.dirname(path)) {
    const name = paths.basename(path);
    const [, slip] = MISTAKEN_NAMES.find(([pattern]) => pattern.test(name)) ?? [];
    if (!slip) continue;
    if (await workspace.files.stat(path).catch(() => undefined)) return;
    const hint = (await suggestion(workspace, given, location)) ?? "Give a plain path from the root, such as src/a.ts.";
    throw new ToolError(
      `Not created: the name ${JSON.stringify(name)} ${slip}. ${hint} A command can make such a name.`,
    );
  }
}

/** Names the path that was probably meant, if that exists and may be read without asking. */
async function suggestion(workspace: Workspace, given: string, { real }: Location): Promise<string | undefined> {
  const paths = pathsOf(workspace);
  const siblings = await workspace.files.list(paths.dirname(real)).catch(() => []);
  const inOtherCase = siblings.find(({ name }) => name.toLowerCase() === paths.basename(real).toLowerCase());
  const cleaned = given
    .trim()
    .replace(/^(?:@|file:\/\/)|(?::\d+)+(?:-\d+)?$/g, "")
    .replaceAll("\\", "/");
  const guesses = [
    cleaned,
    cleaned.replace(/^\/+/, ""),
    inOtherCase && paths.join(paths.dirname(real), inOtherCase.name),
  ];
  for (const guess of guesses) {
    const location = guess && (await locate(workspace, guess).catch(() => undefined));
    if (!location || assessLocation(workspace, location, "read").decision !== "allow") continue;
    if (await workspace.files.stat(location.real).catch(() => undefined)) return `Did you mean ${location.shown}?`;
  }
  return undefined;
}

export function moved(path: string): ToolError {
  return new ToolError(`${path} leads somewhere else than when this call was checked. Nothing was done. Try again.`);
}

/** A call of `tool` on a path that is free to read by default, for the agent's permissions to judge. */
export function readRequest(tool: string, args: JsonObject, path: string): PermissionRequest {
  const part = { tool: "read_file", arguments: { path }, decision: "allow" } as const;
  return { tool, arguments: { ...args, path }, assessment: { decision: "allow", parts: [part] } };
}

/**
 * The `permission` and `execute` of a tool that reads `path`. The rules for `read_file` judge the path, and the call
 * fails if a link has made the path lead elsewhere since then.
 */
export function reading<Args extends { path?: string }, Result>(
  workspace: Workspace,
  read: (args: Args, target: Location & FileInfo, context: ToolContext) => Promise<Result>,
): Pick<ToolOptions<Args, Result>, "idempotent" | "permission" | "execute"> {
  const judged = new WeakMap<Args, string>();
  return {
    idempotent: true,
    async permission(args: Args) {
      const location = await locateArgument(workspace, args.path ?? ".");
      judged.set(args, location.real);
      const { parts, ...assessment } = assessLocation(workspace, location, "read");
      return { ...assessment, revision: location.real, parts: parts?.map((part) => ({ ...part, tool: "read_file" })) };
    },
    async execute(args, context) {
      const { path = "." } = args;
      const location = await locateArgument(workspace, path);
      if (location.real !== (context.approved?.revision ?? judged.get(args))) throw moved(path);
      return explained(path, async () => {
        const info = await inspect(workspace, location);
        if (!info) throw await missing(workspace, path, location);
        return read(args, { ...location, ...info }, context);
      });
    },
  };
}

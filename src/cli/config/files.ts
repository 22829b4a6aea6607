/** Reading and writing the user's text files. */
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { messageOf } from "../../support/errors.js";
import { configError } from "../problems.js";

// Importing node:fs as a module would load its streams and promises too.
const fs = process.getBuiltinModule("node:fs");

/** The folders in which a project keeps its configuration. */
export const CONFIG_FOLDERS = [".vibe", ".agents"];
/** The files that can hold a folder's instructions. Only the first of them that exists is read. */
export const GUIDANCE_FILES = ["AGENTS.md", "CLAUDE.md"];
/** The prefix of the empty folder that a sandboxed run keeps inside a configuration folder. See `holdConfigFolders`. */
export const HOLD_PREFIX = ".held-";
const UTF_16_MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

export function vibeHome(): string {
  return resolvePath(process.env.VIBE_HOME || "~/.vibe");
}

/** The home is shared with the original `vibe`. This command keeps its own data in this subfolder of it. */
export function ownFolder(home: string): string {
  return join(home, "vibe-sdk");
}

/** A file name for data that the home keeps about `folder`. */
export function hashOfFolder(folder: string): string {
  return process.getBuiltinModule("node:crypto").hash("sha256", folder);
}

/** Resolves a path as a user writes it, `~` included. */
export function resolvePath(path: string, base = "."): string {
  return resolve(base, path.replace(/^~(?=$|[\\/])/, homedir));
}

/** The real path of a folder, or undefined if it is none. */
export function realFolder(path: string): string | undefined {
  return fs.existsSync(path) && fs.statSync(path).isDirectory() ? fs.realpathSync.native(path) : undefined;
}

/** The real path of a regular file, or undefined if it is none. */
export function realFile(path: string): string | undefined {
  return fs.existsSync(path) && fs.statSync(path).isFile() ? fs.realpathSync.native(path) : undefined;
}

/** Whether `path` is a folder with nothing in it, apart from what sandboxed runs put there. */
export function isEmptyFolder(path: string): boolean {
  return realFolder(path) !== undefined && namesIn(path).every((name) => name.startsWith(HOLD_PREFIX));
}

/** Whether `path` is `folder` or lies beneath it. */
export function contains(folder: string, path: string): boolean {
  return pathAndParents(path).includes(folder);
}

export function exists(path: string): boolean {
  return fs.existsSync(path);
}

export function namesIn(folder: string): string[] {
  return realFolder(folder) ? fs.readdirSync(folder).sort() : [];
}

/** `path`, and then each folder above it. */
export function pathAndParents(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [path] : [path, ...pathAndParents(parent)];
}

/**
 * Reads UTF-8, or UTF-16 with a byte order mark as PowerShell saves it, and turns every line ending into LF. A line in
 * another encoding is passed to `guess`. If that gives nothing, the text is refused, since a wrong guess could change
 * what a setting means.
 */
export function decodeText(bytes: Buffer, source: string, guess?: (line: Buffer) => string | undefined): string {
  const { isUtf8 } = process.getBuiltinModule("node:buffer");
  const utf16 = UTF_16_MARKS[bytes.toString("hex", 0, 2)];
  const refuse = (line: number, sign = ""): never => {
    throw configError(`${source}:${line}: This is not UTF-8 text${sign}. Save it in the UTF-8 encoding.`);
  };
  const decodeLine = (latin1: string, index: number): string => {
    const line = Buffer.from(latin1, "latin1");
    return isUtf8(line) ? new TextDecoder().decode(line) : (guess?.(line) ?? refuse(index + 1));
  };
  const text =
    utf16 || isUtf8(bytes)
      ? new TextDecoder(utf16).decode(bytes)
      : bytes.toString("latin1").split("\n").map(decodeLine).join("\n");
  const nul = text.indexOf("\0");
  if (nul >= 0) refuse(text.slice(0, nul).split("\n").length, ": it has a NUL byte, as binary data and UTF-16 do");
  return text.replace(/\r\n?/g, "\n");
}

export function asWindows1252(bytes: Buffer): string {
  // Without `stream`, some versions of Node read this encoding as Latin-1, which lacks curly quotes and the euro.
  return new TextDecoder("windows-1252").decode(bytes, { stream: true });
}

/** Undefined if there is no such file. Markdown and comments may be in Windows-1252, since they set nothing. */
export function readText(path: string): string | undefined {
  if (!fs.existsSync(path)) return undefined;
  let bytes: Buffer;
  try {
    bytes = fs.readFileSync(path);
  } catch (error) {
    throw configError(`Cannot read ${path}: ${messageOf(error)}`);
  }
  return decodeText(bytes, path, (line) =>
    /\.md$/i.test(path) || /^\s*#/.test(line.toString()) ? asWindows1252(line) : undefined,
  );
}

/** Replaces a file in one step, following a link, and leaves it readable by its owner alone. */
export function writePrivately(path: string, text: string): void {
  const target = fs.existsSync(path) ? fs.realpathSync(path) : path;
  const draft = `${target}.${process.pid}.tmp`;
  fs.mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
  fs.writeFileSync(draft, text, { mode: 0o600, flush: true });
  fs.renameSync(draft, target);
}

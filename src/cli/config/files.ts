/** Reading and writing the user's text files. */
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { messageOf } from "../../support/errors.js";
import { configError, type Warning } from "../problems.js";

// Importing node:fs as a module would load its streams and promises too.
const fs = process.getBuiltinModule("node:fs");

/** The folders in which a project keeps its configuration. */
export const CONFIG_FOLDERS = [".vibe", ".agents"];
/** The files that can hold a folder's instructions. Only the first of them that exists is read. */
export const GUIDANCE_FILES = ["AGENTS.md", "CLAUDE.md"];
/** The prefix of the empty folder that a sandboxed run keeps inside a configuration folder. See `holdConfigFolders`. */
export const HOLD_PREFIX = ".held-";
const MARKDOWN = /\.md$/i;
const COMMENT = /^\s*#/;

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

/** Warns of each file that was surely meant to have one of these names. Notepad adds ".txt", and hides it. */
export function misnamedIn(folder: string, names: readonly string[]): Warning[] {
  return namesIn(folder).flatMap((given) => {
    const meant = names.find((name) => name.toLowerCase() === given.toLowerCase().replace(/\.txt$/, ""));
    const source = join(folder, given);
    return meant && !exists(join(folder, meant))
      ? { message: `${source} is not read: rename it ${meant}.`, source }
      : [];
  });
}

/** `path`, and then each folder above it. */
export function pathAndParents(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [path] : [path, ...pathAndParents(parent)];
}

interface Decoded {
  /** With its own line endings and byte order mark. */
  readonly text: string;
  readonly encoding: string;
  /** The lines that are not valid in that encoding. */
  readonly guessed: readonly (readonly [text: string, bytes: Buffer])[];
}

/** Reads UTF-8, or UTF-16 with a byte order mark. Text may mix encodings, as a diff does, so guesses go by line. */
export function decode(bytes: Buffer): Decoded {
  const { isUtf8 } = process.getBuiltinModule("node:buffer");
  if (isUtf8(bytes)) return { text: bytes.toString(), encoding: "UTF-8", guessed: [] };
  const iconv = load("iconv-lite");
  const encoding: string = load("encoding-sniffer").getEncoding(bytes, { maxBytes: 3 });
  if (encoding.startsWith("UTF-16"))
    return { text: iconv.decode(bytes, encoding, { stripBOM: false }), encoding, guessed: [] };
  const guessed: [string, Buffer][] = [];
  const text = bytes.toString("latin1").replace(/^\xEF\xBB\xBF|[^\r\n]+/g, (latin1) => {
    const line = Buffer.from(latin1, "latin1");
    const utf8 = line.toString();
    if (isUtf8(line)) return utf8;
    const guess = isMostlyValid(utf8) ? utf8 : iconv.decode(line, "windows-1252");
    guessed.push([guess, line]);
    return guess;
  });
  return { text, encoding: "UTF-8", guessed };
}

/** Whether a line is UTF-8 that was cut short or has a stray byte. Windows-1252 seldom forms a character of UTF-8. */
function isMostlyValid(line: string): boolean {
  return line.replace(/[\p{ASCII}\uFFFD]/gu, "").length > line.slice(0, -1).replace(/[^\uFFFD]/g, "").length;
}

/** Loads a package at the moment of need. These two would add a third to the CPU of a run. */
function load(name: "encoding-sniffer" | "iconv-lite") {
  return process.getBuiltinModule("node:module").createRequire(import.meta.url)(name);
}

/**
 * The text with LF and no byte order mark. Only Markdown and comments may be in a guessed encoding, since a wrong guess
 * could change what a setting means.
 */
export function plainText({ text, guessed }: Omit<Decoded, "encoding">, source: string): string {
  const plain = text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const doubtful = MARKDOWN.test(source) ? undefined : guessed.find(([line]) => !COMMENT.test(line))?.[0];
  const index = plain.split("\n").findIndex((line) => line.includes("\0") || line === doubtful);
  if (index < 0) return plain;
  const sign = plain.includes("\0") ? ": it has a NUL byte, as binary data and UTF-16 do" : "";
  throw configError(`${source}:${index + 1}: This is not UTF-8 text${sign}. Save it in the UTF-8 encoding.`);
}

/** Undefined if there is no such file. */
export function readText(path: string): string | undefined {
  const bytes = readBytes(path);
  return bytes && plainText(decode(bytes), path);
}

function readBytes(path: string): Buffer | undefined {
  try {
    return fs.existsSync(path) ? fs.readFileSync(path) : undefined;
  } catch (error) {
    throw configError(`Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** Changes the text of a user's file. It keeps its encoding, byte order mark, line ending and guessed lines' bytes. */
export function rewriteText(path: string, text: string): void {
  const old = decode(readBytes(path) ?? Buffer.of());
  const iconv = load("iconv-lite");
  const guessed = new Map(old.guessed);
  const [mark, ending] = [/^\uFEFF/.exec(old.text)?.[0] ?? "", /\r\n?|\n/.exec(old.text)?.[0] ?? "\n"];
  const pieces = [mark, ...text.split(/(\n)/).map((piece) => (piece === "\n" ? ending : piece))];
  writePrivately(path, Buffer.concat(pieces.map((piece) => guessed.get(piece) ?? iconv.encode(piece, old.encoding))));
}

/** Replaces a file in one step, following a link, and leaves it readable by its owner alone. */
export function writePrivately(path: string, text: string | Buffer): void {
  const target = fs.existsSync(path) ? fs.realpathSync(path) : path;
  const draft = `${target}.${process.pid}.tmp`;
  fs.mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
  fs.writeFileSync(draft, text, { mode: 0o600, flush: true });
  fs.renameSync(draft, target);
}

import { readFile, stat } from "node:fs/promises";
import { join, posix } from "node:path";
import {
  type CommandOptions,
  hostSandbox,
  isSecretPath,
  type OpenWorkspace,
  outputText,
  type PromptBlock,
  runCommand,
} from "../../index.js";
import { isImageOrPdf, mediaTypeOf, SIGNATURE_BYTES } from "../../support/media-types.js";
import { readText } from "../config/files.js";
import { hideKeys, keyVariablesOf } from "../config/keys.js";
import { attachment, fileBlock } from "../interactive/attachments.js";
import type { Project } from "../project.js";

const MOST_LISTING_BYTES = 4 * 2 ** 20;
const MOST_LISTING_MS = 2000;
const LISTING_LIFETIME_MS = 5000;
const MOST_TEXT_BYTES = 100_000;
const MOST_BINARY_BYTES = 5 * 2 ** 20;

/** The working folder as the user reaches it: `@file` and `!command`. */
export class Folder {
  readonly #project: Project;
  #workspace: Promise<OpenWorkspace> | undefined;
  #listing: { at: number; files: Promise<string[]> } | undefined;

  constructor(project: Project) {
    this.#project = project;
  }

  /** Resolves with the command's output, in which keys are hidden. */
  async run(command: string, options: CommandOptions): Promise<string> {
    const value = await runCommand(await this.#open(), command, options);
    return hideKeys(this.#project, outputText({ status: "completed", value }));
  }

  /** The folder's files, leaving out links and hidden, ignored and secret files. */
  files(): Promise<string[]> {
    const at = performance.now();
    if (!this.#listing || at - this.#listing.at > LISTING_LIFETIME_MS) this.#listing = { at, files: this.#list() };
    return this.#listing.files;
  }

  /**
   * The files that `text` names as `@path`. Only listed files are attached, so pasted text cannot leak a secret.
   * The agent can still read any other with its tools, under their rules.
   */
  async mentionedIn(text: string): Promise<PromptBlock[]> {
    const mentions = Array.from(text.matchAll(/(?<!\S)@(?:"([^"\n]+)"|(\S+))/g), ([, quoted, bare = ""]) =>
      quoted ? [quoted] : [bare, bare.replace(/[.,;:!?)]+$/, "")],
    );
    if (mentions.length === 0) return [];
    const listed = new Set(await this.files());
    const paths = [...new Set(mentions.flat().map((path) => posix.normalize(path)))].filter((path) => listed.has(path));
    return (await Promise.all(paths.map((path) => this.#attach(path).catch(() => [])))).flat();
  }

  async close(): Promise<void> {
    await (await this.#workspace)?.close();
  }

  async #attach(path: string): Promise<PromptBlock[]> {
    const file = join(this.#project.cwd, path);
    if ((await stat(file)).size > MOST_BINARY_BYTES) return [];
    const bytes = await readFile(file);
    const mediaType = mediaTypeOf(bytes.toString("latin1", 0, SIGNATURE_BYTES)) ?? "";
    if (isImageOrPdf(mediaType)) return [fileBlock(mediaType, bytes.toString("base64"), path)];
    if (bytes.length > MOST_TEXT_BYTES) return [];
    return [attachment("file", path, hideKeys(this.#project, readText(file) ?? ""))];
  }

  async #list(): Promise<string[]> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    const search = (await this.#open()).ripgrep(
      ["--no-config", "--no-require-git", "--files", "--null", "--path-separator=/"],
      {
        onOutput(chunk, stream) {
          if (stream !== "stdout" || size > MOST_LISTING_BYTES) return;
          chunks.push(chunk);
          size += chunk.length;
        },
      },
    );
    const timer = setTimeout(() => search.stop(), MOST_LISTING_MS);
    await search.exited;
    clearTimeout(timer);
    const files = Buffer.concat(chunks).toString().split("\0").slice(0, -1);
    return files
      .filter((path) => !/\p{C}/u.test(path) && !isSecretPath(path))
      .sort((a, b) => a.length - b.length || (a < b ? -1 : 1));
  }

  #open(): Promise<OpenWorkspace> {
    this.#workspace ??= hostSandbox({ root: this.#project.cwd }).open({
      sessionId: "user",
      secretEnvVars: keyVariablesOf(this.#project),
      input: () => undefined as never,
      reopened: false,
    });
    return this.#workspace;
  }
}

/** The box that the user types in, with its history and completion. */
import { join } from "node:path";
import {
  type AutocompleteProvider,
  CombinedAutocompleteProvider,
  Editor,
  fuzzyFilter,
  type SlashCommand,
  type TUI,
} from "@earendil-works/pi-tui";
import { ownFolder, readText, writePrivately } from "../config/files.js";
import type { Project } from "../project.js";
import type { Folder } from "./folder.js";
import type { Screen } from "./screen.js";
import { accent, dim, plain } from "./style.js";

const MOST_SUGGESTIONS = 50;
const MOST_REMEMBERED = 100;
const MOST_REMEMBERED_CHARS = 10_000;

export function createEditor(screen: Screen, project: Project, folder: Folder, commands: () => SlashCommand[]): Editor {
  const selectList = { selectedPrefix: accent, selectedText: accent, description: dim, scrollInfo: dim, noMatch: dim };
  // The editor expects a whole TUI, but uses only `terminal.rows` and `requestRender`.
  const editor = new Editor(
    screen as unknown as TUI,
    { borderColor: dim, selectList },
    { paddingX: 2, autocompleteMaxVisible: 8 },
  );
  editor.focused = true;
  editor.setAutocompleteProvider(completion(project, folder, commands));
  for (const text of readHistory(project)) editor.addToHistory(text);
  return editor;
}

/** Keeps `text` for the up arrow. It is saved for later runs too, unless `session_logging` is off. */
export function remember(editor: Editor, project: Project, text: string): void {
  editor.addToHistory(text);
  if (!project.keepsSessions || text.length > MOST_REMEMBERED_CHARS) return;
  const history = [...readHistory(project).filter((earlier) => earlier !== text), text].slice(-MOST_REMEMBERED);
  try {
    writePrivately(historyFile(project), JSON.stringify(history));
  } catch {
    // A home that cannot be written is reported when the session is saved.
  }
}

function readHistory(project: Project): string[] {
  try {
    return JSON.parse(readText(historyFile(project)) ?? "[]").map(plain);
  } catch {
    return [];
  }
}

function historyFile({ home }: Project): string {
  return join(ownFolder(home), "prompt-history.json");
}

function completion({ cwd }: Project, folder: Folder, commands: () => SlashCommand[]): AutocompleteProvider {
  // The commands change with the folder's trust.
  const standard = (): AutocompleteProvider => new CombinedAutocompleteProvider(commands(), cwd);
  return {
    applyCompletion(lines, cursorLine, cursorCol, item, prefix) {
      // After fast typing, the suggestions on show may be for text that has since changed.
      if (!lines[cursorLine]?.slice(0, cursorCol).endsWith(prefix)) return { lines, cursorLine, cursorCol };
      return standard().applyCompletion(lines, cursorLine, cursorCol, item, prefix);
    },
    async getSuggestions(lines, line, column, options) {
      const prefix = /(?<!\S)@(?:"[^"]*|\S*)$/.exec(lines[line]?.slice(0, column) ?? "")?.[0];
      if (!prefix) {
        const found = await standard().getSuggestions(lines, line, column, options);
        return found && { ...found, items: found.items.filter(({ value }) => value === plain(value)) };
      }
      const files = matching(await folder.files(), prefix.replace(/^@"?/, "").toLowerCase());
      const items = files.map((path) => ({ label: path, value: path.includes(" ") ? `@"${path}"` : `@${path}` }));
      return items.length > 0 ? { prefix, items } : null;
    },
  };
}

/** The paths that contain the query, or if there are none, those that contain its letters in order. */
function matching(paths: string[], query: string): string[] {
  const exact = paths.filter((path) => path.toLowerCase().includes(query));
  return (exact.length > 0 ? exact : fuzzyFilter(paths, query, String)).slice(0, MOST_SUGGESTIONS);
}

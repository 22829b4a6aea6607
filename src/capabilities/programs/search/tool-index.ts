/** Ranks tools for a query by BM25 over their names, descriptions and arguments. */
import MiniSearch from "minisearch";
import { fieldsOf, isObject, type JsonObject } from "../../../support/json.js";
import { declarationOf } from "../../../tools/define.js";
import type { Tool } from "../../../tools/tool.js";

const FILLER = new Set("a an and are as at be by for from i in is it me my of on or that the this to with".split(" "));

/** Keyed by a list's first tool and not by the list, since each session has its own list of the same tools. */
const indexes = new WeakMap<Tool, { tools: readonly Tool[]; index: Promise<MiniSearch> }>();

/** Tools that the query names come first. If the query holds only names, no other tool is returned. */
export async function findTools(tools: readonly Tool[], query: string, limit: number): Promise<Tool[]> {
  const words = new Set(query.match(/[\p{L}\p{N}_-]+/gu));
  const named = tools.filter(({ name }) => words.has(name) && /[_-]|[a-z][A-Z]/.test(name));
  if (named.length === words.size) return named;
  const hits = (await indexOf(tools)).search(query);
  return [...new Set([...named, ...hits.map(({ id }) => tools[id] as Tool)])].slice(0, limit);
}

function indexOf(tools: readonly Tool[]): Promise<MiniSearch> {
  const first = tools[0] as Tool;
  const known = indexes.get(first);
  if (known?.tools.length === tools.length && known.tools.every((tool, at) => tool === tools[at])) return known.index;
  const index = buildIndex(tools);
  indexes.set(first, { tools, index });
  return index;
}

async function buildIndex(tools: readonly Tool[]): Promise<MiniSearch> {
  const index = new MiniSearch({
    fields: ["name", "description", "arguments"],
    tokenize: (text) => text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").match(/[\p{L}\p{N}]+/gu) ?? [],
    processTerm: (term) => (FILLER.has(term.toLowerCase()) ? null : stem(term.toLowerCase())),
    searchOptions: {
      boost: { name: 2, arguments: 0.4 },
      prefix: (term) => term.length > 3,
      fuzzy: (term) => (term.length > 4 ? 1 : false),
    },
  });
  for (const [id, { name, description, parameters }] of (await Promise.all(tools.map(declarationOf))).entries()) {
    index.add({ id, name, description, arguments: wordsOf(parameters) });
  }
  return index;
}

/** The names, descriptions and choices of the arguments. */
function wordsOf({ properties }: JsonObject): string {
  return Object.entries(fieldsOf(properties))
    .flatMap(([name, schema]) => (isObject(schema) ? [name, schema.description, schema.enum].flat() : name))
    .filter((word) => typeof word === "string")
    .join(" ");
}

/** Removes the common endings of an English word, so that its forms match each other. */
function stem(word: string): string {
  return word.replace(/(?<=.{3})(ies|ing|ed|es|e|y|(?<!s)s)$/, "");
}

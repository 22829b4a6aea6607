/** Reads the layers of configuration, and merges them as the original does. */
import { join } from "node:path";
import { messageOf } from "../../support/errors.js";
import { configError, type Warning } from "../problems.js";
import { namesIn, realFile } from "./files.js";
import { type Config, LAYER, LAYER_KEYS } from "./schema.js";
import { reportStrayKeys } from "./stray-keys.js";
import { checked, readToml } from "./toml-file.js";
import { toolNamed } from "./tool-names.js";

/** The home's `config.d/*.toml` in the order of their names, and then its `config.toml`. */
export function homeLayers(home: string, warnings: Warning[]): Config[] {
  const main = fileLayer(join(home, "config.toml"), warnings);
  const folder = join(home, "config.d");
  const fragments = namesIn(folder).filter((name) => /^[^.].*\.toml$/i.test(name) && realFile(join(folder, name)));
  return [...fragments.map((name) => fileLayer(join(folder, name), warnings, main.strict_config)), main];
}

export function fileLayer(file: string, warnings: Warning[], strict = false): Config {
  const toml = readToml(file, LAYER);
  if (!toml) return {};
  reportStrayKeys(toml, warnings, toml.value.strict_config ?? strict);
  return toml.value;
}

/** One layer for each `VIBE_<KEY>` variable. `__` nests, and lists and tables are JSON. */
export function environmentLayers(): Config[] {
  return Object.keys(process.env)
    .sort()
    .flatMap((variable) => {
      const path = /^vibe_(.+)/.exec(variable.toLowerCase())?.[1]?.split("__") ?? [];
      const text = process.env[variable]?.trim();
      if (!text || !Object.hasOwn(LAYER_KEYS, path[0] ?? "")) return [];
      const layer = path.reduceRight<unknown>((value, key) => ({ [key]: value }), valueIn(variable, text));
      return [checked(LAYER, layer, () => variable)];
    });
}

function valueIn(variable: string, text: string): unknown {
  try {
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch (error) {
    // The rest of the message quotes the value, which may hold a key.
    const [cause] = messageOf(error).split(/,? (?:\.\.\.)?"/);
    throw configError(`${variable} is not valid JSON: ${cause}.`);
  }
}

/** Later layers win. */
export function mergeLayers(...layers: Config[]): Config {
  return layers.reduce(overlay);
}

function overlay(base: Config, layer: Config): Config {
  return {
    ...mergeKeys(base, layer),
    providers: replaceByName(base.providers, layer.providers),
    mcp_servers: replaceByName(base.mcp_servers, layer.mcp_servers),
    models: mergeTables(base.models, layer.models),
    tools: mergeTables(base.tools, layer.tools, toolNamed),
    session_logging: { ...base.session_logging, ...layer.session_logging },
    sandbox: { ...base.sandbox, ...layer.sandbox },
  };
}

const ADDS_UP = /^(denylist|sensitive_patterns$|disabled_|(agent|skill)_paths$)/;

/** The layer's values replace the base's, except in the lists that add up. */
function mergeKeys<Table extends object>(base: Table | undefined, layer: Table): Table {
  const merged = new Map(Object.entries(base ?? ({} as Table)));
  for (const [key, value] of Object.entries(layer)) {
    merged.set(key, ADDS_UP.test(key) ? [...new Set([...(value ?? []), ...(merged.get(key) ?? [])])] : value);
  }
  return Object.fromEntries(merged) as Table;
}

/** An entry is replaced whole, never merged, so that one layer's API key is not sent to another layer's address. */
function replaceByName<Entry extends { name: string }>(base: Entry[] = [], layer: Entry[] = []): Entry[] {
  return [...new Map([...base, ...layer].map((entry) => [entry.name, entry])).values()];
}

function mergeTables<Table extends object>(
  base: Record<string, Table> = {},
  layer: Record<string, Table> = {},
  keyOf: (name: string) => string = String,
): Record<string, Table> {
  const merged = new Map<string, Table>();
  for (const [name, table] of [base, layer].flatMap(Object.entries)) {
    merged.set(keyOf(name), mergeKeys(merged.get(keyOf(name)), table));
  }
  return Object.fromEntries(merged);
}

/** Reads the layers of configuration, and merges them as the original does. */
import { join } from "node:path";
import { messageOf } from "../../support/errors.js";
import { configError, type Warning } from "../problems.js";
import { namesIn, realFile } from "./files.js";
import { type Config, LAYER, LAYER_KEYS, TOOL_KEYS, UNUSED_KEY, UNUSED_TOOL_KEY } from "./schema.js";
import { checked, readToml } from "./toml-file.js";
import { toolNamed } from "./tool-names.js";

/** The home's `config.d/*.toml` in the order of their names, and then its `config.toml`. */
export function homeLayers(home: string, warnings: Warning[]): Config[] {
  const names = namesIn(home);
  for (const name of [".env", "config.toml", "hooks.toml"]) {
    if (names.includes(name) || !names.includes(`${name}.txt`)) continue;
    const source = join(home, `${name}.txt`);
    warnings.push({ message: `${source} is not read. Notepad adds ".txt" and hides it: rename it ${name}.`, source });
  }
  const main = fileLayer(join(home, "config.toml"), warnings);
  const folder = join(home, "config.d");
  const fragments = namesIn(folder).filter((name) => /^[^.].*\.toml$/i.test(name) && realFile(join(folder, name)));
  return [...fragments.map((name) => fileLayer(join(folder, name), warnings, main.strict_config)), main];
}

export function fileLayer(file: string, warnings: Warning[], strict = false): Config {
  const toml = readToml(file, LAYER);
  if (!toml) return {};
  for (const path of unknownKeysIn(toml.value)) {
    const problem = `${toml.locate(path)}: The key ${JSON.stringify(path.join("."))} is unknown`;
    if (toml.value.strict_config ?? strict) throw configError(`${problem}, and strict_config is on.`);
    warnings.push({ message: `${problem} and has no effect.`, source: file });
  }
  if (toml.value.sandbox?.enabled) {
    const message = `${toml.locate(["sandbox", "enabled"])}: sandbox.enabled has no effect. Run vibe with --sandbox.`;
    warnings.push({ message, source: file });
  }
  return settingsOf(toml.value);
}

/** The path of each key, at the top or in a `[tools.NAME]` table, that is neither ours nor the original's. */
function unknownKeysIn(layer: Config): string[][] {
  const unknownIn = (table: object, known: object, unused: RegExp): string[] =>
    Object.keys(table).filter((key) => !Object.hasOwn(known, key) && !unused.test(key));
  const inTools = Object.entries(layer.tools ?? {}).flatMap(([name, table]) =>
    unknownIn(table, TOOL_KEYS, UNUSED_TOOL_KEY).map((key) => ["tools", name, key]),
  );
  return [...unknownIn(layer, LAYER_KEYS, UNUSED_KEY).map((key) => [key]), ...inTools];
}

/** Drops the keys that are not settings. */
export function settingsOf(layer: Config): Config {
  return Object.fromEntries(Object.entries(layer).filter(([key]) => Object.hasOwn(LAYER_KEYS, key)));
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
    ...base,
    ...layer,
    providers: replaceByName(base.providers, layer.providers),
    mcp_servers: replaceByName(base.mcp_servers, layer.mcp_servers),
    models: mergeTables(base.models, layer.models),
    tools: mergeTables(base.tools, layer.tools, toolNamed),
    session_logging: { ...base.session_logging, ...layer.session_logging },
    sandbox: { ...base.sandbox, ...layer.sandbox },
    disabled_tools: [...(base.disabled_tools ?? []), ...(layer.disabled_tools ?? [])],
  };
}

/** An entry is replaced whole, never merged, so that one layer's API key is not sent to another layer's address. */
function replaceByName<Entry extends { name: string }>(base: Entry[] = [], layer: Entry[] = []): Entry[] {
  return [...new Map([...base, ...layer].map((entry) => [entry.name, entry])).values()];
}

function mergeTables<Table>(
  base: Record<string, Table> = {},
  layer: Record<string, Table> = {},
  keyOf: (name: string) => string = String,
): Record<string, Table> {
  const merged = new Map<string, Table>();
  for (const [name, table] of [base, layer].flatMap(Object.entries)) {
    merged.set(keyOf(name), { ...merged.get(keyOf(name)), ...table });
  }
  return Object.fromEntries(merged);
}

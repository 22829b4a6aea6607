/** Agent profiles: the built-in ones, and `agents/NAME.toml`. */
import { join, parse } from "node:path";
import * as v from "valibot";
import { VibeError } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import type { Warning } from "../problems.js";
import { namesIn } from "./files.js";
import { nameFilter } from "./patterns.js";
import { type Config, choiceOf, LAYER_KEYS, spelledRight, text } from "./schema.js";
import { reportStrayKeys } from "./stray-keys.js";
import { readToml } from "./toml-file.js";

export interface Profile {
  readonly name: string;
  readonly description: string;
  /** A subagent is a tool of the main agent, and cannot be chosen. */
  readonly type: "agent" | "subagent";
  /** Added to the system prompt. */
  readonly instructions?: string | undefined;
  /** File edits inside the workspace run without asking. */
  readonly acceptsEdits?: boolean;
  /** Every call that might change something is denied. */
  readonly readsOnly?: boolean;
  /** The topmost layer of configuration. */
  readonly overrides: Config;
}

const PLANNING = `You are in plan mode: every call that could change anything is denied. Read and search, ask what you must, and then answer with a short plan: the files to change and how, and how to check the result. The user leaves plan mode to have it carried out.`;

/** Each profile of type `agent` allows everything that those before it do. `allowsAllOf` relies on this order. */
const BUILT_IN: readonly Profile[] = [
  {
    name: "plan",
    description: "Only reads, and proposes a plan",
    type: "agent",
    instructions: PLANNING,
    readsOnly: true,
    overrides: {},
  },
  { name: "ask", description: "Asks before edits and commands", type: "agent", overrides: {} },
  { name: "accept-edits", description: "Edits without asking", type: "agent", acceptsEdits: true, overrides: {} },
  { name: "auto-approve", description: "Never asks", type: "agent", overrides: { bypass_tool_permissions: true } },
  {
    name: "explore",
    description: "Read-only helper for broad code searches. Returns a summary.",
    type: "subagent",
    instructions: "Answer by reading the code. Report briefly, with paths and line numbers.",
    overrides: { enabled_tools: ["read_file", "grep", "glob"] },
  },
];

/** Profiles of the original that a configuration may still name as its default. */
const REPLACED_BY_ASK = ["default", "smart-approve", "lean"];

const PROFILE = spelledRight(
  v.object({
    ...LAYER_KEYS,
    description: v.optional(text),
    agent_type: v.optional(choiceOf("agent", "subagent"), "agent"),
    instructions: v.optional(text),
  }),
);

/**
 * Of profiles with the same name, the earliest folder's is used. A broken file is an error if it is the `wanted`
 * profile, and otherwise a warning.
 */
export function loadProfiles(
  folders: readonly string[],
  config: Config,
  wanted: string,
  warnings: Warning[],
): Profile[] {
  const files = new Map<string, string>();
  for (const folder of folders.toReversed()) {
    for (const file of namesIn(folder)) if (/\.toml$/i.test(file)) files.set(parse(file).name, join(folder, file));
  }
  const profiles = new Map(BUILT_IN.map((profile) => [profile.name, profile]));
  for (const [name, file] of files) {
    try {
      const toml = readToml(file, PROFILE);
      if (!toml) continue;
      const { description = name, agent_type: type, instructions, ...overrides } = toml.value;
      reportStrayKeys(toml, warnings, overrides.strict_config ?? config.strict_config);
      // A file may replace the `plan` profile, but it stays read-only, since users rely on that name.
      const readsOnly = name === "plan";
      profiles.set(name, { name, description, type, instructions, readsOnly, overrides });
    } catch (error) {
      if (name === wanted) throw error;
      warnings.push({ message: messageOf(error), source: file });
    }
  }
  const passes = nameFilter(config.enabled_agents, config.disabled_agents);
  return [...profiles.values()].filter(({ name }) => passes(name));
}

/** The profiles that a session can run on, which leaves out the subagents. */
export function selectable(profiles: readonly Profile[]): Profile[] {
  return profiles.filter(({ type }) => type === "agent");
}

/** Whether `next` is known to allow all that `previous` does. The user's own profiles cannot be compared. */
export function allowsAllOf(next: string, previous: string, profiles: readonly Profile[]): boolean {
  const rankOf = (name: string): number => BUILT_IN.findIndex((each) => each.name === name && profiles.includes(each));
  return next === previous || (rankOf(previous) >= 0 && rankOf(next) > rankOf(previous));
}

export function chooseProfile(profiles: readonly Profile[], name: string, isDefault: boolean): Profile {
  const choices = selectable(profiles);
  const named = (wanted: string): Profile | undefined => choices.find((profile) => profile.name === wanted);
  const meansAsk = name === "default" || (isDefault && REPLACED_BY_ASK.includes(name));
  const profile = named(name) ?? (meansAsk ? named("ask") : undefined);
  if (profile) return profile;
  const problem = profiles.some((each) => each.name === name) ? "is a subagent, not a primary agent" : "not found";
  // This code gives exit status 2, as the original does here.
  throw new VibeError(
    "unavailable",
    `Agent '${name}' ${problem}. Available: ${choices.map((each) => each.name).join(", ")}.`,
  );
}

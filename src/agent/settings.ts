/**
 * The two ways to vary an agent in an open session. `configure` lasts until the session closes and is never stored. A
 * run's settings hold for its whole turn, in any process, so they are stored as far as JSON can hold them.
 */

import { checkPriced, type Limits, limitsCost } from "../loop/limits.js";
import type { Setup } from "../loop/setup.js";
import { type ModelChoice, modelsOf } from "../models/providers.js";
import type { StoredSettings } from "../protocol/record.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules, withDefaults } from "../support/options.js";
import { outputFormat, SCHEMA, type Schema } from "../tools/schemas/schema.js";
import { type AgentOptions, LIMIT_RULES } from "./agent-options.js";
import { assemble } from "./assemble.js";

const SETTING_NAMES = ["model", "instructions", "tools", "toolFilter", "permissions", "compaction"] as const;

/** The options of an agent that can change in the middle of a session, since nothing is opened for them. */
export type SessionSettings = { [Name in (typeof SETTING_NAMES)[number]]?: AgentOptions[Name] | undefined };

export type Assembled = { options: Readonly<AgentOptions>; setup: Setup };

/** Applies `configure`. The session keeps the capabilities that it has open and the inputs that it has checked. */
export function reassemble({ options: before, setup }: Assembled, changes: SessionSettings): Assembled {
  checkOptions("configure", changes, Object.fromEntries(SETTING_NAMES.map((name) => [name, is.ANYTHING])));
  const options = withDefaults(before, changes) as AgentOptions;
  const changed = assemble(options);
  const added = changed.inputs.find((input) => !setup.inputs.includes(input));
  if (added)
    throw invalidConfig(`configure cannot add the session input "${added.name}". List it in the agent's inputs.`);
  // The open capabilities stay. Only tool search can be new, if there are more tools now, and it is last in the list.
  const capabilities = [...setup.capabilities, ...changed.capabilities.slice(setup.capabilities.length)];
  return { options, setup: { ...changed, capabilities, inputs: setup.inputs } };
}

/**
 * What one run can set in place of the agent's options.
 *
 * A blocking session or a workflow takes only ids, numbers and plain JSON Schema. When the turn is resumed or retried,
 * new settings are laid over these.
 *
 * After the session has been reopened, they come from the record. `outputSchema` is then its JSON Schema, without
 * refinements or transforms, unless you give it again. A model object or a `Budget` that is not the agent's must be
 * given again: until then the call rejects with `invalid_config`, and the turn is untouched.
 *
 * A `model` that a `beforeModel` hook returns is read in the same way as the one here.
 */
export interface RunSettings<OutputSchema = unknown> {
  /** A string is the id of one of the agent's models, or else of Mistral's. Subagents keep their own. */
  model?: ModelChoice | undefined;
  /** Each replaces the agent's limit of that name. */
  limits?: Limits | undefined;
  outputSchema?: (OutputSchema & Schema) | undefined;
}

export const SETTING_RULES: Rules<RunSettings> = { model: is.ANYTHING, limits: is.OBJECT, outputSchema: SCHEMA };

/** A turn's settings as they were given, as the loop uses them, and as the record holds them. */
type Applied = { settings: RunSettings; setup: Setup; stored: StoredSettings };

/**
 * Lays `given` over the turn's earlier settings: `remembered` if the turn began in this process, or else `stored`. If
 * the turn had a model object or a budget, which cannot be stored, this throws unless they are given again.
 */
export async function applySettings(
  base: Setup,
  given: RunSettings = {},
  stored: StoredSettings = {},
  remembered?: RunSettings,
): Promise<Applied> {
  if (given.limits) checkOptions("limits", given.limits, LIMIT_RULES);
  const earlier = remembered ?? fromStored(stored);
  const settings = { ...withDefaults(earlier, given), limits: withDefaults(earlier.limits ?? {}, given.limits) };
  const missing = stored.unstored?.find((name) => !(name === "model" ? settings.model : settings.limits.budget));
  if (missing)
    throw invalidConfig(`This turn's run had its own ${missing}, which cannot be stored. Give it again to go on.`);

  const setup: Setup = {
    ...base,
    models: modelsOf(settings.model ?? base.models, base.models),
    hasRunModel: settings.model !== undefined,
    limits: withDefaults(base.limits, settings.limits),
    outputSchema: settings.outputSchema ?? base.outputSchema,
  };
  if (limitsCost(setup.limits)) checkPriced(setup.models);
  const keys = setup.models.flatMap((model) => model.secretEnvVars ?? []);
  return {
    settings,
    setup: { ...setup, secretEnvVars: [...base.secretEnvVars, ...keys] },
    stored: await toStored(settings, base),
  };
}

async function toStored(
  { model, limits: { budget, ...limits } = {}, outputSchema }: RunSettings,
  base: Setup,
): Promise<StoredSettings> {
  const stored: StoredSettings = {};
  const unstored: StoredSettings["unstored"] = budget && budget !== base.limits.budget ? ["limits.budget"] : [];
  if (model !== undefined) {
    const choices = [model].flat();
    const isNamed = choices.every(
      (each) => typeof each === "string" || each === base.models.find(({ id }) => id === each.id),
    );
    if (isNamed) stored.model = choices.map((each) => (typeof each === "string" ? each : each.id));
    else unstored.push("model");
  }
  // JSON has no infinity, and writes null for it.
  if (Object.keys(limits).length > 0) stored.limits = JSON.parse(JSON.stringify(limits));
  if (outputSchema) stored.output_schema = (await outputFormat(outputSchema)).schema;
  return unstored.length > 0 ? { ...stored, unstored } : stored;
}

function fromStored({ model, limits = {}, output_schema }: StoredSettings): RunSettings {
  const numbers = Object.entries(limits).map(([name, limit]) => [name, limit ?? Number.POSITIVE_INFINITY]);
  return { model, limits: Object.fromEntries(numbers), outputSchema: output_schema };
}

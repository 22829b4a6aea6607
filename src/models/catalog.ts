/** What is known of Mistral's models without asking. An id that is missing here still works. */
import type { Price } from "./model.js";

interface KnownModel {
  readonly ids: readonly string[];
  readonly contextWindow: number | undefined;
  readonly price: Price;
  /** The values of `reasoning_effort` that the model takes. Undefined if unknown, as for an alias of several models. */
  readonly efforts: readonly string[] | undefined;
  readonly vision: boolean;
}

type Row = [
  ids: string,
  contextWindow: number | undefined,
  price: [input: number, cachedInput: number, output: number],
  efforts: string[] | undefined,
  reads?: "text only",
];

const ON_OR_OFF = ["none", "high"];
const UP_TO_MAX = ["low", "high", "max"];
const MEDIUM_3_5 = "mistral-medium-latest mistral-medium-3-5 mistral-medium-3 mistral-medium-2604 mistral-medium";

/**
 * As of 2027-01-04, from genai-prices 0.4.2, pi-ai 1.12.0 and mistral-vibe 3.2.10. Prices are US dollars per million
 * tokens. Where those sources disagree on what an alias stands for, the alias has the highest price and the smallest
 * window.
 */
const TABLE: Row[] = [
  ["mistral-large-4 mistral-large-4-0", 1_048_576, [0.7, 0.07, 2.1], ["low", "medium", "high"]],
  ["mistral-5-flash mistral-5-0-flash mistral-flash-5-0", 1_048_576, [0.21, 0.025, 0.6], UP_TO_MAX],
  ["mistral-5-nano mistral-5-0-nano mistral-nano-5-0", 1_048_576, [0.105, 0.0125, 0.3], UP_TO_MAX],
  ["mistral-small-latest mistral-small-2603 mistral-vibe-cli-fast", 262_144, [0.15, 0.015, 0.6], ON_OR_OFF],
  [MEDIUM_3_5, 262_144, [1.5, 0.15, 7.5], ON_OR_OFF],
  ["magistral-medium-latest mistral-vibe-cli-latest mistral-vibe-cli-with-tools", 262_144, [1.5, 0.15, 7.5], ON_OR_OFF],
  ["mistral-large-2512", 262_144, [0.5, 0.05, 1.5], []],
  ["ministral-14b-latest ministral-14b-2512", 262_144, [0.2, 0.02, 0.2], []],
  ["ministral-8b-latest ministral-8b-2512", 262_144, [0.15, 0.015, 0.15], []],
  ["ministral-3b-latest ministral-3b-2512", 131_072, [0.1, 0.01, 0.1], []],
  ["codestral-latest codestral-2508", 256_000, [0.3, 0.03, 0.9], [], "text only"],
  ["voxtral-small-latest voxtral-small-2507", 32_768, [0.1, 0.01, 0.4], [], "text only"],
  ["zai-glm-5-2", 1_048_576, [1.4, 0.14, 4.4], ON_OR_OFF, "text only"],
  ["zai-glm-5-3", 1_048_576, [1.4, 0.14, 4.4], UP_TO_MAX, "text only"],
  ["zai-glm-5-3-flash glm-5-3-flash", 1_048_576, [0.15, 0.03, 0.5], UP_TO_MAX],
  ["zai-glm-5-4 glm-5-4", 1_048_576, [1.4, 0.18, 4.4], UP_TO_MAX],
  [
    "deepseek-v4-1-flash-1017 deepseek-v4-1-flash",
    1_048_576,
    [0.3, 0.007, 1.2],
    ["none", "low", "high", "xhigh", "max"],
  ],
  // GLM 5.3 or 5.4.
  ["zai-glm-latest zai-glm-5", 1_048_576, [1.4, 0.18, 4.4], UP_TO_MAX, "text only"],
  // Large 2, 3 or 4. The service is asked for the window.
  ["mistral-large-latest", undefined, [2, 0.2, 6], undefined],
  // Magistral Small 1.2 or Small 4.
  ["magistral-small-latest", undefined, [0.5, 0.05, 1.5], undefined],
  // Older models that scripts still name, so that their budgets work. Most have no price for cached input.
  ["devstral-2512", 262_144, [0.4, 0.04, 2], undefined, "text only"],
  ["devstral-small-latest devstral-small-2507 labs-devstral-small-2512", undefined, [0.1, 0.1, 0.3], undefined],
  ["mistral-large-2411 pixtral-large-latest pixtral-large-2411", undefined, [2, 2, 6], undefined],
  ["mistral-medium-2505 mistral-medium-2508", undefined, [0.4, 0.04, 2], undefined],
  ["mistral-small-2506", undefined, [0.1, 0.1, 0.3], undefined],
  ["mistral-saba-latest", undefined, [0.2, 0.2, 0.6], undefined, "text only"],
  ["open-mistral-nemo pixtral-12b-latest", undefined, [0.15, 0.15, 0.15], undefined],
];

export const MISTRAL_MODELS: readonly KnownModel[] = TABLE.map(
  ([ids, contextWindow, [input, cachedInput, output], efforts, reads]) => ({
    ids: ids.split(" "),
    contextWindow,
    price: { input, output, cachedInput },
    efforts,
    vision: reads !== "text only",
  }),
);

/** A version may be written with a dot or with a dash. */
export function knownModel(id: string): KnownModel | undefined {
  const dashed = id.replaceAll(".", "-");
  return MISTRAL_MODELS.find(({ ids }) => ids.includes(dashed));
}

/**
 * The levels are spaced so that "low" is nearest to "none", and "medium" to "high", for a model that has only those
 * two.
 */
export const EFFORT_LEVELS = new Map(
  Object.entries({ none: 0, minimal: 1, low: 2, medium: 4, high: 5, xhigh: 6, max: 8 }),
);

/**
 * Of the efforts that a model takes, the closest to `wanted`, or undefined if it takes none. An unknown word stays as
 * it is.
 */
export function nearestEffort(wanted: string | undefined, taken: readonly string[] | undefined): string | undefined {
  const level = EFFORT_LEVELS.get(wanted ?? "");
  if (level === undefined || !taken) return wanted;
  const distance = (effort: string): number => Math.abs((EFFORT_LEVELS.get(effort) ?? 0) - level);
  return taken.toSorted((a, b) => distance(a) - distance(b))[0];
}

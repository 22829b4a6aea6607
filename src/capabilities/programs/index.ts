/** Programs and tool search. Only this file, and the options, are loaded for an agent that needs neither. */
import type { Capability, Provision } from "../../loop/capability.js";
import { declarationOf } from "../../tools/define.js";
import type { Tool } from "../../tools/tool.js";
import { MAX_TOOLS, programLimits, searchOptions, type ToolingOptions, type ToolSearchOptions } from "./options.js";

export type { ToolingOptions };

/** `mayNeedSearch` is false when the agent's tools are few and fixed. */
export function toolingCapabilities(options: ToolingOptions, mayNeedSearch: boolean): Capability[] {
  const limits = programLimits(options.programmaticTools);
  if (!limits && !mayNeedSearch && !options.toolSearch) return [];
  const search = searchOptions(options.toolSearch);
  const load = async (): Promise<Arranging> => (await import("./tooling.js")).openTooling(limits, search);
  return [{ open: limits ? load : () => searchWhenNeeded(search, load) }];
}

export type Arranging = Provision & Required<Pick<Provision, "arrange">>;

/** Loads tool search only once the agent's tools are too many to show, or one of them is deferred. */
function searchWhenNeeded({ thresholdChars }: ToolSearchOptions, load: () => Promise<Arranging>): Provision {
  let fitting: readonly Tool[] | undefined;
  let tooling: Arranging | undefined;
  return {
    async arrange(offer, history) {
      const { shown } = offer;
      if (!tooling && shown !== fitting) {
        const mayFit = shown.length <= MAX_TOOLS && !shown.some((tool) => tool.deferred);
        if (mayFit && JSON.stringify(await Promise.all(shown.map(declarationOf))).length <= thresholdChars)
          fitting = shown;
        else tooling = await load();
      }
      return tooling ? tooling.arrange(offer, history) : offer;
    },
  };
}

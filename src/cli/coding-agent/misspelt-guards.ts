import type { Capability, Tool } from "../../index.js";
import { meantName } from "../../support/matching.js";
import { namesOf, type ToolSources } from "../config/tool-names.js";
import { configError } from "../problems.js";

/**
 * Stops a turn if a pattern that takes a tool away or guards it is a slip for a tool's name, since the tool would run.
 * It waits for the turn, because only then are a server's tools known.
 */
export function refuseMisspeltGuards(patternsNow: () => readonly string[], sources: ToolSources): Capability {
  function check(tools: readonly Tool[]): void {
    const known = tools.flatMap(({ name }) => namesOf(name, sources)).map((name) => name.toLowerCase());
    for (const pattern of patternsNow().filter((each) => /^[\w.-]+$/.test(each))) {
      const meant = meantName(pattern.toLowerCase(), known);
      if (meant) {
        const remedy = `Did you mean "${meant}"? If not, write "${pattern}*".`;
        throw configError(`There is no tool "${pattern}" to disable or to guard with a hook. ${remedy}`);
      }
    }
  }
  return {
    open() {
      let checked: readonly Tool[] | undefined;
      return {
        arrange(offer) {
          if (offer.callable !== checked) check(offer.sources?.flatMap((tools) => tools ?? []) ?? []);
          checked = offer.callable;
          return offer;
        },
      };
    },
  };
}

import type { Capability, Tool } from "../../index.js";
import { meantName } from "../../support/matching.js";
import { namesOf, type ToolSources } from "../config/tool-names.js";
import { configError } from "../problems.js";

/**
 * Fails a turn if a pattern in `disabled_tools` or in a hook's `match` looks like a misspelt tool name, since the tool
 * that was meant would run unguarded. The check waits for a turn, because only then are the MCP servers' tools known.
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

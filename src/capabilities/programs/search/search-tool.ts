import { declaredBriefly, signatureOf, tool } from "../../../tools/define.js";
import type { Tool } from "../../../tools/tool.js";
import { LOADED_TOOLS } from "./discoveries.js";

const DEFAULT_RESULTS = 5;
const MAX_OVERVIEW_CHARS = 1200;

const ARGUMENTS = {
  query: { type: "string", minLength: 1, maxLength: 1000 },
  limit: { type: "integer", minimum: 1, maximum: 20 },
};
const DIRECT = { type: "boolean", description: "Load for direct calls, which alone can show you images." };

type Query = { query: string; limit?: number; direct?: boolean };

/** Whether the model can call a tool directly, and whether a program can. */
interface Callers {
  isDirect(tool: Tool): boolean;
  inPrograms(tool: Tool): boolean;
}

/**
 * The tool that searches `deferred`. A found tool that programs can call is described in the result, which keeps the
 * provider's prompt cache. Any other is declared from the next step on.
 */
export function searchTool(
  deferred: readonly Tool[],
  { isDirect, inPrograms }: Callers,
  others: readonly Tool[],
): Tool {
  let name = "search_tools";
  while (others.some((other) => other.name === name)) name += "_";
  const properties = deferred.some(inPrograms) ? { ...ARGUMENTS, direct: DIRECT } : ARGUMENTS;
  const finder = tool({
    name,
    description: `Load tools by keywords or name. ${deferred.length} more exist: ${overview(deferred)}`,
    inputSchema: { type: "object", properties, required: ["query"] },
    idempotent: true,
    async execute({ query, limit = DEFAULT_RESULTS, direct }: Query, context) {
      const { findTools } = await import("./tool-index.js");
      const found = withRelatives(await findTools(deferred, query, limit), deferred);
      const described = found.filter((tool) => inPrograms(tool) && !(direct && isDirect(tool)));
      const loaded = found.filter((tool) => !described.includes(tool)).map((tool) => tool.name);
      const signatures = await Promise.all(described.map((tool) => signatureOf(tool, { documented: true })));
      const lines = signatures.length > 0 ? ["In run_typescript, `tools` has:", ...signatures] : [];
      if (loaded.length > 0) lines.push(`You can now call: ${loaded.join(", ")}`);
      // This goes on the result's entry, since a hook may replace the output and its annotations.
      context.annotate({ [LOADED_TOOLS]: loaded });
      return lines.join("\n") || "No tool matches. Try other words.";
    },
  });
  return { ...declaredBriefly(finder), isExemptFromPermissions: true };
}

/**
 * Adds the deferred tools that share a first word with a found one, such as all of `process_*`. Loading them together
 * breaks the provider's prompt cache only once.
 */
function withRelatives(found: readonly Tool[], tools: readonly Tool[]): Tool[] {
  const familyOf = ({ name, deferred }: Tool): string | undefined => (deferred ? name.split("_")[0] : undefined);
  const families = new Set(found.flatMap((tool) => familyOf(tool) ?? []));
  return [...new Set([...found, ...tools.filter((tool) => families.has(familyOf(tool) ?? ""))])];
}

/** The names, or if they are too many, their commonest first words. */
function overview(tools: readonly Tool[]): string {
  const names = tools.map(({ name }) => name).join(", ");
  if (names.length <= MAX_OVERVIEW_CHARS) return names;
  const counts = new Map<string, number>();
  for (const { name } of tools) {
    const family = name.replace(/(?<=[^_-][_-]).*/, "*");
    counts.set(family, (counts.get(family) ?? 0) + 1);
  }
  const families = [...counts]
    .sort((a, b) => b[1] - a[1])
    .map(([family]) => family)
    .join(", ");
  if (families.length <= MAX_OVERVIEW_CHARS) return families;
  return `${families.slice(0, families.lastIndexOf(", ", MAX_OVERVIEW_CHARS))}, ...`;
}

/** Decides how each tool reaches the model: declared, as a function for programs, or through search. */
import type { Offer } from "../../loop/capability.js";
import { declarationOf, signatureOf, tool } from "../../tools/define.js";
import type { Tool } from "../../tools/tool.js";
import type { Arranging } from "./index.js";
import { MAX_TOOLS, type ProgramLimits, type ToolSearchOptions } from "./options.js";
import { Discoveries } from "./search/discoveries.js";
import { searchTool } from "./search/search-tool.js";

/** Of the tools that a request may hold, this many are left for what search finds. */
const ROOM_FOR_FOUND = 32;

interface Layout {
  callable: readonly Tool[];
  shown: readonly Tool[];
  /** The declarations for programs. */
  instructions: string;
  /** The deferred tools that are declared to the model once a search finds them. */
  declarable: ReadonlyMap<string, Tool>;
}

/** Without `limits` there are no programs, and `Tool.access` does not apply. */
export function openTooling(limits: ProgramLimits | undefined, search: ToolSearchOptions): Arranging {
  const discoveries = new Discoveries();
  let given: Offer | undefined;
  let layout: Layout;
  let shown: readonly Tool[];
  const runner = limits && programTool(limits, () => given?.callable ?? []);
  return {
    tools: runner && [runner],
    async arrange(offer, history) {
      const changed = offer.callable !== given?.callable || offer.shown !== given.shown;
      if (changed) layout = await layOut(offer, runner, search);
      given = offer;
      if ((layout.declarable.size > 0 && discoveries.update(history)) || changed) {
        const found = discoveries.among(layout.declarable, MAX_TOOLS - layout.shown.length);
        shown = [...layout.shown, ...found];
      }
      const instructions = [offer.instructions, layout.instructions].filter(Boolean).join("\n\n");
      return { ...offer, callable: layout.callable, shown, instructions };
    },
  };
}

function programTool(limits: ProgramLimits, tools: () => readonly Tool[]): Tool {
  return tool({
    name: "run_typescript",
    description:
      "Runs TypeScript that calls tools as `await tools.name(args)`. Use it to chain, loop over or filter calls: " +
      "you see only what it returns or logs. Top-level await and return work, as does Promise.all. " +
      "A failed call throws. No imports, Node or web APIs, and no state between runs.",
    inputSchema: { type: "object", properties: { code: { type: "string" } }, required: ["code"] },
    access: "direct",
    // A second run replays the first from its record.
    idempotent: true,
    changesFiles: false,
    async execute({ code }: { code: string }, context) {
      const { runProgram } = await import("./program.js");
      return runProgram(code, limits, tools(), context);
    },
  });
}

async function layOut(offer: Offer, runner: Tool | undefined, search: ToolSearchOptions): Promise<Layout> {
  // The agent's toolFilter may have taken the runner away.
  const programs = runner !== undefined && offer.callable.includes(runner);
  const isDirect = (tool: Tool): boolean => !runner || tool.access !== "programmatic";
  const inPrograms = (tool: Tool): boolean => programs && tool.access !== "direct";
  // A tool that is also declared needs no second copy of its descriptions.
  const signature = (tool: Tool): Promise<string> => signatureOf(tool, { documented: !isDirect(tool) });
  const sizeOf = async (tool: Tool): Promise<number> =>
    (isDirect(tool) ? JSON.stringify(await declarationOf(tool)).length : 0) +
    (inPrograms(tool) ? (await signature(tool)).length : 0);

  const usable = offer.shown.filter((tool) => isDirect(tool) || inPrograms(tool));
  const pinned = usable.filter(
    (tool) => tool === runner || tool.isExemptFromPermissions || search.alwaysShow.includes(tool.name),
  );
  const wanted = usable.filter((tool) => !tool.deferred || pinned.includes(tool));
  const fits = async (tools: readonly Tool[], most: number): Promise<boolean> => {
    if (tools.filter(isDirect).length > most) return false;
    let size = 0;
    for (const tool of tools) if (size <= search.thresholdChars) size += await sizeOf(tool);
    return size <= search.thresholdChars;
  };

  let kept = new Set(wanted);
  if (!(await fits(wanted, MAX_TOOLS))) {
    // Each source of tools is kept or deferred as a whole. If the model saw part of a source, it would assume that
    // there is no more.
    const available = kept;
    kept = new Set(pinned);
    for (const source of offer.sources ?? []) {
      const more = new Set([...kept, ...(source ?? []).filter((tool) => available.has(tool))]);
      if (await fits([...more], MAX_TOOLS - ROOM_FOR_FOUND)) kept = more;
    }
  }

  const upFront = usable.filter((tool) => kept.has(tool));
  const deferred = usable.filter((tool) => !kept.has(tool));
  const finder = deferred.length > 0 ? [searchTool(deferred, { isDirect, inPrograms }, offer.callable)] : [];
  const signatures = await Promise.all(upFront.filter(inPrograms).map(signature));
  return {
    callable: [...offer.callable.filter(isDirect), ...finder],
    shown: [...upFront.filter(isDirect), ...finder],
    instructions:
      signatures.length > 0 ? `In run_typescript:\ndeclare const tools: {\n${signatures.join("\n")}\n}` : "",
    declarable: new Map(deferred.filter(isDirect).map((tool) => [tool.name, tool])),
  };
}

/** The flags that say what a session's tools may do. The session keeps them, so that resuming it lifts no guard. */
import { join } from "node:path";
import { messageOf } from "../support/errors.js";
import { shellWord } from "../support/text.js";
import { readText, writePrivately } from "./config/files.js";
import { type Flags, isHeadless } from "./flags.js";
import { loadProject, type Project } from "./project.js";

type KeptFlags = Pick<Flags, "agent" | "sandbox" | "enabledTools" | "disabledTools">;

/** Each flag, and the arguments that end it. */
const KEPT = {
  agent: ["--agent", "another --agent"],
  sandbox: ["--sandbox", "--no-sandbox"],
  enabledTools: ["--enabled-tools", "--enabled-tools '*'"],
  disabledTools: ["--disabled-tools", "--disabled-tools ''"],
} as const;

/**
 * Replaces those of the session's flags that are `given`. Call it once the session is claimed. Tool lists that would
 * replace the session's wait until a turn has checked them, so that a misspelt one changes nothing.
 */
export function keepFlags(project: Project, sessionId: string, given: KeptFlags): void {
  const { flags, profile, keepsSessions } = project;
  // With this pattern, wrappers such as `vibeCliChat` ask for one reply without tools. Their next call may want tools.
  if (!keepsSessions || flags.disabledTools?.includes("re:.*")) return;
  const { agent, sandbox, enabledTools, disabledTools } = given;
  const file = fileOf(project, sessionId);
  const old = readText(file) ?? "{}";
  const text = JSON.stringify({
    ...JSON.parse(old),
    // Auto-approval has to be chosen again for each run.
    ...(agent && { agent: profile.overrides.bypass_tool_permissions ? undefined : agent }),
    ...(sandbox !== undefined && { sandbox: sandbox ? true : undefined }),
    ...(enabledTools && { enabledTools: enabledTools.includes("*") ? undefined : enabledTools }),
    ...(disabledTools && { disabledTools: disabledTools.some(Boolean) ? disabledTools : undefined }),
  });
  if (text !== old) writePrivately(file, text);
}

/** The project with the session's flags, apart from those that the command line has `given` again. */
export async function withKeptFlags(project: Project, sessionId: string, given = project.flags): Promise<Project> {
  const kept: KeptFlags = JSON.parse(readText(fileOf(project, sessionId)) ?? "{}");
  if (given.ignoreKeptAgent) kept.agent = undefined;
  const names = (Object.keys(KEPT) as (keyof KeptFlags)[]).filter((name) => kept[name] && given[name] === undefined);
  // Here `*` only ends the session's list. It does not take the place of the configuration's.
  const endsList = given.enabledTools?.includes("*");
  if (names.length === 0 && !endsList) return project;
  const words = names.flatMap((name) =>
    [kept[name]].flat().map((value) => KEPT[name][0] + (typeof value === "string" ? ` ${shellWord(value)}` : "")),
  );
  const ways = names.map((name) => KEPT[name][1]).join(", ");
  const asking = names.includes("sandbox") ? " Its tools run unasked only if you pass --sandbox again." : "";
  const message = `This session keeps ${words.join(" ")}. To end that, pass ${ways}.${asking}`;
  const notices = names.length > 0 ? [{ message }] : [];
  const flags = {
    ...project.flags,
    ...(endsList && { enabledTools: undefined }),
    ...Object.fromEntries(names.map((name) => [name, name === "sandbox" ? "kept" : kept[name]])),
  };
  const loaded = await loadProject(flags).catch((error: Error) => {
    // A script can name another profile. A user in an editor cannot, until the session is open.
    if (names.includes("agent") && !isHeadless(flags)) {
      notices.push({ message: `${messageOf(error)} The session is on the ask profile instead.` });
      return loadProject({ ...flags, agent: "ask" });
    }
    error.message += ` ${message}`;
    throw error;
  });
  const fresh = loaded.warnings.filter((warning) => !project.warnings.some((each) => each.message === warning.message));
  const { store, sessionFolder, warnings } = project;
  return { ...loaded, store, sessionFolder, warnings: [...warnings, ...fresh, ...notices] };
}

function fileOf({ sessionFolder }: Project, sessionId: string): string {
  return join(sessionFolder, "..", "flags", `${sessionId}.json`);
}

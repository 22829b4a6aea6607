/** The flags that say what a session's tools may do. The session keeps them, so that resuming it lifts no guard. */
import { join } from "node:path";
import { shellWord } from "../support/text.js";
import { ownFolder, readText, writePrivately } from "./config/files.js";
import type { Flags } from "./flags.js";
import { loadProject, type Project } from "./project.js";

type KeptFlags = Pick<Flags, "agent" | "sandbox" | "enabledTools" | "disabledTools">;

/** Each flag, and the arguments that end it. */
const KEPT = {
  agent: ["--agent", "another --agent"],
  sandbox: ["--sandbox", "--no-sandbox"],
  enabledTools: ["--enabled-tools", "--enabled-tools '*'"],
  disabledTools: ["--disabled-tools", "--disabled-tools ''"],
} as const;

/** Call it once the session is claimed, and again if its profile changes. */
export function keepFlags(project: Project, sessionId: string): void {
  const { flags, profile, keepsSessions } = project;
  // With this pattern, wrappers such as `vibeCliChat` ask for one reply without tools. Their next call may want tools.
  if (!keepsSessions || flags.disabledTools?.includes("re:.*")) return;
  const kept: KeptFlags = {
    // Auto-approval has to be chosen again for each run.
    agent: profile.overrides.bypass_tool_permissions ? undefined : flags.agent,
    sandbox: flags.sandbox || undefined,
    enabledTools: flags.enabledTools?.includes("*") ? undefined : flags.enabledTools,
    disabledTools: flags.disabledTools?.some(Boolean) ? flags.disabledTools : undefined,
  };
  const [file, text] = [fileOf(project, sessionId), JSON.stringify(kept)];
  if (text !== (readText(file) ?? "{}")) writePrivately(file, text);
}

/** The project with the session's flags, apart from those that the command line has `given` again. */
export async function withKeptFlags(project: Project, sessionId: string, given = project.flags): Promise<Project> {
  const kept: KeptFlags = JSON.parse(readText(fileOf(project, sessionId)) ?? "{}");
  const names = (Object.keys(kept) as (keyof KeptFlags)[]).filter((name) => given[name] === undefined);
  if (names.length === 0) return project;
  const words = names.flatMap((name) =>
    [kept[name]].flat().map((value) => KEPT[name][0] + (typeof value === "string" ? ` ${shellWord(value)}` : "")),
  );
  const message = `This session keeps ${words.join(" ")}. To end that, pass ${names.map((name) => KEPT[name][1]).join(", ")}.`;
  const flags = { ...project.flags, ...Object.fromEntries(names.map((name) => [name, kept[name]])) };
  const loaded = await loadProject(flags).catch((error: Error) => {
    error.message += ` ${message}`;
    throw error;
  });
  const fresh = loaded.warnings.filter((warning) => !project.warnings.some((each) => each.message === warning.message));
  const { store, sessionFolder, warnings } = project;
  return { ...loaded, store, sessionFolder, warnings: [...warnings, ...fresh, { message }] };
}

/** It is in the home even if sessions are kept elsewhere, since the agent cannot write there unasked. */
function fileOf({ home }: Project, sessionId: string): string {
  return join(ownFolder(home), "flags", `${sessionId}.json`);
}

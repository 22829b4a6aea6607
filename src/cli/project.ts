/** Everything that the flags, the home and the working folder say about the agent. */
import { isAbsolute, join } from "node:path";
import { fileStore, memoryStore, type SessionStore, type SkillDefinition } from "../index.js";
import { exists, misnamedIn, ownFolder, realFolder, resolvePath, vibeHome } from "./config/files.js";
import { type HookConfig, loadHooks } from "./config/hook-files.js";
import { loadDotEnv } from "./config/keys.js";
import { environmentLayers, fileLayer, homeLayers, mergeLayers } from "./config/layers.js";
import { type McpServers, mcpServers } from "./config/mcp-servers.js";
import { activeModel, type ConfiguredModel, DEFAULT_MODELS } from "./config/models.js";
import { chooseProfile, loadProfiles, type Profile } from "./config/profiles.js";
import type { Config } from "./config/schema.js";
import { findSkills } from "./config/skills.js";
import { type Trust, trustOf } from "./config/trust.js";
import type { Flags } from "./flags.js";
import { configError, type Warning } from "./problems.js";
import { requireFolder, type SettledFlags } from "./workspace.js";

export interface Project {
  readonly flags: SettledFlags;
  /** The working folder's real path. */
  readonly cwd: string;
  /** The workspace's other folders. */
  readonly addedFolders: readonly string[];
  /** The added folders that are trusted, and so may configure the agent. */
  readonly trustedAdditions: readonly string[];
  readonly home: string;
  /** The trusted `.vibe` folders and then the home: where agents, prompts and hooks are looked for. */
  readonly configFolders: readonly string[];
  readonly trust: Trust;
  /** The layers beneath the profile. */
  readonly baseConfig: Config;
  /** Every layer merged, the profile and the flags included. */
  readonly config: Config;
  readonly profile: Profile;
  readonly profiles: readonly Profile[];
  /** The model of a new session. */
  readonly model: ConfiguredModel;
  readonly skills: readonly SkillDefinition[];
  readonly mcps: McpServers;
  readonly hooks: readonly HookConfig[];
  readonly store: SessionStore;
  /** False if `session_logging` is off. Then nothing of a session is written to disk. */
  readonly keepsSessions: boolean;
  readonly sessionFolder: string;
  /** What the user should be told. Resuming a session and building the agent can add more. */
  readonly warnings: Warning[];
}

/** What a session runs on. */
export interface Selection {
  readonly project: Project;
  readonly model: ConfiguredModel;
}

/** Reads the configuration, and starts nothing. It reads no file of a folder that is not trusted. */
export async function loadProject(flags: SettledFlags): Promise<Project> {
  const home = vibeHome();
  const cwd = requireFolder("--workdir", flags.workdir || ".");
  const added = (paths: string[] = []): string[] => paths.map((path) => requireFolder("--add-dir path", path, cwd));
  const trustedAdditions = added(flags.addDir);
  const addedFolders = [...trustedAdditions, ...added(flags.untrustedDirs)];
  const warnings: Warning[] = [];
  loadDotEnv(home, warnings);

  const trust = trustOf(cwd, home, flags);
  warnings.push(...trust.suspect.map(suspectFolderWarning), ...repositoryWarning(trust));
  const usable = trust.folders.filter((folder) => !trust.suspect.includes(folder));
  const projectFolders = dotFoldersIn(usable, home);
  const configFolders = [...new Set([...projectFolders, ...dotFoldersIn(trustedAdditions, home), home])];
  const projectOf = (configFolder: string): string | undefined =>
    [...usable, ...trustedAdditions].find((folder) => dotFoldersIn([folder], home).includes(configFolder));
  warnings.push(
    ...misnamedIn(home, [".env", "AGENTS.md", "config.toml", "hooks.toml"]),
    ...projectFolders.flatMap((folder) => misnamedIn(folder, ["config.toml", "hooks.toml"])),
    ...trust.folders.flatMap((folder) => misnamedIn(folder, ["AGENTS.md"])),
  );
  const baseConfig = readConfig(home, projectFolders, warnings);

  const wanted = flags.agent ?? (baseConfig.default_agent || "accept-edits");
  const agentFolders = [...agentPaths(baseConfig, cwd, trust), ...configFolders.map((each) => join(each, "agents"))];
  const profiles = loadProfiles(agentFolders, baseConfig, wanted, warnings);
  const profile = chooseProfile(profiles, wanted, flags.agent === undefined);
  const withoutBypass = flags.autoApprove === false ? { bypass_tool_permissions: false } : {};
  const config = mergeLayers(baseConfig, withoutBypass, profile.overrides, flagLayer(flags));
  if (config.bypass_tool_permissions && [baseConfig, config].some((layer) => layer.enable_auto_approve === false)) {
    throw configError("Auto-approval is turned off by enable_auto_approve in the configuration.");
  }

  const { enabled: keepsSessions = true, save_dir } = config.session_logging ?? {};
  const sessionFolder = join(ownFolder(save_dir ? resolvePath(save_dir, cwd) : home), "sessions");
  return {
    flags,
    cwd,
    addedFolders,
    trustedAdditions,
    home,
    configFolders,
    trust,
    baseConfig,
    config,
    profile,
    profiles,
    model: activeModel({ config, flags }, warnings),
    skills: await findSkills(config, cwd, [...trust.folders, ...trustedAdditions], home, warnings),
    mcps: { ...mcpServers(config, cwd, home, warnings), ...flags.servers },
    hooks: loadHooks(configFolders, projectOf, warnings),
    store: keepsSessions ? fileStore(sessionFolder) : memoryStore(),
    keepsSessions,
    sessionFolder,
    warnings,
  };
}

/**
 * The name of the profile to show. If a flag or a setting approves everything, every profile except `plan` is shown as
 * `auto-approve`, since that is how it acts.
 */
export function profileInForce({ config, profile }: Project): string {
  if (profile.readsOnly) return profile.name;
  return config.bypass_tool_permissions && !profile.overrides.bypass_tool_permissions ? "auto-approve" : profile.name;
}

/** The warnings of a command that cannot ask whether to trust the folder. They also say what it has ignored there. */
export function unattendedWarnings({ cwd, trust, warnings }: Project): Warning[] {
  if (trust.ignored.length === 0) return warnings;
  const problem = `${cwd} is not trusted; its configuration (${trust.ignored.join(", ")}) is ignored.`;
  return [{ message: `${problem} Pass --trust to use it for this run.`, source: cwd }, ...warnings];
}

/** The `.vibe` of each folder that has one. The user's own `~/.vibe` is left out, since it is not a project's. */
function dotFoldersIn(folders: readonly string[], home: string): string[] {
  return folders
    .flatMap((folder) => realFolder(join(folder, ".vibe")) ?? [])
    .filter((each) => each !== realFolder(home));
}

function repositoryWarning({ ignoredAbove }: Trust): Warning[] {
  if (ignoredAbove.length === 0) return [];
  const problem = `The repository's configuration above this folder (${ignoredAbove.join(", ")}) is ignored.`;
  return [{ message: `${problem} To use it, list the repository's top as trusted in trusted_folders.toml.` }];
}

function suspectFolderWarning(folder: string): Warning {
  const problem = `${join(folder, ".vibe")} is ignored, since a command under --sandbox may have written it.`;
  return { message: `${problem} Check it, and list ${folder} in trusted_folders.toml.`, source: folder };
}

/**
 * The folders of `agent_paths`. A relative path leads into the working folder, so it is used only if that folder is
 * trusted: a profile can start programs.
 */
function agentPaths({ agent_paths = [] }: Config, cwd: string, trust: Trust): string[] {
  return agent_paths
    .filter((path) => trust.state === "trusted" || isAbsolute(path) || /^~([\\/]|$)/.test(path))
    .map((path) => resolvePath(path, cwd));
}

function readConfig(home: string, projectFolders: readonly string[], warnings: Warning[]): Config {
  const user = mergeLayers(DEFAULT_MODELS, ...homeLayers(home, warnings));
  const nearest = projectFolders.map((folder) => join(folder, "config.toml")).find(exists);
  const project = nearest ? fileLayer(nearest, warnings, user.strict_config) : {};
  return mergeLayers(user, project, ...environmentLayers());
}

function flagLayer({ enabledTools, disabledTools, autoApprove, sandbox }: Flags): Config {
  return {
    disabled_tools: disabledTools,
    ...(enabledTools && { enabled_tools: enabledTools }),
    ...(sandbox !== undefined && { sandbox: { enabled: sandbox !== false } }),
    ...(autoApprove && { bypass_tool_permissions: true }),
  };
}

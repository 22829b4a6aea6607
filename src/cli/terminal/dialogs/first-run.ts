/** What has to be settled before a chat: the folder's trust, and a key. */

import { messageOf } from "../../../support/errors.js";
import { hasKey, saveKey } from "../../config/keys.js";
import type { ConfiguredModel } from "../../config/models.js";
import { saveTrust } from "../../config/trust.js";
import { loadProject, type Project } from "../../project.js";
import { type Dialogs, paragraphs } from "./dialogs.js";

const LOCAL_SERVER = "http://127.0.0.1:8080/v1";

/**
 * Asks whether to trust the folder, if it has configuration and the user has not been asked before. Resolves with the
 * project as it is after the answer, or with undefined if the user quits.
 */
export async function settleTrust(dialogs: Dialogs, project: Project): Promise<Project | undefined> {
  const { trust, flags } = project;
  if (trust.state !== "unknown" || trust.ignored.length === 0) return project;
  const trusted = await askTrust(dialogs, project, "quit");
  if (trusted === undefined) return undefined;
  if (trusted === "later") return project;
  saveTrust(project, trusted);
  return loadProject(flags);
}

/** The first choice changes nothing, since people press Enter without reading. `leaving` says what Esc does. */
export function askTrust(
  dialogs: Dialogs,
  { cwd, trust }: Project,
  leaving: string,
): Promise<boolean | "later" | undefined> {
  const files = trust.ignored.length > 0 ? ` (${trust.ignored.join(", ")})` : "";
  return dialogs.choose<boolean | "later">({
    title: "Trust this folder?",
    body: paragraphs(
      cwd,
      `Its own configuration${files} can instruct the agent, change its permissions and run programs. /trust changes your answer.`,
    ),
    choices: [
      {
        label: trust.state === "trusted" ? "Leave it trusted" : "Not now: ignore its configuration this time",
        value: "later",
      },
      { label: "Yes, trust it", value: true },
      { label: "No, and do not ask again", value: false },
    ],
    escape: leaving,
  });
}

/** If the model has no key, offers the ways to get a model that works. Resolves with undefined if the user leaves. */
export async function settleModel(dialogs: Dialogs, project: Project): Promise<Project | "tour" | undefined> {
  const { home, model } = project;
  while (!hasKey(model)) {
    const way = await dialogs.choose({
      title: `There is no API key for ${model.provider}`,
      choices: [
        { label: "Paste an API key", value: "key" },
        { label: "Use a local server, such as llama.cpp, Ollama or LM Studio", value: "server" },
        { label: "Play a scripted tour", value: "tour" },
      ] as const,
      escape: "quit",
    });
    if (way === undefined || way === "tour") return way;
    if (way === "key") await askForKey(dialogs, home, model);
    const local = way === "server" && (await askForServer(dialogs, project));
    if (local) return local;
  }
  return project;
}

async function askForServer(dialogs: Dialogs, { flags }: Project): Promise<Project | undefined> {
  const ports = `Enter alone takes llama.cpp's, ${LOCAL_SERVER}. Ollama's port is 11434, and LM Studio's 1234.`;
  for (let problem = ""; ; ) {
    const address = await dialogs.text({ title: "The server's address", body: paragraphs(ports, problem) });
    if (address === undefined) return undefined;
    const baseUrl = apiAddressOf(address.trim() || LOCAL_SERVER);
    const about = `Enter alone suits a server with one model. To skip these questions: vibe --base-url ${baseUrl} --model NAME`;
    const name = await dialogs.text({ title: "The model's name", body: paragraphs(about) });
    if (name === undefined) return undefined;
    try {
      return await loadProject({ ...flags, baseUrl, model: name.trim() || flags.model });
    } catch (error) {
      problem = messageOf(error);
    }
  }
}

/** Fills in what people leave out of `http://localhost:11434/v1`. */
function apiAddressOf(typed: string): string {
  const address = typed.includes("://") ? typed : `http://${typed}`;
  return address.replace(/^(\w+:\/\/[^/]+)\/?$/, "$1/v1");
}

/** Whether the model has a key, after asking for one if need be. */
export async function settleKey(dialogs: Dialogs, home: string, model: ConfiguredModel): Promise<boolean> {
  return hasKey(model) || (await askForKey(dialogs, home, model)) !== undefined;
}

/** Resolves with the file that the key was saved in. */
export async function askForKey(dialogs: Dialogs, home: string, model: ConfiguredModel): Promise<string | undefined> {
  const { provider, keyVariable = "MISTRAL_API_KEY" } = model;
  const source = keyVariable === "MISTRAL_API_KEY" ? "Create one at https://console.mistral.ai. " : "";
  const about = `${source}It is saved as ${keyVariable} in ${home}/.env, which only you can read.`;
  for (let problem = ""; ; ) {
    const body = paragraphs(about, "A local model needs none: run vibe --base-url URL.", problem);
    const key = await dialogs.text({ title: `Paste your API key for ${provider}`, body, secret: true });
    if (key === undefined) return undefined;
    try {
      return saveKey(home, keyVariable, key);
    } catch (error) {
      problem = messageOf(error);
    }
  }
}

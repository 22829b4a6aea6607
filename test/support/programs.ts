import { Agent } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { toolTexts } from "./events";

/** A model that runs `code`, and then answers with what it was told of it. Any process can take either step. */
export const programmer = (code) =>
  scriptedModel((request) => toolTexts(request)[0] ?? call("run_typescript", { code }));

/** What the model reads after running `code`. */
export async function runCode(code, options = {}, runOptions = {}) {
  const agent = new Agent({ model: programmer(code), programmaticTools: true, ...options });
  return (await agent.run("Go.", runOptions)).text;
}

/** The history nested in the first call. */
export const innerHistory = ({ history }) => history.find(({ type }) => type === "task_result").payload.state.history;

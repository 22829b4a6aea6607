import { Agent } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { scriptedModel } from "vibe-sdk/testing";
import { expect, onTestFinished } from "vitest";

/** Takes the caller's name, and its `user` input, from a header that `as` sends. */
export const authenticate = ({ headers }) =>
  headers.get("x-user") && { id: headers.get("x-user"), inputs: { user: headers.get("x-user") } };
export const as = (server, user) => remoteAgent({ url: server.url, headers: { "x-user": user } });

/** `expect` for what may take a while on a busy machine. */
export const eventually = (read) => expect.poll(read, { timeout: 20_000 });

/** Serves an agent with this script until the test ends. `request` sends the token and parses the reply. */
export async function served(script, agentOptions = {}, serverOptions = {}) {
  const model = scriptedModel(script);
  const agent = new Agent({ model, ...agentOptions });
  const server = await serve(agent, serverOptions);
  onTestFinished(() => server.close({ graceMs: 0 }));
  const raw = (route, body?, headers = {}) => {
    const [method, path] = route.split(" ");
    const text = typeof body === "string" ? body : JSON.stringify(body);
    return fetch(server.url + path, {
      method,
      body: text,
      headers: { authorization: `Bearer ${server.token}`, ...headers },
    });
  };
  const request = async (route, body?, headers?) => {
    const response = await raw(route, body, headers);
    return { httpStatus: response.status, ...(await response.json()) };
  };
  return { model, agent, server, remote: remoteAgent(server), raw, request };
}

/** The events of a response, each with its `id`. */
export async function* eventsOf(response) {
  let text = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    const frames = (text + chunk).split("\n\n");
    text = frames.pop();
    for (const frame of frames)
      yield { id: /^id: (.*)/m.exec(frame)?.[1], ...JSON.parse(/^data: (.*)/m.exec(frame)[1]) };
  }
}

/** A file's bytes decide how it reaches the model, on every way in. */
import { describe, expect, test } from "vitest";
import { editor } from "../acp/editor";
import { agUiWith, chatWith } from "../support/chat-clients";
import { served } from "../support/served";
import { machine } from "../support/vibe";

const [PNG, JPEG, PDF, SVG, HEIC, CSV] = [
  "\x89PNG\r\n\x1a\n",
  "\xff\xd8\xff\xe0",
  "%PDF-1.4\n",
  '<?xml version="1.0"?><svg/>',
  "\0\0\0\x18ftypheic\0\0\0\0",
  "BMI,weight\n22,70\n",
].map(btoa);
const urlOf = (label, data) => `data:${label};base64,${data}`;
const image = (label, data) => ({ type: "image", image_url: urlOf(label, data) });
const document = (label, data) => ({ type: "document", document_url: urlOf(label, data) });

const WAYS = {
  "an image block": ({ agent }, label, data) => agent.run([image(label, data)], { id: "one" }),
  "a document block, over HTTP": ({ remote }, label, data) => remote.run([document(label, data)], { id: "one" }),
  async useChat({ server }, mediaType, data) {
    const chat = chatWith(server);
    await chat.sendMessage({ files: [{ type: "file", mediaType, url: urlOf(mediaType, data) }] });
    if (chat.error) throw chat.error;
  },
  "AG-UI"({ server }, mimeType, value) {
    const content = [{ type: "image", source: { type: "data", mimeType, value } }];
    return agUiWith(server, { initialMessages: [{ id: crypto.randomUUID(), role: "user", content }] }).runAgent();
  },
};

describe.each(Object.entries(WAYS))("as %s", (_, send) => {
  test.each([
    ["application/octet-stream", PNG, image("image/png", PNG)],
    ["image/png", JPEG, image("image/jpeg", JPEG)],
    ["image/jpeg", HEIC, image("image/heic", HEIC)],
    ["image/png", PDF, document("application/pdf", PDF)],
    ["image/svg+xml", SVG, document("image/svg+xml", SVG)],
  ])("a file labelled %s goes as what it is: %#", async (label, data, block) => {
    const host = await served(["Seen."]);
    await send(host, label, data);
    expect(host.model.requests[0].messages[0].content).toEqual([block]);
  });
});

test("text is not taken for an image, and a history with any image still opens", async () => {
  const { agent, model } = await served(["Seen."]);
  const history = [{ role: "user", content: [image("image/heic", HEIC)] }];
  await agent.run([document("text/csv", CSV)], { history });
  expect(model.requests[0].messages.at(-1).content.at(-1)).toEqual(document("text/csv", CSV));
});

test("an image that keeps its label, as in a history, must be labelled as one", async () => {
  const { agent, model } = await served(["Seen."]);
  const history = [{ role: "user", content: [image("text/csv", CSV)] }];
  await expect(agent.run("Go", { history })).rejects.toMatchObject({ code: "invalid_input" });
  expect(model.requests).toEqual([]);
});

test("an editor's files go by their bytes too", { tags: "slow" }, async () => {
  const host = await machine(["Seen."]);
  const zed = await editor(host);
  const session = await zed.open();
  const pasted = (mimeType, data) => ({ type: "image", mimeType, data });
  const file = (name, blob, mimeType) => ({ type: "resource", resource: { uri: `file:///${name}`, blob, mimeType } });
  await zed.prompt(session, "Hi", file("a", PNG), pasted("image/svg+xml", SVG), file("b.heic", HEIC, "image/heic"));
  expect(JSON.stringify(host.body(0).messages[1])).toMatch(/image_url.*image\/png.*<svg\/>.*@\/b\.heic/);
});

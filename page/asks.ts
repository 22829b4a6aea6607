/** The card for an open callback: approvals, questions and anything else that the agent asks. */
import { APPROVAL, type ApprovalRequest, type Callback, type Json, type RemoteSession } from "../src/client/index.js";
import { messageOf } from "../src/support/errors.js";
import { button, type Child, fill, folded, h, link } from "./dom.js";
import { visible } from "./format.js";
import { diffView, valueView } from "./values.js";

type Question = {
  question: string;
  options?: { label: string; description?: string }[];
  multi_select?: boolean;
  hide_other?: boolean;
};
type Field = { type?: string; title?: string; description?: string; enum?: string[] };
type Elicitation = { server: string; message: string; url?: string; schema?: { properties?: Record<string, Field> } };
type Reply = { answer(value: () => Json): void; decline(): void };
type Card = { title: Child[]; body: Child[]; actions: Child[] };

/** A new card ignores clicks for this long, so that one meant for the card before it approves nothing. */
const ARMING_MS = 400;

export class Asks {
  readonly element = h("div.asks");
  readonly #session: RemoteSession;
  #shownId: string | undefined;

  constructor(session: RemoteSession) {
    this.#session = session;
  }

  /** Shows the first of them, and keeps its card as it is while it stays open. */
  update(open: Callback[]): void {
    const [first] = open;
    this.element.dataset.more = open.length > 1 ? `${open.length - 1} more waiting` : "";
    if (first?.id === this.#shownId) return;
    this.#shownId = first?.id;
    fill(this.element, first && this.#cardFor(first));
  }

  #cardFor(callback: Callback): HTMLElement {
    const problem = h("p.error", { role: "alert" });
    const fields = h("fieldset.actions", { disabled: true });
    const settle = async (send: () => Promise<unknown>): Promise<void> => {
      fields.disabled = true;
      try {
        await send();
      } catch (error) {
        problem.textContent = messageOf(error);
        fields.disabled = false;
      }
    };
    const { title, body, actions } = cardOf(callback, {
      answer: (value) => settle(() => this.#session.answer(callback.id, value())),
      decline: () => settle(() => this.#session.reject(callback.id, "The user declined to answer.")),
    });
    fill(fields, ...actions);
    setTimeout(() => (fields.disabled = false), ARMING_MS);
    return h("section.ask", h("h2", {}, ...title), h("div.body", {}, ...body), problem, fields);
  }
}

function cardOf({ name, input }: Callback, reply: Reply): Card {
  if (name === APPROVAL) return approvalCard(input as ApprovalRequest, reply);
  const { questions, content_preview, server, url } = (input ?? {}) as Record<string, Json | undefined>;
  if (name === "ask_user_question" && Array.isArray(questions))
    return questionsCard(questions as Question[], content_preview, reply);
  if (name === "mcp_elicitation") return elicitationCard(input as Elicitation, reply);
  if (name !== "mcp_sign_in") return otherCard(name, input, reply);
  return {
    title: [`Sign in to ${server}`],
    body: [h("p", link(String(url), String(url)))],
    actions: [button("Decline", reply.decline), button("Continue", () => reply.answer(() => true), "primary")],
  };
}

function approvalCard({ tool, arguments: args, reason, preview }: ApprovalRequest, { answer }: Reply): Card {
  const why = h("input", { placeholder: "Reason to deny (optional)", ariaLabel: "Reason to deny" });
  const shown = preview?.diff
    ? [diffView(preview.diff), folded("note", ["Arguments"], () => valueView(args))]
    : [valueView(args)];
  const always = button("Always allow this call", () => answer(() => ({ decision: "allow", scope: "session" })));
  always.title = "Allows this tool with these arguments for the rest of the session";
  return {
    title: ["Allow ", h("code", visible(tool)), "?"],
    body: [reason && h("p.muted", visible(reason)), ...shown],
    actions: [
      why,
      button("Deny", () => answer(() => ({ decision: "deny", reason: why.value }))),
      always,
      button("Allow", () => answer(() => "allow"), "primary"),
    ],
  };
}

function questionsCard(questions: Question[], preview: Json | undefined, { answer }: Reply): Card {
  const forms = questions.map(({ question, options = [], multi_select, hide_other }, index) => {
    const type = multi_select ? "checkbox" : "radio";
    const boxes = options.map(({ label }) => h("input", { type, name: `question-${index}`, value: label }));
    const other = h("input", {
      placeholder: "Something else",
      ariaLabel: "Another answer",
      hidden: hide_other === true,
    });
    if (!multi_select) {
      other.oninput = () => boxes.map((box) => (box.checked = false));
      for (const box of boxes) box.onchange = () => (other.value = "");
    }
    const labels = options.map(({ label, description }, at) =>
      h("label.option", boxes[at], h("span", label, description && h("small", description))),
    );
    const read = (): Json => {
      const chosen = [...boxes.filter(({ checked }) => checked), other]
        .map(({ value }) => value.trim())
        .filter(Boolean);
      if (chosen.length === 0) throw new Error(`Answer this first: ${question}`);
      return { question, answer: chosen.join(", "), is_other: other.value.trim() !== "" };
    };
    return { element: h("fieldset.question", h("legend", question), ...labels, other), read };
  });
  return {
    title: [questions.length > 1 ? "Questions for you" : "A question for you"],
    body: [preview ? valueView(preview) : undefined, ...forms.map(({ element }) => element)],
    actions: [
      button("Skip", () => answer(() => ({ answers: [], cancelled: true }))),
      button("Answer", () => answer(() => ({ answers: forms.map(({ read }) => read()) })), "primary"),
    ],
  };
}

function elicitationCard({ server, message, url, schema }: Elicitation, { answer }: Reply): Card {
  const fields = Object.entries(schema?.properties ?? {}).map(([name, field]) => ({
    name,
    field,
    ...controlFor(field),
  }));
  const content = (): Json =>
    Object.fromEntries(fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== ""));
  const labels = fields.map(({ name, field, control }) =>
    h("label.option", h("span", field.title ?? name, field.description && h("small", field.description)), control),
  );
  return {
    title: [h("code", visible(server)), " asks"],
    body: [h("p", message), url && h("p", link(url, url)), ...labels],
    actions: [
      button("Decline", () => answer(() => ({ action: "decline" }))),
      button("Accept", () => answer(() => ({ action: "accept", content: content() })), "primary"),
    ],
  };
}

/** `read` gives an empty string for a field that was left blank. */
function controlFor({ type, enum: choices }: Field): { control: HTMLElement; read(): Json } {
  if (choices) {
    const control = h("select", {}, ...["", ...choices].map((choice) => h("option", choice)));
    return { control, read: () => control.value };
  }
  if (type === "boolean") {
    const control = h("input", { type: "checkbox" });
    return { control, read: () => control.checked };
  }
  const numeric = type === "number" || type === "integer";
  const control = h("input", { type: numeric ? "number" : "text", step: "any" });
  const parse = type === "array" ? (text: string) => text.split(/\s*,\s*/) : numeric ? Number : String;
  return { control, read: () => control.value && parse(control.value) };
}

function otherCard(name: string, input: Json, { answer, decline }: Reply): Card {
  const text = h("textarea", { rows: 2, placeholder: "JSON, or plain text", ariaLabel: "Your answer" });
  const read = (): Json => {
    try {
      return JSON.parse(text.value);
    } catch {
      return text.value;
    }
  };
  return {
    title: ["The agent asks for ", h("code", visible(name))],
    body: [valueView(input), text],
    actions: [button("Decline", decline), button("Answer", () => answer(read), "primary")],
  };
}

/** The card for an open question: an approval, a client tool's request, a form or a sign-in. */
import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { UserQuestion } from "../src/capabilities/builtins/ask-user-question.js";
import type { McpElicitation } from "../src/capabilities/mcp/status.js";
import {
  type ApprovalRequest,
  approvalChoices,
  type Json,
  mayAnswer,
  type QuestionItem,
  type RemoteSession,
  spelledOut,
} from "../src/client/index.js";
import { messageOf } from "../src/support/errors.js";
import { fieldsOf } from "../src/support/json.js";
import { parseDiff } from "../src/support/unified-diff.js";
import { readForm, SchemaFields } from "./schema-form.js";
import { DiffView, Folded, Link, ValueView } from "./values.js";

/** The buttons that settle a question without reading its form. */
interface Buttons {
  button(label: string, value: () => Json, isPrimary?: boolean): ComponentChildren;
  decline: ComponentChildren;
}

interface Card {
  title: ComponentChildren;
  body: ComponentChildren;
  actions: ComponentChildren;
  /** The answer when the form is submitted, by Enter or by its submit button. If it throws, the message is shown. */
  submit(form: HTMLFormElement): Json;
}

/** A new card ignores clicks for this long, so that a click meant for the previous card cannot approve it. */
const ARMING_MS = 400;

type AsksProps = { open: QuestionItem[]; session: RemoteSession; roles: readonly string[] | undefined };

/** Shows the first of the open questions that a user with these roles may answer. */
export function Asks({ open, session, roles }: AsksProps) {
  const questions = open.filter((question) => mayAnswer(question, roles));
  const [first] = questions;
  if (!first) {
    const approval = open[0]?.approval;
    if (!approval) return null;
    return (
      <p class="note waiting" role="status">
        Waiting for someone else: {approval.tool} needs approval by {approval.roles?.join(" and ")}.
      </p>
    );
  }
  return (
    <div>
      <Ask key={first.id} question={first} session={session} />
      {questions.length > 1 && <p class="note more">{questions.length - 1} more waiting</p>}
    </div>
  );
}

function Ask({ question, session }: { question: QuestionItem; session: RemoteSession }) {
  const [isReady, setReady] = useState(false);
  const [problem, setProblem] = useState("");
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    const timer = setTimeout(() => setReady(true), ARMING_MS);
    return () => clearTimeout(timer);
  }, []);

  const settle = async (send: () => Promise<unknown>): Promise<void> => {
    // The buttons are about to be disabled, which would drop the focus, so it moves to the form.
    form.current?.focus();
    setReady(false);
    try {
      await send();
    } catch (error) {
      setProblem(messageOf(error));
      setReady(true);
    }
  };
  const answer = (value: () => Json) => settle(() => session.answer(question.id, value()));
  // Made once, so that drawing the page again cannot disturb what is being typed.
  const { title, body, actions, submit } = useMemo(
    () =>
      cardOf(question, {
        button: (label, value, isPrimary) => (
          <button key={label} type="button" class={isPrimary ? "primary" : undefined} onClick={() => answer(value)}>
            {label}
          </button>
        ),
        decline: (
          <button
            type="button"
            onClick={() => settle(() => session.reject(question.id, "The user declined to answer."))}
          >
            Decline
          </button>
        ),
      }),
    [],
  );

  return (
    <form
      class="ask"
      ref={form}
      tabIndex={-1}
      onSubmit={(event) => {
        event.preventDefault();
        const { currentTarget } = event;
        if (isReady) void answer(() => submit(currentTarget));
      }}
    >
      <h2>{title}</h2>
      <div class="body form">{body}</div>
      {problem && (
        <p class="error" role="alert">
          {problem}
        </p>
      )}
      <fieldset class="actions" disabled={!isReady}>
        {actions}
      </fieldset>
    </form>
  );
}

function cardOf({ name, input, approval, answerSchema = {} }: QuestionItem, buttons: Buttons): Card {
  if (approval) return approvalCard(approval, buttons);
  const { questions, content_preview, server, url } = fieldsOf(input);
  if (name === "ask_user_question" && Array.isArray(questions))
    return questionsCard(questions as UserQuestion[], content_preview, buttons);
  if (name === "mcp_elicitation") return elicitationCard(input as McpElicitation, buttons);
  if (name === "mcp_sign_in") {
    return {
      title: `Sign in to ${server}`,
      body: <Address url={String(url)} />,
      actions: [buttons.decline, submitButton("Continue")],
      submit: () => true,
    };
  }
  return {
    title: (
      <>
        The agent asks for <code>{spelledOut(name)}</code>
      </>
    ),
    body: (
      <>
        {input !== null && <ValueView value={input} exact />}
        <SchemaFields schema={answerSchema} label="Your answer" />
      </>
    ),
    actions: [buttons.decline, submitButton("Answer")],
    submit: (form) => readForm(form, answerSchema),
  };
}

/** Pressing Enter in the card's text field denies. Only a button allows. */
function approvalCard(request: ApprovalRequest, { button }: Buttons): Card {
  const { tool, arguments: args, reason, preview } = request;
  const [, ...lasting] = approvalChoices(request);
  const diff = preview?.diff;
  const allArguments = () => <ValueView value={args} exact />;
  return {
    title: (
      <>
        Allow <code>{spelledOut(tool)}</code>?
      </>
    ),
    body: (
      <>
        {reason && <p class="muted">{spelledOut(reason)}</p>}
        {diff && <DiffView diff={diff} />}
        {diff && parseDiff(diff).isWhole ? (
          <Folded class="note" summary="Arguments">
            {allArguments}
          </Folded>
        ) : (
          allArguments()
        )}
      </>
    ),
    actions: (
      <>
        <input name="reason" placeholder="Reason to deny (optional)" aria-label="Reason to deny" autocomplete="off" />
        <button type="submit">Deny</button>
        {button("Allow", () => "allow", true)}
        <div class="lasting">{lasting.map(({ label, decision }) => button(spelledOut(label), () => decision))}</div>
      </>
    ),
    submit: (form) => ({
      decision: "deny",
      reason: form.querySelector<HTMLInputElement>("[name=reason]")?.value ?? "",
    }),
  };
}

function questionsCard(questions: UserQuestion[], preview: Json | undefined, { button }: Buttons): Card {
  const answerTo = (form: FormData, { question }: UserQuestion, at: number): Json => {
    const other = String(form.get(`other ${at}`) ?? "").trim();
    const chosen = [...form.getAll(`choice ${at}`), other].filter(Boolean);
    if (chosen.length === 0) throw new Error(`Answer this first: ${question}`);
    return { question, answer: chosen.join(", "), is_other: other !== "" };
  };
  return {
    title: questions.length > 1 ? "Questions for you" : "A question for you",
    body: (
      <>
        {preview && <ValueView value={preview} />}
        {questions.map((asked, at) => (
          <Choices key={at} asked={asked} at={at} />
        ))}
      </>
    ),
    actions: [button("Skip", () => ({ answers: [], cancelled: true })), submitButton("Answer")],
    submit: (form) => ({ answers: questions.map((asked, at) => answerTo(new FormData(form), asked, at)) }),
  };
}

function Choices({
  asked: { question, options = [], multi_select, hide_other },
  at,
}: {
  asked: UserQuestion;
  at: number;
}) {
  // Where only one answer is allowed, choosing clears what was typed, and typing clears the choice.
  const keepOnly = ({ target, currentTarget }: Event & { currentTarget: HTMLElement }): void => {
    for (const input of multi_select ? [] : currentTarget.querySelectorAll("input")) {
      if (input === target) continue;
      if (input.type === "radio") input.checked = false;
      else input.value = "";
    }
  };
  return (
    <fieldset class="question" onInput={keepOnly}>
      <legend>{question}</legend>
      {options.map(({ label, description }) => (
        <label key={label} class="option">
          <input type={(multi_select ? "checkbox" : "radio") as "radio"} name={`choice ${at}`} value={label} />
          <span>
            {label}
            {description && <small>{description}</small>}
          </span>
        </label>
      ))}
      {!hide_other && <input name={`other ${at}`} placeholder="Something else" aria-label="Another answer" />}
    </fieldset>
  );
}

function elicitationCard({ server, message, url, schema }: McpElicitation, { button }: Buttons): Card {
  const fields = { properties: {}, ...schema };
  return {
    title: (
      <>
        <code>{spelledOut(server)}</code> asks
      </>
    ),
    body: (
      <>
        <p>{message}</p>
        {url && <Address url={url} />}
        <SchemaFields schema={fields} label="Your answer" />
      </>
    ),
    actions: [button("Decline", () => ({ action: "decline" })), submitButton("Accept")],
    submit: (form) => ({ action: "accept", content: readForm(form, fields) }),
  };
}

/** A link that shows exactly where it leads. */
function Address({ url }: { url: string }) {
  return (
    <p>
      <Link href={url}>{spelledOut(url)}</Link>
    </p>
  );
}

function submitButton(label: string): ComponentChildren {
  return (
    <button type="submit" class="primary">
      {label}
    </button>
  );
}

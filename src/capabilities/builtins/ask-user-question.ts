import { array, BOOLEAN, object, STRING } from "../../support/json-schema.js";
import { FUNCTION } from "../../support/option-rules.js";
import { checkOptions } from "../../support/options.js";
import { type ClientToolOptions, clientTool } from "../../tools/define.js";
import type { Tool } from "../../tools/tool.js";

/** One multiple-choice question from the model. */
export type UserQuestion = {
  question: string;
  /** A label of a word or two. */
  header?: string;
  options: { label: string; description?: string }[];
  multi_select?: boolean;
  /** The user may not type an answer of their own. */
  hide_other?: boolean;
};

/** The arguments of the `ask_user_question` tool. */
export type UserQuestions = { questions: UserQuestion[]; content_preview?: string };

/** The result of the `ask_user_question` tool. `is_other` marks an answer that the user typed. */
export type UserAnswers = { answers: { question: string; answer: string; is_other?: boolean }[]; cancelled?: boolean };

/**
 * Lets the model put multiple-choice questions to the user. Without a handler, each call is a callback.
 *
 * The tool, `ask_user_question`, takes one to four questions, each with two to four options.
 */
export function askUserQuestion(
  options: Pick<ClientToolOptions<UserQuestions, UserAnswers>, "handler"> = {},
): Tool<UserQuestions, unknown, "ask_user_question"> {
  checkOptions("askUserQuestion()", options, { handler: FUNCTION });
  const choices = array(object({ label: STRING }, { description: STRING }), { minItems: 2, maxItems: 4 });
  const question = object(
    { question: STRING, options: choices },
    { header: { ...STRING, description: "Up to 12 characters" }, multi_select: BOOLEAN, hide_other: BOOLEAN },
  );
  const answer = object({ question: STRING, answer: STRING }, { is_other: BOOLEAN });
  return clientTool({
    name: "ask_user_question",
    description: "Ask the user to choose when you cannot decide yourself. They can also type another answer.",
    inputSchema: object({ questions: array(question, { minItems: 1, maxItems: 4 }) }, { content_preview: STRING }),
    outputSchema: object({ answers: array(answer) }, { cancelled: BOOLEAN }),
    access: "direct",
    handler: options.handler,
  });
}

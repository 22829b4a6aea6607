import { setTimeout as sleep } from "node:timers/promises";
import {
  type ApprovalDecision,
  type ApprovalRequest,
  approvalChoices,
  type Json,
  type RunOptions,
  summarizeCall,
} from "../../../index.js";
import { fieldsOf } from "../../../support/json.js";
import { parseDiff } from "../../../support/unified-diff.js";
import type { Chat } from "../../interactive/chat.js";
import { QuestionQueue } from "../../interactive/question-queue.js";
import type { Screen } from "../screen.js";
import { bold, chop, cyan, dim, literal, wrap, yellow } from "../style.js";
import { diffRows } from "../transcript/rows.js";
import { Dialogs } from "./dialogs.js";
import { askUser } from "./questions.js";

/** A dialog waits this long after a key, so that keys meant for a message cannot answer it. */
const TYPING_PAUSE_MS = 700;

/** Handlers that put one run's callbacks to the user. */
export function callbackHandlers(screen: Screen, chat: Chat, interrupt: () => void): RunOptions {
  const queue = new QuestionQueue();

  async function afterTyping<T>(signal: AbortSignal, ask: (dialogs: Dialogs) => Promise<T>): Promise<T> {
    const remaining = (): number => screen.typedAt + TYPING_PAUSE_MS - performance.now();
    while (remaining() > 0 && !signal.aborted) await sleep(remaining());
    return screen.callUser(() => ask(new Dialogs(screen, signal)));
  }

  return {
    onApproval: (request, signal) =>
      queue.approve(request, signal, async () => {
        const decision = await afterTyping(signal, (dialogs) => askApproval(dialogs, request));
        if (!decision && !signal.aborted) interrupt();
        return decision;
      }),
    async onCallback(callback, signal) {
      const answer = await queue.ask(signal, () =>
        afterTyping(signal, (dialogs) => askUser(dialogs, screen, callback)),
      );
      if (answer === undefined && !signal.aborted)
        await chat.session?.reject(callback.id, "The terminal cannot answer this.");
      return answer;
    },
  };
}

/** Resolves with undefined if the user wants the turn to stop. */
async function askApproval(dialogs: Dialogs, request: ApprovalRequest): Promise<ApprovalDecision | undefined> {
  const title = summarizeCall(request.tool, request.arguments).question ?? `Allow ${literal(request.tool)}?`;
  const heading = { title, body: (width: number) => requestRows(request, width) };
  const ways = approvalChoices(request).map(({ label, decision }) => ({ label: literal(label), value: decision }));
  const choices = [...ways, { label: "Deny, and say what to do instead", value: "deny" as const }];
  for (;;) {
    const decision = await dialogs.choose<ApprovalDecision>({ ...heading, choices, escape: "interrupt" });
    if (decision !== "deny") return decision;
    const reason = await dialogs.text({
      ...heading,
      title: "Deny: what should it do instead? (optional)",
      escape: "back",
    });
    if (reason !== undefined) return reason ? { decision, reason } : decision;
  }
}

/** Shows every argument of the call, except that an edit's whole diff is shown in place of its arguments. */
function requestRows({ tool, arguments: args, preview, reason }: ApprovalRequest, width: number): string[] {
  const { argument, subject, kind } = summarizeCall(tool, args);
  const verbatim = (text: string, room = width): string[] =>
    literal(text)
      .split("\n")
      .flatMap((line) => chop(line, room));
  const argumentRows = ([name, value]: [string, Json]): string[] => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const [label, rows] = [verbatim(`${name}:`), verbatim(text, width - 2)];
    const fits = label.length + rows.length === 2 && verbatim(`${name}: ${text}`).length === 1;
    return fits ? [`${dim(label.join(""))} ${rows[0]}`] : [...label.map(dim), ...rows.map((row) => `  ${row}`)];
  };
  const diff = preview?.diff;
  const others = Object.entries(fieldsOf(args)).filter(([name]) => name !== argument);
  return [
    ...(argument ? verbatim(subject).map(kind === "execute" ? cyan : bold) : []),
    ...(reason ? wrap(literal(reason), width, "", yellow) : []),
    ...(diff ? diffRows(diff, width) : []),
    ...(diff && kind === "edit" && parseDiff(diff).isWhole ? [] : others.flatMap(argumentRows)),
  ];
}

/** What a person can grant at an approval, and the queue that asks them one question at a time. */

import type { ApprovalDecision, ApprovalRequest } from "../../index.js";
import { summarizeCall } from "../../index.js";
import { READERS } from "../config/permissions.js";
import type { Chat } from "./chat.js";

/**
 * The choice "allow edits in this folder from now on". The SDK is told to allow only this call, since a grant of its
 * own would cover every path. `QuestionQueue` recognises this very object, and answers later ordinary edits itself.
 */
export const ORDINARY_EDITS: ApprovalDecision = { decision: "allow", scope: "once" };

/** An edit is not ordinary if its file is secret, outside the workspace or named by a rule: it then has a `reason`. */
export function isOrdinaryEdit({ tool, arguments: args, reason }: ApprovalRequest): boolean {
  return !reason && summarizeCall(tool, args).kind === "edit";
}

/**
 * The choices that an approval offers. Allowing every command or every file is never one of them, and neither is
 * "this same edit again", which would never apply.
 */
export function waysToAllow(request: ApprovalRequest): { label: string; value: ApprovalDecision }[] {
  const { tool, arguments: args } = request;
  const { kind } = summarizeCall(tool, args);
  const once = { label: "Allow once", value: "allow" } as const;
  if (isOrdinaryEdit(request))
    return [once, { label: "Allow edits in this folder from now on", value: ORDINARY_EDITS }];
  if (kind === "edit") return [once];
  const grant = { decision: "allow", scope: "session" } as const;
  const same = { label: `Allow this ${kind === "execute" ? "command" : "same call"} for the session`, value: grant };
  if (kind === "execute" || READERS.includes(tool)) return [once, same];
  return [once, same, { label: `Allow every ${tool} call for the session`, value: { ...grant, allArguments: true } }];
}

/** Calls run side by side, but a person answers one question at a time. One queue serves one run. */
export class QuestionQueue {
  #last: Promise<unknown> = Promise.resolve();
  readonly #granted = new Set<string>();
  readonly #chat: Chat;

  constructor(chat: Chat) {
    this.#chat = chat;
  }

  /** Resolves with undefined, without asking, if `signal` aborts while the question waits. */
  ask<T>(signal: AbortSignal, question: () => Promise<T>): Promise<T | undefined> {
    const answer = this.#last.then(() => (signal.aborted ? undefined : question()));
    this.#last = answer.catch(() => {});
    return answer;
  }

  /** A grant for the session also answers the approvals that were already waiting behind it. */
  approve(
    request: ApprovalRequest,
    signal: AbortSignal,
    question: () => Promise<ApprovalDecision | undefined>,
  ): Promise<ApprovalDecision | undefined> {
    const { tool, arguments: args } = request;
    const call = `${tool} ${JSON.stringify(args)}`;
    return this.ask(signal, async () => {
      if (this.#granted.has(tool) || this.#granted.has(call)) return "allow";
      if (this.#chat.acceptsEdits && isOrdinaryEdit(request)) return "allow";
      const answer = await question();
      if (answer === ORDINARY_EDITS) this.#chat.acceptsEdits = true;
      if (typeof answer === "object" && answer.decision === "allow" && answer.scope === "session") {
        this.#granted.add(answer.allArguments ? tool : call);
      }
      return answer;
    });
  }
}

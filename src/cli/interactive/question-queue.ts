import type { ApprovalDecision, ApprovalRequest } from "../../index.js";
import { Semaphore } from "../../support/async.js";

/** Calls run side by side, but a person answers one question at a time. One queue serves one run. */
export class QuestionQueue {
  readonly #oneAtATime = new Semaphore(1);
  readonly #granted = new Set<string>();

  /** Resolves with undefined, without asking, if `signal` aborts while the question waits. */
  ask<T>(signal: AbortSignal, question: () => Promise<T>): Promise<T | undefined> {
    return this.#oneAtATime.run(async () => (signal.aborted ? undefined : question()));
  }

  /**
   * Like `ask`, for an approval. If the user allows more than the one call, the matching approvals that are already
   * waiting in the queue are allowed too, without asking.
   */
  approve(
    request: ApprovalRequest,
    signal: AbortSignal,
    question: () => Promise<ApprovalDecision | undefined>,
  ): Promise<ApprovalDecision | undefined> {
    const { tool, arguments: args, patterns } = request;
    const call = `${tool} ${JSON.stringify(args)}`;
    const everyCall = `every ${tool} call`;
    const isGranted = (name: string): boolean => this.#granted.has(name);
    return this.ask(signal, async () => {
      if (isGranted(everyCall) || isGranted(call) || patterns?.every(isGranted)) return "allow";
      const answer = await question();
      if (typeof answer === "object" && answer.decision === "allow" && (answer.scope ?? "once") !== "once") {
        const names = answer.similar ? patterns : [answer.allArguments ? everyCall : call];
        for (const name of names ?? []) this.#granted.add(name);
      }
      return answer;
    });
  }
}

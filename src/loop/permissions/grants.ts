import type { StandardSchemaV1 } from "@standard-schema/spec";
import { APPROVAL, type ApprovalDecision, type ApprovalRequest } from "../../protocol/events.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { isObject, type Json } from "../../support/json.js";

export const DECISION_SCHEMA: StandardSchemaV1 = {
  "~standard": {
    version: 1,
    vendor: "vibe-sdk",
    validate(value) {
      const { decision, scope = "once" } = isObject(value) ? value : { decision: value };
      if ((decision === "allow" || decision === "deny") && (scope === "once" || scope === "session")) return { value };
      return { issues: [{ message: 'expected "allow", "deny" or { decision, scope?: "once" | "session", reason? }' }] };
    },
  },
};

export function readDecision(answer: Json): Exclude<ApprovalDecision, string> {
  return (typeof answer === "string" ? { decision: answer } : answer) as Exclude<ApprovalDecision, string>;
}

/** The approvals given for the whole session. They are read off the record, so they outlast the process. */
export class Grants {
  readonly #history: readonly HistoryEntry[];
  #keys: Set<string> | undefined;

  constructor(history: readonly HistoryEntry[]) {
    this.#history = history;
  }

  covers(tool: string, args: Json): boolean {
    if (!this.#keys) {
      this.#keys = new Set();
      this.#collect(this.#history);
    }
    return this.#keys.has(tool) || this.#keys.has(keyOf(tool, args));
  }

  add(request: Json, answer: Json): void {
    const grant = readDecision(answer);
    if (grant.decision !== "allow" || grant.scope !== "session") return;
    const { tool, arguments: args } = request as ApprovalRequest;
    this.#keys?.add(grant.allArguments ? tool : keyOf(tool, args));
  }

  /** Call after the history has changed other than by growing. */
  forget(): void {
    this.#keys = undefined;
  }

  #collect(history: readonly HistoryEntry[]): void {
    for (const [index, entry] of history.entries()) {
      if (entry.type !== "task_result") continue;
      const { input, output, history: nested } = entry.payload.state;
      const call = history[index - 1];
      // A model can name a call anything, so the name alone does not make it an approval.
      const isApproval =
        call?.type === "task_call" && call.payload.type === "callback" && call.payload.name === APPROVAL;
      if (isApproval && output.status === "completed") this.add(input, output.value);
      else this.#collect(nested);
    }
  }
}

function keyOf(tool: string, args: Json): string {
  const sorted = (_: string, value: unknown) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return `${tool} ${JSON.stringify(args, sorted)}`;
}

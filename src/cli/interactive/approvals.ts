/** What a person can grant at an approval. */

import type { ApprovalDecision, ApprovalRequest } from "../../index.js";
import { summarizeCall } from "../../index.js";
import { READERS } from "../config/permissions.js";

/** To the SDK this allows one call, since its own grant would cover any path. `QuestionQueue` knows it by identity. */
export const ORDINARY_EDITS: ApprovalDecision = { decision: "allow", scope: "once" };

/** An edit has a reason to ask if its file is secret, outside the workspace or singled out by a rule. */
export function isOrdinaryEdit({ tool, arguments: args, reason }: ApprovalRequest): boolean {
  return !reason && summarizeCall(tool, args).kind === "edit";
}

/** No grant covers every command or every file. The same edit is never made twice, so it gets no grant of its own. */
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

import type { ApprovalDecision, ApprovalRequest, Json } from "../../../index.js";
import { summarizeCall } from "../../../index.js";
import { fieldsOf } from "../../../support/json.js";
import { parseDiff } from "../../../support/unified-diff.js";
import { waysToAllow } from "../../interactive/approvals.js";
import { bold, chop, cyan, dim, literal, wrap, yellow } from "../style.js";
import { diffRows } from "../transcript/diff.js";
import type { Dialogs } from "./dialogs.js";

/** Undefined if the user wants the turn to stop. */
export async function askApproval(dialogs: Dialogs, request: ApprovalRequest): Promise<ApprovalDecision | undefined> {
  const title = summarizeCall(request.tool, request.arguments).question ?? `Allow ${literal(request.tool)}?`;
  const heading = { title, body: (width: number) => requestRows(request, width) };
  const choices = [...waysToAllow(request), { label: "Deny, and say what to do instead", value: "deny" as const }];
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

/** All of the call: a whole diff stands for the arguments that it was made from. */
function requestRows({ tool, arguments: args, preview, reason }: ApprovalRequest, width: number): string[] {
  const { argument, subject, kind } = summarizeCall(tool, args);
  const exactly = (text: string, room = width): string[] =>
    literal(text)
      .split("\n")
      .flatMap((line) => chop(line, room));
  const argumentRows = ([name, value]: [string, Json]): string[] => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const [label, rows] = [exactly(`${name}:`), exactly(text, width - 2)];
    const fits = label.length + rows.length === 2 && exactly(`${name}: ${text}`).length === 1;
    return fits ? [`${dim(label.join(""))} ${rows[0]}`] : [...label.map(dim), ...rows.map((row) => `  ${row}`)];
  };
  const diff = preview?.diff;
  const others = Object.entries(fieldsOf(args)).filter(([name]) => name !== argument);
  return [
    ...(argument ? exactly(subject).map(kind === "execute" ? cyan : bold) : []),
    ...(reason ? wrap(literal(reason), width, "", yellow) : []),
    ...(diff ? diffRows(diff, width) : []),
    ...(diff && kind === "edit" && parseDiff(diff).isWhole ? [] : others.flatMap(argumentRows)),
  ];
}

/** Reads and builds just-bash's syntax trees. */
import type { CommandNode, WordNode } from "just-bash";

export type SyntaxNode = Record<string, unknown>;

/** A word's text. Empty unless the word is plain text, without quotes or expansions. */
export function literalOf({ parts }: WordNode): string {
  return parts.every(({ type }) => type === "Literal")
    ? parts.map((part) => ("value" in part ? part.value : "")).join("")
    : "";
}

/** Every node in a tree. Each comes before the nodes inside it. */
export function nodesIn(node: unknown): SyntaxNode[] {
  if (typeof node !== "object" || node === null) return [];
  return [node as SyntaxNode, ...Object.values(node).flatMap(nodesIn)];
}

/** The bodies of the functions that a script defines, by name. */
export function functionsIn(script: unknown): Map<string, unknown> {
  const definitions = nodesIn(script).filter(({ type }) => type === "FunctionDef");
  return new Map(definitions.map(({ name, body }) => [name as string, body]));
}

/** `{ first; second; }` */
export function group(...commands: CommandNode[]): CommandNode {
  const body = commands.map((command) => ({
    type: "Statement" as const,
    pipelines: [{ type: "Pipeline" as const, commands: [command], negated: false }],
    operators: [],
    background: false,
  }));
  return { type: "Group", body, redirections: [] };
}

import { hash } from "node:crypto";
import { opensTurn } from "../../protocol/history.js";
import { TOOL_NAME } from "../../tools/define.js";
import type { SessionContext } from "../../tools/tool.js";

const HASH_LENGTH = 8;
const LONGEST_NAME = 64;

/**
 * Tells one session from another. Its id is not enough, since another store may have the same one and someone else
 * can take it after a deletion, so its first turn's is added. Undefined while a hook screens that turn's prompt.
 */
export function sessionKeyOf({
  sessionId,
  history,
}: Pick<SessionContext, "sessionId" | "history">): string | undefined {
  const firstTurnId = history.find(opensTurn)?.annotations?.turn?.id;
  return firstTurnId && `${sessionId}/${firstTurnId}`;
}

/** A distinct name that the API accepts for each wanted one. A name that is already valid is never given to another. */
export function validNames(wanted: readonly string[]): string[] {
  const reserved = new Set(wanted);
  const taken = new Set<string>();
  return wanted.map((original) => {
    const plain = original.replace(/[^\w-]/g, "_");
    let name = plain;
    for (let n = 0; !TOOL_NAME.test(name) || taken.has(name) || (name !== original && reserved.has(name)); n++) {
      name = `${plain.slice(0, LONGEST_NAME - HASH_LENGTH - 1)}_${hash("sha256", `${n}:${original}`).slice(0, HASH_LENGTH)}`;
    }
    taken.add(name);
    return name;
  });
}

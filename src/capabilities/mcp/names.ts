/** Names that must be unique: those of sessions, and those of tools. */
import { hash } from "node:crypto";
import { opensTurn } from "../../protocol/history.js";
import { TOOL_NAME } from "../../tools/define.js";
import type { SessionContext } from "../../tools/tool.js";

const HASH_LENGTH = 8;
const LONGEST_NAME = 64;

/**
 * Tells one session from another. A session's id is not enough: another store may use the same id, and someone else can
 * take it after a deletion. So the id of the session's first turn is added. Undefined until that turn is recorded,
 * which a `beforeTurn` hook can delay.
 */
export function sessionKeyOf({
  sessionId,
  history,
}: Pick<SessionContext, "sessionId" | "history">): string | undefined {
  const firstTurnId = history.find(opensTurn)?.annotations?.turn?.id;
  return firstTurnId && `${sessionId}/${firstTurnId}`;
}

/**
 * Turns each name into one that the model's API accepts and that no other has. A name that is valid as it stands is
 * kept, and other names give way to it.
 */
export function validNames(wanted: readonly string[]): string[] {
  const reserved = new Set(wanted);
  const taken = new Set<string>();
  return wanted.map((original) => {
    const plain = original.replace(/[^\w-]/g, "_");
    const stem = plain.slice(0, LONGEST_NAME - HASH_LENGTH - 1);
    const isFree = (name: string): boolean => !taken.has(name) && (name === original || !reserved.has(name));
    let name = plain;
    for (let attempt = 0; !TOOL_NAME.test(name) || !isFree(name); attempt++) {
      name = `${stem}_${hash("sha256", `${attempt}:${original}`).slice(0, HASH_LENGTH)}`;
    }
    taken.add(name);
    return name;
  });
}

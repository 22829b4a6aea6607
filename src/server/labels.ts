/** Whose a stored session is, and what its owner calls it. */
import { createHash } from "node:crypto";
import type { JsonObject } from "../support/json.js";

/** A stored session's metadata. The caller's own is kept apart, so that it cannot name another owner. */
export type Labels = {
  owner: string;
  /** The id that its owner knows it by, where that is not the one it is stored under. */
  alias?: string;
  /** The name of the agent that it was created for. */
  agent?: string;
  given: JsonObject;
  /** The `Idempotency-Key` of the request that created it. */
  creation_key?: string;
  /** The id, as its owner knows it, of the session that it is a copy of. */
  forked_from?: string;
  /** Lasts for one `POST /run`. */
  task?: true;
};

/** `id` is the one in the store. */
export type Address = { id: string; labels: Labels };
export type KnownSession = Address & { inputs: JsonObject };

/** A session id that is the same for the same parts. */
export function hashedId(parts: readonly string[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest().toString("hex", 0, 16);
}

export function publicIdOf({ id, labels }: Address): string {
  return labels.alias ?? id;
}

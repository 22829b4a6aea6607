import { VibeError } from "../support/errors.js";

/** RFC 6902's three changing operations, and `append`, which extends a string. */
export type Patch =
  | { op: "add" | "replace"; path: string; value: unknown }
  | { op: "append"; path: string; value: string }
  | { op: "remove"; path: string };

type Container = Record<string, unknown>;

/**
 * Returns `state` with `patches` applied, sharing what did not change. It modifies neither, and throws `invalid_patch`
 * on a bad patch. The operations are `add`, `replace` and `remove` from RFC 6902, and `append`, which extends a string.
 * Each call makes a shallow copy of the history, so `RecordView` is faster on a long session.
 */
export function applyPatches<State extends object>(state: State, patches: readonly Patch[]): State {
  const copies = new Set<unknown>();
  return walk(state, patches, (container) => {
    if (copies.has(container)) return container;
    const copy = Array.isArray(container) ? container.slice() : { ...container };
    copies.add(copy);
    return copy;
  });
}

/** Faster, but changes `state` and keeps the patches' values. For a caller that has just parsed both. */
export function applyPatchesInPlace(state: object, patches: readonly Patch[]): void {
  walk(state, patches, (container) => container);
}

/**
 * Adds `patch` to a batch that has yet to be delivered. More text for the same string extends the earlier `append`,
 * and a call's newer output replaces its older one, so that a batch never outgrows the record. No patch is modified.
 */
export function mergePatch(batch: Patch[], patch: Patch): void {
  // Any other kind of patch may change what a path means, so the search stops at the latest one.
  for (let at = batch.length - 1, earlier = batch[at]; earlier && isMergeable(earlier); earlier = batch[--at]) {
    if (earlier.path !== patch.path || earlier.op !== patch.op) continue;
    batch[at] =
      earlier.op === "append" && patch.op === "append" ? { ...patch, value: earlier.value + patch.value } : patch;
    return;
  }
  batch.push(patch);
}

function isMergeable({ op, path }: Patch): boolean {
  return op === "append" || (op === "replace" && path.endsWith("/output"));
}

function walk<State extends object>(
  state: State,
  patches: readonly Patch[],
  writable: (container: object) => object,
): State {
  let root: object = state;
  for (const patch of patches) {
    const keys = keysOf(patch);
    const last = keys.pop() as string;
    root = writable(root);
    let parent = root as Container;
    for (const key of keys) {
      const child = existing(parent, key, patch);
      if (typeof child !== "object" || child === null) throw badPatch(patch, "the path leads through a plain value");
      const next = writable(child) as Container;
      if (next !== child) parent[key] = next;
      parent = next;
    }
    change(parent, last, patch);
  }
  return root as State;
}

function keysOf(patch: Patch): string[] {
  const { path } = patch;
  if (typeof path !== "string" || path[0] !== "/") throw badPatch(patch, 'a path starts with "/"');
  const keys = path.slice(1).split("/");
  if (keys.includes("__proto__")) throw badPatch(patch, '"__proto__" is not a key');
  return path.includes("~") ? keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~")) : keys;
}

function existing(parent: Container, key: string, patch: Patch): unknown {
  if (Object.hasOwn(parent, key) && !(key === "length" && Array.isArray(parent))) return parent[key];
  throw badPatch(patch, `"${key}" does not exist. Fold every event of the run, in order, onto createTaskState()`);
}

function change(parent: Container, key: string, patch: Patch): void {
  if (patch.op !== "remove" && patch.value === undefined) throw badPatch(patch, "it has no value");
  switch (patch.op) {
    case "append": {
      const text = existing(parent, key, patch);
      if (typeof text !== "string" || typeof patch.value !== "string") throw badPatch(patch, "it needs two strings");
      parent[key] = text + patch.value;
      return;
    }
    case "add":
      if (!Array.isArray(parent)) parent[key] = patch.value;
      else if (key === "-" || key === String(parent.length)) parent.push(patch.value);
      else {
        existing(parent, key, patch);
        parent.splice(Number(key), 0, patch.value);
      }
      return;
    case "replace":
      existing(parent, key, patch);
      parent[key] = patch.value;
      return;
    case "remove":
      existing(parent, key, patch);
      if (Array.isArray(parent)) parent.splice(Number(key), 1);
      else delete parent[key];
      return;
    default:
      throw badPatch(patch, "the operations are add, replace, append and remove");
  }
}

export function badPatch({ op, path }: Patch, reason: string): VibeError {
  return new VibeError("invalid_patch", `Cannot ${op} at ${JSON.stringify(path)}: ${reason}.`);
}

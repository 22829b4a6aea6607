/** Apart from `Turn`, which the pipeline imports, so that the imports of `loop/` form no cycle. */

let calls: typeof import("./index.js") | undefined;

/** Kept, since importing a module again costs more than a whole tool call. */
export async function loadCalls(): Promise<NonNullable<typeof calls>> {
  calls ??= await import("./index.js");
  return calls;
}

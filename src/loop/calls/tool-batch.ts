import { Parked } from "../../tools/context.js";
import { ParkedCalls } from "../callbacks.js";
import type { Turn } from "../turn.js";
import type { CallPlace } from "./call-context.js";
import { callTool } from "./tool-pipeline.js";

/** Runs the open calls of a step. Throws `Parked` once all that are left wait on callbacks. */
export async function runCalls(turn: Turn, indexes: readonly number[]): Promise<void> {
  const { record, signal, slots, options } = turn;
  const { callable: tools } = turn.offer ?? (await turn.newOffer());
  const place = { turn, record, path: options.parent?.path ?? [], signal, tools, slots };
  await (indexes.length === 1 ? callTool(place, indexes[0] as number) : runTogether(place, indexes));
}

async function runTogether(place: CallPlace, indexes: readonly number[]): Promise<void> {
  const failures: unknown[] = [];
  const started: Promise<void>[] = [];
  const start = (index: number): unknown =>
    started.push(
      callTool(place, index).catch((error: unknown) => {
        if (error instanceof Parked) parked.add(index, error);
        else failures.push(error);
      }),
    );
  const parked = new ParkedCalls(place.turn.options.callbacks, start);
  indexes.forEach(start);
  // The list grows whenever a parked call starts again.
  for (const call of started) await call;
  parked.close();

  if (failures.length > 0) throw failures[0];
  parked.throwIfAny();
}

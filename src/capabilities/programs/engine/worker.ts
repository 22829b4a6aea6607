/** The thread that programs run in. It takes one order at a time, and says when it is ready for the first. */
import { type MessagePort, parentPort } from "node:worker_threads";
import { Interpreter } from "./interpreter.js";
import type { Order } from "./messages.js";

const port = parentPort as MessagePort;
const programs = new Map<number, Interpreter>();
/** An interpreter that is made between programs, so that the next program need not wait for one. */
let spare: { maxMemoryMb: number; interpreter: Promise<Interpreter> } | undefined;
let lastMemoryMb = 0;

function takeInterpreter(maxMemoryMb: number): Promise<Interpreter> {
  const ready = spare?.maxMemoryMb === maxMemoryMb ? spare.interpreter : Interpreter.create(maxMemoryMb);
  spare = undefined;
  lastMemoryMb = maxMemoryMb;
  return ready;
}

port.on("message", async ({ program, start, steps }: Order) => {
  if (!steps) {
    programs.delete(program);
    spare ??= { maxMemoryMb: lastMemoryMb, interpreter: Interpreter.create(lastMemoryMb) };
    return;
  }
  if (start) programs.set(program, await takeInterpreter(start.limits.maxMemoryMb));
  const interpreter = programs.get(program) as Interpreter;
  port.postMessage(steps.map((step, index) => interpreter.step(step, index === 0 ? start : undefined)).at(-1));
});
port.postMessage("ready");

import { messageOf } from "../support/errors.js";
import { report } from "./problems.js";

/** The signals that ask the command to stop. */
export const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** Once it has been asked to stop, how long tools and servers have to end. */
export const WIND_DOWN_MS = 10_000;

/** Exits once the output has been delivered, whatever else is still open. */
export function exit(code: number): void {
  process.stderr.write("", () => process.stdout.write("", () => process.exit(code)));
}

export function fail(error: unknown): void {
  report("Error", messageOf(error));
  exit(1);
}

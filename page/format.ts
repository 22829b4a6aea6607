import type { SessionListing, Usage } from "../src/client/index.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export function cost({ cost_usd }: Usage): string {
  if (cost_usd === null) return "no price";
  return `$${cost_usd.toFixed(cost_usd < 1 ? 4 : 2)}`;
}

export function tokens({ input_tokens, output_tokens }: Usage): string {
  return `${compact.format(input_tokens)} in, ${compact.format(output_tokens)} out`;
}

export function ago(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : new Date(time).toLocaleDateString();
}

/** The server titles a session by its first message, so a fork would have the same title as its source. */
export function titleOf({ title, forked_from }: SessionListing): string {
  return `${forked_from ? "Fork of " : ""}${title || "Untitled"}`;
}

export const STATUS_LABELS = {
  new: "New",
  running: "Running",
  waiting: "Needs you",
  interrupted: "Interrupted",
  completed: "Done",
  failed: "Failed",
  canceled: "Stopped",
};

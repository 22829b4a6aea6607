import { homedir } from "node:os";
import { sep } from "node:path";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Chat } from "../interactive/chat.js";
import { dim, oneLine, plain, red } from "./style.js";

export function metersOf({ history, model }: Chat): { context: string; cost: string } {
  const [used, cost] = [history.contextTokens, history.usage.cost_usd];
  const window = model.model.contextWindow;
  return {
    context: window ? `${Math.round((100 * used) / window)}% of ${compactly(window)}` : `${compactly(used)} tokens`,
    cost: cost === null ? "" : `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`,
  };
}

/** As the screen narrows, the folder goes first and then the model. */
export function statusLine(chat: Chat, width: number): string {
  const { model, project } = chat;
  const { context, cost } = metersOf(chat);
  const right = [context, cost].filter(Boolean).join(" · ");
  const room = width - visibleWidth(right) - 4;
  const unguarded = project.config.bypass_tool_permissions;
  const profile = unguarded ? "auto-approve" : project.profile.name;
  const variants = [
    [profile, model.alias, shortPath(project.cwd)],
    [profile, model.alias],
  ];
  const left =
    variants.map((parts) => plain(parts.join(" · "))).find((text) => visibleWidth(text) <= room) ??
    oneLine(profile, room);
  const gap = " ".repeat(Math.max(room - visibleWidth(left) + 2, 1));
  return ` ${(unguarded ? red : dim)(left)}${gap}${dim(right)}`;
}

export function shortPath(path: string): string {
  const home = homedir();
  return `${path}${sep}`.startsWith(home + sep) ? `~${path.slice(home.length)}` : path;
}

function compactly(tokens: number): string {
  if (tokens < 1000) return String(tokens);
  return tokens < 1e6 ? `${Math.round(tokens / 1000)}k` : `${Number((tokens / 1e6).toFixed(1))}M`;
}

import type { HistoryEntry } from "../../protocol/record.js";
import { isObject } from "../../support/json.js";
import { array, INTEGER, object, STRING } from "../../support/json-schema.js";
import { tool } from "../../tools/define.js";
import type { Tool } from "../../tools/tool.js";
import { latestResults } from "./call-results.js";
import { plainText } from "./model-text.js";

const STATUSES = ["pending", "in_progress", "completed", "cancelled", "blocked"] as const;
const MOST_TODOS = 100;

/** One item of the model's task list. */
export type Todo = { content: string; status: (typeof STATUSES)[number]; id?: string; priority?: string };
/** The result of the `todo` tool: the list, and how many items have each status. */
export type TodoList = { todos: Todo[]; counts: Partial<Record<Todo["status"], number>> };

/**
 * A task list for the model. It lives in the record, so it survives a restart and follows a fork.
 *
 * It holds up to 100 `{ content, status }` items, where `status` is `pending`, `in_progress`, `completed`, `cancelled`
 * or `blocked`. It survives compaction too, and a host reads it with `todosOf(history)`.
 */
export function todo(): Tool<{ todos?: Todo[] }, unknown, "todo"> {
  const item = object(
    { content: STRING, status: { ...STRING, enum: [...STATUSES] } },
    { id: STRING, priority: STRING },
  );
  const todos = array(item, { maxItems: MOST_TODOS });
  return tool({
    name: "todo",
    access: "direct",
    description: "Track the steps of a longer task. todos replaces the whole list; omit it to read the list.",
    inputSchema: object({}, { todos }),
    // Mistral's own command also has an `action` of "read" or "write". It is dropped if it agrees with `todos`.
    repairArguments(given) {
      const { action, ...args } = given;
      const hasList = Array.isArray(args.todos) && args.todos.length > 0;
      if (action === "read" && !hasList) delete args.todos;
      return action === (args.todos ? "write" : "read") ? args : given;
    },
    ...plainText(
      object({ todos, counts: { type: "object", additionalProperties: INTEGER } }),
      ({ todos }: TodoList) => todos.map(({ status, content }) => `[${status}] ${content}`).join("\n") || "No todos.",
    ),
    idempotent: true,
    changesFiles: false,
    pinned: true,
    execute(args: { todos?: Todo[] }, { history }): TodoList {
      const list: TodoList = { todos: args.todos ?? todosOf(history), counts: {} };
      for (const { status } of list.todos) list.counts[status] = (list.counts[status] ?? 0) + 1;
      return list;
    },
  });
}

/** The list as the `todo` tool last set it. */
export function todosOf(history: readonly HistoryEntry[]): Todo[] {
  for (const { name, state } of latestResults(history)) {
    if (name !== "todo" || state.output.status !== "completed") continue;
    // A call that only reads may have run beside one that writes, so it does not count.
    if (isObject(state.input) && state.input.todos) return (state.output.value as TodoList | null)?.todos ?? [];
  }
  return [];
}

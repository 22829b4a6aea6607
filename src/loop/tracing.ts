/** OpenTelemetry spans by the GenAI conventions. Loaded only for an agent with `telemetry`. */
import type { Attributes, Context, Tracer } from "@opentelemetry/api";
import type { Model, ModelMessage, ModelRequest } from "../models/model.js";
import type { Generated } from "../models/retry.js";
import type { TaskOutput, Usage } from "../protocol/record.js";
import { messageOf, VibeError } from "../support/errors.js";
import { Parked } from "../tools/tool.js";
import type { TelemetryOptions } from "./setup.js";
import type { Tracing, Turn, TurnEnd } from "./turn.js";

type Description = { attributes?: Attributes; failure?: { type: string; message: string } | undefined };

type Api = typeof import("@opentelemetry/api");

export async function startTracing(options: TelemetryOptions): Promise<Tracing> {
  const api = await import(/* webpackIgnore: true */ "@opentelemetry/api").catch((cause: unknown) => {
    throw new VibeError("unavailable", "Telemetry needs @opentelemetry/api. Install it beside vibe-sdk.", { cause });
  });
  return new OpenTelemetryTracing(api, options);
}

/** Traces one run of a root turn, with all that is nested in it. */
class OpenTelemetryTracing implements Tracing {
  readonly #api: Api;
  readonly #tracer: Tracer;
  readonly #content: boolean;
  /** By turn or by call id, so that spans nest even where no context manager is installed. */
  readonly #contexts = new Map<Turn | string, Context>();

  constructor(api: Api, { content = false }: TelemetryOptions) {
    this.#api = api;
    this.#tracer = api.trace.getTracer("vibe-sdk");
    this.#content = content;
  }

  turn(turn: Turn, run: () => Promise<TurnEnd>): Promise<TurnEnd> {
    const { name } = turn.setup;
    const attributes = { ...modelAttributes(turn.setup.models[0]), "gen_ai.agent.name": name };
    const place = { turn, key: turn, parent: turn.path.at(-1) };
    return this.#span("invoke_agent", name, place, attributes, run, (end) => ({
      attributes: usageAttributes(turn.usage),
      failure: end.stop === "ended" ? failureOf(end.output) : undefined,
    }));
  }

  chat(turn: Turn, request: ModelRequest, run: () => Promise<Generated>, model: Model | undefined): Promise<Generated> {
    const attributes = {
      ...modelAttributes(model),
      "gen_ai.system_instructions": this.#json(turn, () => [{ type: "text", content: request.instructions }]),
      "gen_ai.input.messages": this.#json(turn, () => request.messages.map(conventional)),
    };
    return this.#span("chat", model?.id, { turn, parent: turn }, attributes, run, ({ reply, model }) => ({
      attributes: {
        ...usageAttributes(reply.usage),
        "gen_ai.response.model": model.id,
        "gen_ai.response.finish_reasons": [reply.finishReason],
        "gen_ai.output.messages": this.#json(turn, () => [
          { ...conventional({ ...reply, role: "assistant" }), finish_reason: reply.finishReason },
        ]),
      },
    }));
  }

  call({ turn, record, path }: Parameters<Tracing["call"]>[0], index: number, run: () => Promise<void>): Promise<void> {
    const { id, name, input } = record.call(index).payload;
    const attributes = {
      "gen_ai.tool.name": name,
      "gen_ai.tool.type": "function",
      "gen_ai.tool.call.id": id,
      "gen_ai.tool.call.arguments": this.#json(turn, () => input),
    };
    const place = { turn, key: id, parent: record === turn.record ? turn : path.at(-1) };
    return this.#span("execute_tool", name, place, attributes, run, () => {
      const { output } = record.result(index).payload.state;
      const result = output.status === "completed" ? this.#json(turn, () => output.value) : undefined;
      return { attributes: { "gen_ai.tool.call.result": result }, failure: failureOf(output) };
    });
  }

  async #span<T>(
    operation: string,
    subject: string | undefined,
    { turn, key, parent }: { turn: Turn; key?: Turn | string; parent: Turn | string | undefined },
    attributes: Attributes,
    run: () => Promise<T>,
    describe: (result: T) => Description,
  ): Promise<T> {
    const { context, trace, SpanKind, SpanStatusCode } = this.#api;
    const outer = (parent && this.#contexts.get(parent)) || context.active();
    const options = {
      kind: operation === "chat" ? SpanKind.CLIENT : SpanKind.INTERNAL,
      attributes: {
        "gen_ai.operation.name": operation,
        "gen_ai.conversation.id": turn.context.sessionId,
        ...attributes,
      },
    };
    const span = this.#tracer.startSpan(subject ? `${operation} ${subject}` : operation, options, outer);
    const inner = trace.setSpan(outer, span);
    if (key) this.#contexts.set(key, inner);
    let description: Description = {};
    try {
      const result = await context.with(inner, run);
      description = describe(result);
      return result;
    } catch (error) {
      const type = error instanceof VibeError ? error.code : "_OTHER";
      if (!(error instanceof Parked)) description = { failure: { type, message: messageOf(error) } };
      throw error;
    } finally {
      const { attributes, failure } = description;
      span.setAttributes({ ...attributes, "error.type": failure?.type });
      // An error's text can quote the conversation, so it counts as content.
      if (failure)
        span.setStatus({
          code: SpanStatusCode.ERROR,
          message: this.#content ? turn.secrets.hide(failure.message) : failure.type,
        });
      span.end();
      if (key) this.#contexts.delete(key);
    }
  }

  #json({ secrets }: Turn, content: () => unknown): string | undefined {
    return this.#content ? secrets.hide(JSON.stringify(content())) : undefined;
  }
}

function modelAttributes(model: Model | undefined): Attributes {
  return {
    "gen_ai.provider.name": model?.provider === "mistral" ? "mistral_ai" : model?.provider,
    "gen_ai.request.model": model?.id,
  };
}

function usageAttributes(usage: Usage): Attributes {
  return {
    "gen_ai.usage.input_tokens": usage.input_tokens,
    "gen_ai.usage.output_tokens": usage.output_tokens,
    "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
  };
}

function failureOf(output: TaskOutput): Description["failure"] {
  return output.status === "failed" ? { type: output.code ?? "tool_error", message: output.error } : undefined;
}

function conventional(message: ModelMessage): { role: string; parts: object[] } {
  const { role } = message;
  if (role === "tool")
    return { role, parts: [{ type: "tool_call_response", id: message.callId, response: message.text }] };
  if (role === "user") {
    return {
      role,
      parts: message.content.map((block) =>
        block.type === "text" ? { type: "text", content: block.text } : { type: block.type },
      ),
    };
  }
  const calls = message.toolCalls.map((call) => ({ type: "tool_call", ...call }));
  return { role, parts: message.text ? [{ type: "text", content: message.text }, ...calls] : calls };
}

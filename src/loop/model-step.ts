import { type Model, ModelError, type ModelReply, type ModelRequest } from "../models/model.js";
import type { Generated } from "../models/retry.js";
import type { StepUsage } from "../protocol/record.js";
import { repairToolName } from "../tools/repair.js";
import { declare, type Tool } from "../tools/tool.js";
import { isGuarded, screenReply } from "./guardrails.js";
import { runHooks } from "./hooks.js";
import { refuseRuleTypos } from "./permissions/rules.js";
import { ReplyWriter, stepUsage } from "./reply-writer.js";
import type { Preamble, Turn } from "./turn.js";
import { addFeedback } from "./turn-entries.js";
import { outputFormat } from "./typed-answer.js";

/**
 * Asks the model, and records its reply and calls.
 * Compacts first if the window is nearly full, and again, harder, each time the provider says that it overflowed.
 */
export async function askModel(turn: Turn): Promise<void> {
  const { setup, signal, record } = turn;
  const { conversation } = turn.options;
  if (conversation.window.hasLeftOut() && conversation.toolbox.addReadOutput()) turn.preamble = undefined;
  if (!turn.preamble || setup.capabilities.length > 0) turn.preamble = await makePreamble(turn);
  const { instructions, tools, outputSchema } = turn.preamble;
  if (conversation.window.isFull(setup, turn.preamble)) await tryToCompact(turn, true);

  for (let overflows = 0; ; overflows++) {
    let request: ModelRequest = {
      instructions,
      tools,
      messages: conversation.window.messages(),
      outputSchema,
      conversation,
      signal,
    };
    if (setup.hooks.length > 0) request = await screenRequest(turn, request);
    await record.journal.commit();
    signal.throwIfAborted();

    const writer = new ReplyWriter(turn, withheld(tools, request.tools));
    let generated: Generated;
    try {
      generated = await turn.generate(request, writer);
    } catch (error) {
      if (signal.aborted) writer.interrupt(conversation.window.tokens(), turn.models[0] as Model);
      else writer.discard();
      if (await madeRoom(turn, error, overflows)) continue;
      throw error;
    }
    const { model } = generated;
    if (model !== turn.models[0]) turn.models = turn.models.slice(turn.models.indexOf(model));
    turn.steps++;
    turn.charge(generated.reply.usage);
    const reply = withToolNamesRepaired(generated.reply, turn.offer?.callable ?? []);
    const usage = stepUsage(reply.usage, model);
    if (setup.hooks.length > 0 || isGuarded(turn)) await finishScreened(turn, reply, usage, writer);
    else writer.finish(reply, usage, false);
    return;
  }
}

async function makePreamble(turn: Turn): Promise<Preamble> {
  const { instructions, shown, callable } = await turn.newOffer();
  const tools = await declare(shown);
  if (tools !== turn.preamble?.tools) {
    refuseRuleTypos(turn.setup, [...tools, ...(await declare(callable.filter((tool) => tool.deferred)))]);
  }
  if (!turn.setup.outputSchema) return { instructions, tools };
  const format = await outputFormat(turn.setup.outputSchema);
  return { instructions: `${instructions}\n\n${format.instructions}`.trimStart(), tools, outputSchema: format.schema };
}

async function screenRequest({ setup, context }: Turn, request: ModelRequest): Promise<ModelRequest> {
  const { instructions, tools, messages } = request;
  return {
    ...request,
    ...(await runHooks(setup.hooks, "beforeModel", { instructions, tools, messages: messages.slice() }, context)),
  };
}

/** Done before the reply is screened or recorded, so that hooks, rules and hosts all know a tool by one name. */
function withToolNamesRepaired(reply: ModelReply, tools: readonly Tool[]): ModelReply {
  if (reply.toolCalls.every((call) => tools.some(({ name }) => name === call.name))) return reply;
  return { ...reply, toolCalls: reply.toolCalls.map((call) => ({ ...call, name: repairToolName(call.name, tools) })) };
}

async function finishScreened(turn: Turn, reply: ModelReply, usage: StepUsage, writer: ReplyWriter): Promise<void> {
  const checked = await screenReply(turn, reply).catch((error: unknown) => {
    const refused: ModelReply = { text: "", toolCalls: [], finishReason: "refusal", usage: reply.usage };
    writer.finish(refused, usage, true);
    throw error;
  });
  const { feedback } = checked;
  writer.finish(feedback ? { ...checked, toolCalls: [] } : checked, usage, checked.text !== reply.text);
  if (feedback) addFeedback(turn, feedback);
}

/** The names of the tools that a hook took out of the request. */
function withheld(offered: ModelRequest["tools"], sent: ModelRequest["tools"]): string[] {
  if (offered === sent) return [];
  return offered.map(({ name }) => name).filter((name) => !sent.some((tool) => tool.name === name));
}

/** Whether `error` was an overflow that compaction has now dealt with. */
async function madeRoom(turn: Turn, error: unknown, earlierOverflows: number): Promise<boolean> {
  const overflowed = error instanceof ModelError && error.code === "context_overflow";
  if (!overflowed || !turn.setup.compaction.automatic || earlierOverflows > 1) return false;
  const { window } = turn.options.conversation;
  window.noteOverflow(error);
  const compacted = (earlierOverflows === 0 && (await tryToCompact(turn, true))) || (await tryToCompact(turn, false));
  // The server may have objected to something in the history other than its size, so that says nothing of the window.
  if (error.inferred) window.forgetSize();
  return compacted;
}

/** A failure is in the record, and loses nothing, so the turn goes on if it can. */
async function tryToCompact(turn: Turn, keepTail: boolean): Promise<boolean> {
  const { compact } = await import("./context/compaction.js");
  const compacted = await compact(turn, { keepTail }).catch(() => false);
  turn.signal.throwIfAborted();
  turn.checkSpending();
  turn.options.conversation.window.noteAttempt(turn.setup);
  return compacted;
}

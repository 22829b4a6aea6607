/**
 * What the tools that change a file share: the diff for an approver, the order of writes, the check for conflicts, and
 * the write itself.
 */

import { buffer } from "node:stream/consumers";
import { ToolError, ToolResult } from "../../../../protocol/tool-result.js";
import { queuesByKey } from "../../../../support/async.js";
import type { Assessment, SessionContext, ToolContext, ToolOptions } from "../../../../tools/tool.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { latestResults } from "../../call-results.js";
import { reviseKeepingKeys } from "../../key-labels.js";
import {
  explained,
  inspect,
  locateArgument,
  MOST_FILE_BYTES,
  missing,
  moved,
  readRequest,
  refuseMistakenName,
} from "../file-access.js";
import { assessLocation, type Location } from "../path-policy.js";
import { type ChangeDescription, describeChange } from "./describe-change.js";
import { isOwnChange, remember, revisionOf, type Transition } from "./revisions.js";
import { parseReplacedFile, parseTextFile, serialize, type TextFile } from "./text-file.js";

interface Change extends ChangeDescription {
  path: string;
  bytes: Buffer;
  existed: boolean;
  isSame: boolean;
}

interface Writer<Args, Result> {
  pathOf(args: Args): string;
  /** Whether a call gives the file's whole text, and so may create the file or change its encoding. */
  replacesText?: boolean;
  /** The file's new text. Throws a `ToolError` if the call does not fit the file. */
  revise(args: Args, file: TextFile, exists: boolean, context: SessionContext): Promise<string> | string;
  report(change: Change, args: Args): { value: Result; annotations: Record<string, unknown> };
}

const WRITING_TOOLS = ["write_file", "search_replace"];
const inQueue = queuesByKey(1);

export function writing<Args extends { encoding?: string }, Result>(
  workspace: Workspace,
  writer: Writer<Args, Result>,
): Pick<ToolOptions<Args, Result>, "runsApart" | "permission" | "execute"> {
  /**
   * For each call, what its permission check found: the file's real path, and the change or the refusal that the call
   * leads to.
   */
  const judged = new WeakMap<Args, { real: string; revision?: string; change?: Change; refusal?: ToolError }>();

  /**
   * Runs `work` in the order that the workspace's calls were made, and while no other session of this process works on
   * the file.
   */
  function withFileLocked<T>(args: Args, work: (location: Location) => Promise<T>): Promise<T> {
    return inQueue(workspace, async () => {
      const location = await locateArgument(workspace, writer.pathOf(args));
      return inQueue(location.real, () => work(location));
    });
  }

  async function plan(
    args: Args,
    location: Location,
    old: Buffer | undefined,
    context: SessionContext,
  ): Promise<Change> {
    const { shown } = location;
    const given = writer.pathOf(args);
    if (!old && !writer.replacesText) {
      throw await missing(workspace, given, location, "Check the path, or create it with write_file.");
    }
    if (!old) await refuseMistakenName(workspace, given, location);
    const parse = writer.replacesText ? parseReplacedFile : parseTextFile;
    const file = await parse(shown, old ?? Buffer.alloc(0), args.encoding || undefined);
    const text = await reviseKeepingKeys(
      file.text,
      (seen) => writer.revise(args, { ...file, text: seen }, !!old, context),
      context,
    );
    const bytes = await serialize(file, text);
    // A diff may be cut, so keys are hidden first.
    const { secrets } = context;
    const description = await describeChange(shown, old && secrets.hide(file.text), secrets.hide(text));
    return { path: shown, bytes, existed: !!old, isSame: !!old?.equals(bytes), ...description };
  }

  async function assess(args: Args, location: Location, context: SessionContext): Promise<Assessment> {
    const { real, shown } = location;
    const assessment = assessLocation(workspace, location, "write");
    judged.set(args, { real });
    let revision = revisionOf(real, undefined);
    try {
      const old = await load(workspace, location);
      revision = revisionOf(real, old);
      const change = await plan(args, location, old, context);
      judged.set(args, { real, revision, change });
      return { ...assessment, revision, preview: { diff: change.diff } };
    } catch (refusal) {
      if (!(refusal instanceof ToolError)) throw refusal;
      // The call does not fit the file. It is judged as usual all the same if another write in this step could make it
      // fit, or if the error would reveal the text of a file that the model may not read.
      if (isAnotherWriteRunning(context) || !(await isFreeToRead(workspace, location, context))) {
        return { ...assessment, revision };
      }
      // Nobody need approve a call that can only fail.
      judged.set(args, { real, refusal });
      return { decision: "allow", parts: [{ arguments: { path: shown }, decision: "allow" }] };
    }
  }

  async function apply(args: Args, location: Location, context: ToolContext): Promise<ToolResult<Result>> {
    const { real, shown } = location;
    const verdict = judged.get(args);
    judged.delete(args);
    if (verdict?.real !== real) throw moved(writer.pathOf(args));
    if (verdict.refusal) throw verdict.refusal;
    const old = await load(workspace, location);
    const current = revisionOf(real, old);
    const approved = context.approved?.revision ?? current;
    if (approved !== current && !isOwnChange(workspace, context.history, [approved, current])) {
      throw new ToolError(`${shown} changed while this call awaited approval. Nothing was written. Read it again.`);
    }
    const change = (verdict.revision === current && verdict.change) || (await plan(args, location, old, context));
    context.signal.throwIfAborted();
    if (!change.isSame) await explained(shown, () => workspace.files.write(real, change.bytes));
    const revisions: Transition = [current, revisionOf(real, change.bytes)];
    remember(workspace, revisions);
    const { value, annotations } = writer.report(change, args);
    return new ToolResult({ value, annotations: { diff: change.diff, revisions, ...annotations } });
  }

  return {
    runsApart: true,
    permission: (args: Args, context: SessionContext) =>
      withFileLocked(args, (location) => assess(args, location, context)),
    execute: (args, context) => withFileLocked(args, (location) => apply(args, location, context)),
  };
}

function load(workspace: Workspace, location: Location): Promise<Buffer | undefined> {
  const { real, shown } = location;
  return explained(shown, async () => {
    const info = await inspect(workspace, location);
    if (!info) return undefined;
    if (info.kind === "directory") throw new ToolError(`${shown} is a folder.`);
    if (info.size > MOST_FILE_BYTES) throw new ToolError(`${shown} is over 64 MiB. Change it with a command instead.`);
    return buffer(workspace.files.read(real));
  });
}

function isAnotherWriteRunning({ history }: SessionContext): boolean {
  let open = 0;
  for (const { name, state } of latestResults(history)) {
    if (state.output.status === "running" && WRITING_TOOLS.includes(name) && ++open > 1) return true;
  }
  return false;
}

async function isFreeToRead(workspace: Workspace, location: Location, context: SessionContext): Promise<boolean> {
  if (assessLocation(workspace, location, "read").decision !== "allow") return false;
  return (await context.permissions.judge(readRequest("read_file", {}, location.shown))).decision === "allow";
}

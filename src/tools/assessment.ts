/** What a tool says about a call, and what the permissions are asked. */
import type { ApprovalRequest } from "../protocol/events.js";
import type { Json, JsonObject } from "../support/json.js";

/** Whether a call runs, waits for a person's approval, or is refused. */
export type Decision = "allow" | "ask" | "deny";

/** A tool's own verdict on a call. The agent's permissions have the last word. */
export interface Assessment extends Pick<ApprovalRequest, "reason" | "preview" | "revision"> {
  decision: Decision;
  /** If the call asks, the role that whoever answers must have. */
  approver?: string | undefined;
  /** The call is known to change nothing, so `checkpoints` need not look for changes. */
  readsOnly?: boolean | undefined;
  /** Splits a call, such as a shell pipeline, into parts that rules judge one by one. The strictest verdict wins. */
  parts?: readonly AssessedPart[] | undefined;
}

/** One part of a call that is judged separately, such as one command of a shell line. */
export interface AssessedPart {
  /** What rules match in place of the call's arguments. */
  arguments: JsonObject;
  decision: Decision;
  reason?: string | undefined;
  /** Not fully understood, so that no rule on arguments can allow it. */
  opaque?: boolean | undefined;
  /** Names the kind of call that this is, such as `npm test *`. An approver can allow all parts of that name at once. */
  pattern?: string | undefined;
  /** Another tool whose rules judge this part too, as `read_file`'s do for a file that is searched. */
  tool?: string | undefined;
  /** A side effect of another part, such as a file that a command reads. Rules on the call's own arguments skip it. */
  incidental?: boolean | undefined;
  /** Other spellings of `arguments`. Only rules that ask or deny match them. */
  aliases?: readonly JsonObject[] | undefined;
  /**
   * The known start of arguments that are completed only at run time, such as `rm ` for `rm $FILE`.
   * If a rule that asks or denies might match the finished argument, the call asks.
   */
  prefixes?: readonly JsonObject[] | undefined;
}

/** What the permissions decided about a call. With `ask`, `approver` is the role that whoever answers must have. */
export type Verdict = { decision: Decision; reason?: string | undefined; approver?: string | undefined };

/** A call that is put to the agent's permissions. */
export interface PermissionRequest {
  tool: string;
  arguments: Json;
  /** What happens if no policy has a view. */
  assessment: Assessment;
}

/** The verdicts of the agent's permissions, and of those of the agents above it. None of these asks a person. */
export interface PermissionChecks {
  /** False if there is no rule or function, so that a tool can spare itself a costly assessment. */
  readonly hasRules: boolean;
  /** The verdict on something that a running tool would do besides its own call, such as following a redirect. */
  judge(request: PermissionRequest): Promise<Verdict>;
  /**
   * For a tool that was allowed to run on something broad, such as a folder. Returns a function that says whether a
   * narrower case, such as a file in that folder, is allowed too. A rule that asked about `broad` counts as answered.
   */
  within(broad: PermissionRequest): Promise<(narrower: PermissionRequest) => Promise<boolean>>;
}

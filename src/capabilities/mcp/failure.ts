/** What can go wrong with a server, sorted by what may be done about it. */
import { messageOf } from "../../support/errors.js";
import type { ToolContext } from "../../tools/tool.js";

type FailureKind =
  /** The request failed, and the link is still good. */
  | "request"
  | "timeout"
  /** The link is of no more use, and the request may have run. */
  | "connection"
  /** The server has forgotten the link, so the request did not run. */
  | "expired"
  /** The request did not run, and needs a person to sign in. */
  | "sign_in";

/** Its message is a clause about the server, such as "it exited with code 2", to follow the server's name. */
export class Failure extends Error {
  readonly kind: FailureKind;
  /** What the server printed, or a hint at the remedy. The host sees it, and the model does not. */
  output = "";

  constructor(kind: FailureKind, message: string) {
    super(message);
    this.kind = kind;
  }

  get endsLink(): boolean {
    return this.kind === "connection" || this.kind === "expired";
  }
}

export class SignInNeeded extends Failure {
  readonly signIn: (server: string, context: ToolContext) => Promise<void>;

  constructor(signIn: SignInNeeded["signIn"]) {
    super("sign_in", "it needs a sign-in");
    this.signIn = signIn;
  }
}

const LONGEST_CAUSE = 2000;

export function asFailure(error: unknown, kind: FailureKind = "connection"): Failure {
  if (error instanceof Failure) return error;
  // When every address of a host refuses the connection, Node's error has a code and no message.
  const message = messageOf(error) || ((error as NodeJS.ErrnoException | undefined)?.code ?? "");
  if (message.length <= LONGEST_CAUSE) return new Failure(kind, message);
  // Cut between words, since half a key would not be recognised and hidden.
  return new Failure(kind, message.slice(0, LONGEST_CAUSE).replace(/\S*$/, "…"));
}

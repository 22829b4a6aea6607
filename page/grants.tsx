/** What the user has allowed beyond one call, each with a button that takes it back. */
import { useEffect, useState } from "preact/hooks";
import { type Grant, spelledOut } from "../src/client/index.js";
import type { Conversation } from "./conversation.js";

const SCOPES = { session: "this session", always: "always" };

export function Grants({ conversation, onClose }: { conversation: Conversation; onClose(): void }) {
  const { session, view } = conversation;
  const [grants, setGrants] = useState<Grant[] | undefined>();
  const load = async (): Promise<void> => setGrants(await session.grants());
  // An answer to a question may have added a grant, and a rewind may have dropped one.
  useEffect(() => void conversation.attempt(load), [view.questions[0]?.id, view.turn?.id]);
  const revoke = (grant: Grant): Promise<void> => conversation.attempt(() => session.revokeGrant(grant).then(load));

  return (
    <section class="grants" aria-label="Permissions">
      <header>
        <h2>Allowed without asking</h2>
        <button type="button" class="quiet small" onClick={onClose}>
          Close
        </button>
      </header>
      {grants?.length === 0 && <p class="muted">You have allowed nothing beyond single calls.</p>}
      <ul>
        {grants?.map((grant) => (
          <li key={`${grant.scope} ${grant.name}`}>
            <code>{spelledOut(grant.name)}</code>
            <span class="note">{SCOPES[grant.scope]}</span>
            <button type="button" class="small" onClick={() => revoke(grant)}>
              Remove
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}

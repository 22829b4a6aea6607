/**
 * The routes for approvers. They reach the approvals in other people's sessions, and nothing else of those sessions.
 */

import { mayAnswer, rolesFor } from "../protocol/events.js";
import { questionsIn, RecordView } from "../protocol/view.js";
import { SESSION_ID } from "../session/options.js";
import { WAITING_APPROVAL } from "../session/server-wire.js";
import { VibeError } from "../support/errors.js";
import { array, BOOLEAN, object } from "../support/json-schema.js";
import type { Labels } from "./access.js";
import { type Route, type RouteRequest, route } from "./route.js";
import { ANSWER, type AnswerBody, KEY, PAGING, pageOf, settle } from "./session-routes.js";

export const APPROVAL_ROUTES: Route[] = [
  route({
    name: "listApprovals",
    method: "get",
    path: "/approvals",
    summary: "List the approvals that wait for the caller's roles in the sessions of its tenant, oldest first",
    parameters: PAGING,
    reply: object({ approvals: array(WAITING_APPROVAL) }),
    isCostly: true,
    async handle({ listings, access, caller, request }) {
      const [offset, limit] = pageOf(request);
      if (!access.token && !caller.approverRoles?.length) return { approvals: [] };
      const approvals = [];
      for await (const approval of listings.waiting((labels) => access.mayApproveIn(caller, labels))) {
        if (approvals.length >= offset + limit) break;
        if (access.token || approval.request.roles?.every((role) => caller.approverRoles?.includes(role)))
          approvals.push(approval);
      }
      return { approvals: approvals.slice(offset) };
    },
  }),
  route<AnswerBody>({
    name: "answerApproval",
    method: "post",
    path: "/approvals/:id/:callback_id",
    summary: "Settle a listed approval. `accepted` is false if it was settled already",
    parameters: [KEY],
    body: ANSWER,
    reply: object({ accepted: BOOLEAN }),
    isCostly: true,
    async handle(request) {
      const { sessions, params, body, caller } = request;
      const labels = await labelsIfApprover(request);
      if (!labels)
        throw new VibeError("not_found", "There is no such approval for you. Its session may have been deleted.");
      return sessions.use({ id: params.id, labels }, (session) => {
        sessions.admitText(session, body);
        return settle(session, { ...request, caller: { ...caller, roles: caller.approverRoles } });
      });
    },
  }),
];

/**
 * The session's labels, if the caller may answer this approval. The session is only read: opening it would let any
 * caller use up its owner's share of memory.
 */
async function labelsIfApprover({
  backend,
  access,
  caller,
  params,
}: RouteRequest<unknown>): Promise<Labels | undefined> {
  if (!SESSION_ID.test(params.id) || !(access.token || caller.approverRoles?.length)) return undefined;
  const labels = (await backend.find(params.id))?.metadata as Labels | undefined;
  if (!labels || !access.mayApproveIn(caller, labels)) return undefined;
  const { items } = new RecordView(await backend.history(params.id));
  const asked = questionsIn(items).find(({ id }) => id === params.callback_id);
  const isTheirs = asked && rolesFor(asked).length > 0 && (access.token || mayAnswer(asked, caller.approverRoles));
  return isTheirs ? labels : undefined;
}

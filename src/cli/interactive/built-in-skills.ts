/** The slash commands that are only a prompt. A user's skill of the same name takes their place. */
import type { SkillDefinition } from "../../index.js";

const INIT = `Write AGENTS.md at the top of this project, for a coding agent that is new to it. If there is an AGENTS.md or a CLAUDE.md, start from that and keep what is still true.
First read the README, the manifests, the CI configuration and some of the code.
Give the exact commands to build, lint, test and run one test; a short map of the layout; and the conventions and pitfalls that the code does not make obvious.
State only what you saw, in about 50 lines at most.`;

const REVIEW = `Review what the user names after /review, such as a branch, a commit or files. If they name nothing, review the uncommitted changes, untracked files included, or else this branch against the one it came from.
Read the code around each change. Look for bugs, security holes, broken callers and missing tests, and check each suspicion before you report it.
List the findings, the worst first, each with path:line, what goes wrong and a fix. Say so if there are none. Change no files.`;

export const BUILT_IN_SKILLS: readonly SkillDefinition[] = [
  { name: "init", description: "Write an AGENTS.md for this project", content: INIT },
  { name: "review", description: "Review the uncommitted changes, or what you name", content: REVIEW },
];

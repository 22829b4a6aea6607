import type { ConnectorConfig, McpConfig } from "../capabilities/mcp/index.js";
import type { Sandbox } from "../capabilities/sandbox/sandbox.js";
import type { SkillSource } from "../capabilities/skills/index.js";
import type { Capability } from "../loop/capability.js";
import type { Hooks } from "../loop/hooks.js";
import { checkPermissions, type Permissions } from "../loop/permissions/permissions.js";
import { isObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import type { Tool } from "../tools/tool.js";
import type { Agent } from "./agent.js";

/** Everything that an agent can use: tools, skills, servers, a sandbox, hooks, permissions and subagents. */
export interface Slots {
  tools?: readonly Tool[] | undefined;
  skills?: readonly SkillSource[] | undefined;
  /** By the name that prefixes each server's tools. */
  mcps?: Readonly<Record<string, McpConfig>> | undefined;
  connectors?: readonly ConnectorConfig[] | undefined;
  /** Installs the file and shell tools. Without one there are none. */
  sandbox?: Sandbox | undefined;
  hooks?: Hooks | readonly Hooks[] | undefined;
  permissions?: Permissions | undefined;
  /** Each becomes a tool, under its `name` and `description`. */
  subagents?: readonly Agent[] | undefined;
  capabilities?: readonly Capability[] | undefined;
}

export const SLOT_RULES: Rules<Slots> = {
  tools: is.listOf(
    is.rule(
      "made by tool() or fromAiSdkTools()",
      (tool) => isObject(tool) && is.TEXT.accepts(tool.name) && is.FUNCTION.accepts(tool.execute),
    ),
  ),
  skills: is.LIST,
  mcps: is.rule("an object, such as { name: stdioMcp({ ... }) }", is.OBJECT.accepts),
  connectors: is.LIST,
  sandbox: is.withMethod("open", "a sandbox, such as hostSandbox({ root })"),
  hooks: is.ANYTHING,
  permissions: is.ANYTHING,
  subagents: is.listOf(is.withMethod("session", "a new Agent({ ... })")),
  capabilities: is.listOf(is.withMethod("open", "an object with an open method")),
};

/** A bundle of tools, hooks, permissions and the like, which several agents can share. */
export class Harness {
  readonly tools: readonly Tool[];
  readonly skills: readonly SkillSource[];
  readonly mcps: Readonly<Record<string, McpConfig>>;
  readonly connectors: readonly ConnectorConfig[];
  readonly sandbox: Sandbox | undefined;
  readonly hooks: readonly Hooks[];
  /** Each is consulted, and the strictest verdict wins. */
  readonly policies: readonly Permissions[];
  readonly subagents: readonly Agent[];
  readonly capabilities: readonly Capability[];

  /** `slots` add to `base`: lists are joined, a sandbox or a server's name replaces, and the stricter permission wins. */
  constructor(slots: Slots = {}, base?: Harness) {
    checkOptions("Harness", slots, SLOT_RULES);
    checkPermissions(slots.permissions);
    this.tools = join(base?.tools, slots.tools);
    this.skills = join(base?.skills, slots.skills);
    this.mcps = { ...base?.mcps, ...slots.mcps };
    this.connectors = join(base?.connectors, slots.connectors);
    this.sandbox = slots.sandbox ?? base?.sandbox;
    this.hooks = join(base?.hooks, [slots.hooks ?? []].flat());
    this.policies = join(slots.permissions && [slots.permissions], base?.policies);
    this.subagents = join(base?.subagents, slots.subagents);
    this.capabilities = join(base?.capabilities, slots.capabilities);
  }
}

function join<T>(first: readonly T[] = [], second: readonly T[] = []): T[] {
  return [...new Set([...first, ...second])];
}

// The set-up that people deploy: agent.run with onText, tools in zod, and every session kept in a fileStore.
// The other ways to use it are variants, named as vibe-sdk:<variant>.
import { fileStore } from "vibe-sdk";
import { z } from "zod";
import { zodArgs } from "../../workloads.mjs";
import { agentOptions, runner } from "./agent.mjs";

export const setup = (given) => runner({ ...agentOptions(given, zodArgs(z)), store: fileStore("sessions") });

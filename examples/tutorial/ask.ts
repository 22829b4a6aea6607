import { Agent } from "vibe-sdk";
import { findOrder } from "./find-order.js";

const agent = new Agent({ model: "mistral-large-4", tools: [findOrder] });
const { text } = await agent.run("Where is order A-17?");
console.log(text);

import { fileStore } from "vibe-sdk";
import { replicaContract } from "../support/replica-contract.js";
import { scratch } from "../support/scratch.js";

replicaContract("a folder", () => {
  const folder = scratch();
  return { open: () => fileStore(folder), source: `(await import("vibe-sdk")).fileStore(${JSON.stringify(folder)})` };
});

// @module-tag slow
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileStore } from "vibe-sdk";
import { replicaContract } from "../support/replica-contract.js";
import { scratch } from "../support/scratch.js";

replicaContract("a folder", () => {
  const folder = scratch();
  return {
    open: () => fileStore(folder),
    source: `(await import("vibe-sdk")).fileStore(${JSON.stringify(folder)})`,
    // As a replica on another machine does once the holder has been silent for long enough.
    voidClaimsOf(pid) {
      for (const path of readdirSync(folder, { recursive: true, encoding: "utf8" }))
        if (path.includes(`-${pid}-`)) rmSync(join(folder, path));
    },
  };
});

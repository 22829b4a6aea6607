import { execFileSync } from "node:child_process";
import { chownSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { folder } from "../files/folder";

const python = (code, path) => execFileSync("python3", ["-c", `import os, sys; ${code}`, path], { encoding: "utf8" });

test.runIf(process.platform === "linux")("an edit keeps a file's extended attributes", async () => {
  const { edit, at, text } = folder({ f: "one" });
  python("os.setxattr(sys.argv[1], 'user.origin', b'here')", at("f"));
  await edit("f", "one", "two");
  expect(text("f")).toBe("two");
  expect(python("print(os.getxattr(sys.argv[1], 'user.origin'))", at("f"))).toBe("b'here'\n");
});

test.runIf(process.getuid?.() === 0)("an edit by root keeps a file's owner and group", async () => {
  const { edit, at, text } = folder({ f: "one" });
  chownSync(at("f"), 1234, 5678);
  await edit("f", "one", "two");
  expect(text("f")).toBe("two");
  expect(statSync(at("f"))).toMatchObject({ uid: 1234, gid: 5678 });
});

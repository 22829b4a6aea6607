import fc from "fast-check";
import { runCommand } from "vibe-sdk";
import { expect, test } from "vitest";
import { propertyRuns } from "../support/property";

/** A workspace whose commands print `texts`, `size` bytes at a time. */
const printing = (texts, size) => ({
  spawn(_, { onOutput }) {
    for (const [stream, text] of Object.entries(texts)) {
      const bytes = Buffer.from(text);
      for (let at = 0; at < bytes.length; at += size) onOutput(bytes.subarray(at, at + size), stream);
    }
    return { exited: Promise.resolve(0) };
  },
});

test("output is whole, or its true start and end with an exact count between, however it is split", async () => {
  const text = fc.string({ unit: fc.constantFrom("a", "\n", "\0", '"', "é", "😀"), maxLength: 1500, size: "max" });
  const streams = fc.record({ stdout: text, stderr: text });
  const sizes = [
    fc.integer({ min: 1, max: 3000 }),
    fc.oneof(fc.integer({ min: 200, max: 400 }), fc.integer({ min: 200, max: 9000 })),
  ];
  await fc.assert(
    fc.asyncProperty(streams, ...sizes, async (texts, size, maxChars) => {
      const { stdout, stderr, was_truncated = false } = await runCommand(printing(texts, size), "", { maxChars });
      expect(JSON.stringify({ stdout, stderr }).length).toBeLessThanOrEqual(maxChars);
      expect(was_truncated).toBe(stdout !== texts.stdout || stderr !== texts.stderr);
      if (JSON.stringify({ ...texts }).length <= maxChars) expect(was_truncated).toBe(false);
      for (const [shown, whole] of [
        [stdout, texts.stdout],
        [stderr, texts.stderr],
      ]) {
        const [head, omitted = 0, tail = ""] = shown.split(/\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n/);
        expect(shown.isWellFormed() && whole.startsWith(head) && whole.endsWith(tail)).toBe(true);
        expect(Buffer.byteLength(head + tail) + Number(omitted)).toBe(Buffer.byteLength(whole));
      }
    }),
    propertyRuns(300),
  );
});

test("a flood keeps a megabyte of its two ends, whatever the limit", async () => {
  const texts = { stdout: `first${"x".repeat(7_000_000)}last`, stderr: "" };
  const { stdout } = await runCommand(printing(texts, 65_536), "", { maxChars: 2_000_000 });
  expect(stdout.replace(/x{1000,}/g, "x")).toBe("firstx\n[... 6000009 bytes omitted ...]\nxlast");
});

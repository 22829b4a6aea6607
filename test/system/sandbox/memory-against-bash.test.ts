import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { build } from "esbuild";
import { hostSandbox, memorySandbox, runCommand } from "vibe-sdk";
import { expect, test } from "vitest";
import { EVERYDAY_COMMANDS, EVERYDAY_FILES, REFUSED_COMMANDS } from "../../support/everyday-commands";
import { openWorkspace } from "../../support/sandbox";
import { scratch } from "../../support/scratch";

/** These fail with a message, and leave every file that was there as it was. */
const REFUSED =
  /missing data\.csv|sed -i \S+ link|do (cat; done < a\.txt$|y=|f;)|^\(head|\{ cat; read|-n 2 x < é|> (FILENAME |\$1)"|\/dev\/stdin|^(ln a\.txt|uniq a|trap)|^(sed -i 's\/caf|sed 's\/caf|grep -a|sort latin1|awk '\{ print \})/;

async function contents({ files }, folder) {
  const found = {};
  for (const { name, kind } of await files.list(folder)) {
    if (kind === "file") found[name] = (await buffer(files.read(`${folder}/${name}`))).toString("latin1");
    else found[name] = kind === "directory" ? await contents({ files }, `${folder}/${name}`) : "link";
  }
  return found;
}

async function outcome(sandbox, command) {
  const workspace = await openWorkspace(sandbox);
  const { stdout, stderr, returncode } = await runCommand(workspace, command);
  const failed = returncode !== 0;
  return { stdout, failed, saidWhy: failed && stderr !== "", files: await contents(workspace, workspace.root) };
}

test.each([...EVERYDAY_COMMANDS, ...REFUSED_COMMANDS].map((command) => ({ command })))(
  "$command",
  async ({ command }) => {
    const onHost = (script) =>
      outcome(hostSandbox({ root: scratch(EVERYDAY_FILES), env: { LC_ALL: "C.UTF-8" } }), script);
    const expected =
      REFUSED.test(command) || REFUSED_COMMANDS.includes(command)
        ? { stdout: "", failed: true, saidWhy: true, files: expect.objectContaining((await onHost(":")).files) }
        : await onHost(command);
    const sandboxes = [memorySandbox({ files: EVERYDAY_FILES })];
    // No link can be made over a folder.
    if (!command.startsWith("ln -s")) sandboxes.push(memorySandbox({ root: scratch(EVERYDAY_FILES) }));
    for (const sandbox of sandboxes) expect(await outcome(sandbox, command)).toEqual(expected);
  },
);

test.each(["mjs", "cjs"])("the shell runs in a minified %s bundle", async (extension) => {
  const app = scratch();
  const contents = `import { memorySandbox, runCommand } from "vibe-sdk";
    memorySandbox().open({}).then((workspace) => runCommand(workspace, "seq 3 | tac")).then(({ stdout }) => console.log(stdout));`;
  const outfile = join(app, `app.${extension}`);
  const format = extension === "mjs" ? "esm" : "cjs";
  const stdin = { contents, resolveDir: process.cwd() };
  await build({ stdin, outfile, format, bundle: true, minify: true, platform: "node", logLevel: "error" });
  symlinkSync(resolve("node_modules"), join(app, "node_modules"));
  expect(execFileSync(process.execPath, [outfile], { encoding: "utf8" })).toBe("3\n2\n1\n\n");
});

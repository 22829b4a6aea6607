/** `npm start`: the `vibe` command, which also does something useful without a terminal. */
import { hasKey } from "./config/keys.js";
import { loadProject } from "./project.js";

// npm runs scripts in the package's folder, wherever it was started.
if (process.env.INIT_CWD) process.chdir(process.env.INIT_CWD);

// A broken configuration is for the command to report.
const hasModel = (): Promise<boolean> =>
  loadProject({}).then(
    ({ model }) => hasKey(model),
    () => true,
  );

const args = process.argv.slice(2);
const onlyFlags = (args[0] ?? "-").startsWith("-");
const isInteractive = process.stdin.isTTY && process.stdout.isTTY;
// Without a terminal, the tour plays if there is no model. If there is one, what is piped in is the prompt.
if (!isInteractive && args.length === 0 && !(await hasModel())) process.argv.push("--tour");
else if (!process.stdin.isTTY && onlyFlags && !args.some((word) => /^(-p|--prompt)/.test(word)))
  process.argv.push("--prompt");
await import("./vibe.js");

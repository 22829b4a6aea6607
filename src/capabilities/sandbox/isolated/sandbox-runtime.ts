/**
 * Confines the guest with the package `@anthropic-ai/sandbox-runtime`, which uses Seatbelt on macOS. The package's
 * library has one policy for the whole process, so each workspace runs the package's command instead.
 */
import { spawn } from "node:child_process";
import { mkdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { messageOf, VibeError } from "../../../support/errors.js";
import { invalidConfig } from "../../../support/options.js";
import { shellWord } from "../../../support/text.js";
import { optionalPackage } from "../local/host-setup.js";
import { type Container, type Layout, stagingFolder } from "./engine.js";
import { guestGitFiles } from "./git.js";
import guestSource from "./guest.js?source";
import { GuestLink } from "./guest-link.js";
import { findProgram, isWithin, realPathOf, statOf } from "./host-paths.js";
import { NetworkProxy } from "./network.js";

const PACKAGE = "@anthropic-ai/sandbox-runtime";
/** Where people keep their own files. The package lets commands read whatever is not named. */
const PERSONAL_FOLDERS = ["/Users", "/Volumes", "/home", "/root", "/mnt", "/media", "/tmp"];
/** On Linux, the package bridges this port of the sandbox's loopback to the proxy. */
const LINUX_PROXY_PORT = 3128;

export async function startSandboxRuntime(layout: Layout): Promise<Container> {
  const { options, writable, protections } = layout;
  if (options.limits) throw invalidConfig(`${PACKAGE} cannot limit memory, processes or /tmp. Leave out "limits".`);
  if (options.network === true) {
    throw invalidConfig(`${PACKAGE} cannot share the host's network. Use network: { allow: ["*"] }.`);
  }
  const manifest = optionalPackage(
    `${PACKAGE}/package.json`,
    `The isolated sandbox needs a package here: npm install ${PACKAGE}`,
  );
  const node = realpathSync(process.execPath);
  const ripgrep = layout.ripgrep ?? findProgram("rg", writable) ?? "rg";
  // With no network, a proxy that refuses everything answers at once.
  const proxy = layout.proxy ?? new NetworkProxy({ ask: false }, undefined);
  const port = await proxy.listen({ host: "127.0.0.1", port: 0 });
  const staging = stagingFolder((folder) => ({
    ...guestGitFiles(folder, protections.gitSettings, protections.hiddenFromGit),
    "guest.mjs": guestSource,
  }));
  const [home, temporary] = [join(staging, "home"), join(staging, "tmp")];
  for (const folder of [home, temporary]) mkdirSync(folder);

  const personal = [...PERSONAL_FOLDERS, homedir(), tmpdir()].map(realPathOf).filter(statOf);
  const programs = [node, join(node, "../../lib/node_modules/npm"), ripgrep, dirname(manifest)];
  const settings = {
    network: {
      allowedDomains: [],
      deniedDomains: [],
      httpProxyPort: port,
      socksProxyPort: port,
      allowLocalBinding: true,
    },
    filesystem: {
      denyRead: [...new Set(personal), ...protections.hidden, ...layout.toolchains.secrets],
      allowRead: [
        ...writable,
        ...protections.repositories,
        ...layout.shown,
        ...layout.toolchains.paths,
        ...programs,
        staging,
      ].filter((path) => statOf(path) && isWithin(personal, path)),
      allowWrite: [...writable, ...protections.repositories, home, temporary],
      denyWrite: [
        ...protections.readOnly,
        ...protections.hidden,
        ...layout.shown.filter((path) => isWithin(writable, path)),
      ],
    },
    ripgrep: { command: ripgrep },
  };
  writeFileSync(join(staging, "settings.json"), JSON.stringify(settings));

  const command = `cd ${shellWord(writable[0] as string)} && exec ${shellWord(node)} ${shellWord(join(staging, "guest.mjs"))}`;
  // It starts in the staging folder, because the package guards names in its working folder by creating files with
  // those names.
  const child = spawn(node, [join(manifest, "../dist/cli.js"), "--settings", "settings.json", "-c", command], {
    cwd: staging,
    env: { PATH: "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin", HOME: home, TMPDIR: temporary },
    detached: true,
  });
  child.on("close", () => {
    if (!layout.proxy) proxy.close();
    rmSync(staging, { recursive: true, force: true });
  });
  const link = new GuestLink(child);
  await link.call("ping", []).catch((error) => {
    throw new VibeError("unavailable", `The isolated sandbox cannot start: ${messageOf(error)}`);
  });
  return {
    link,
    ripgrep,
    env: {
      HOME: home,
      TMPDIR: temporary,
      LANG: process.platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8",
      PATH: `${dirname(node)}:${dirname(ripgrep)}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin`,
      GIT_CONFIG_SYSTEM: join(staging, "gitconfig"),
      ...proxy.environment(process.platform === "linux" ? LINUX_PROXY_PORT : port, []),
    },
  };
}

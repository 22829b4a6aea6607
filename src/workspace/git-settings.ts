/** Finds the git settings through which a folder can make git start a program. */

export interface GitSetting {
  /** As git prints it: the section and the last name are in lower case. */
  readonly key: string;
  readonly value: string;
  /**
   * Whether the setting is the folder's own: from the repository or a file that it includes, not from the user or the
   * system.
   */
  readonly isSetInFolder: boolean;
}

/**
 * The arguments that make git print what `parseSettings` reads. Git follows includes and `gitdir:` files to list the
 * settings, but starts no program.
 */
export const LIST_SETTINGS: readonly string[] = ["config", "--list", "--show-scope", "-z"];

const anyOf = (...keys: string[]): RegExp => new RegExp(`^(?:${keys.join("|")})$`, "s");

/**
 * Settings that name a program which git may start as it reads or checks out. `.gitattributes` can only choose among
 * these programs, so it needs no check.
 */
const PROGRAM = anyOf(
  String.raw`core\.(?:fsmonitor|virtualfilesystem|pager|alternaterefscommand)|pager\..*|hook\..*`,
  String.raw`diff\.(?:external|.*\.(?:command|textconv))|filter\..*\.(?:clean|smudge|process)|merge\..*\.driver`,
  String.raw`gpg\.(?:.*\.)?(?:program|defaultkeycommand)|lfs\.(?:extension|customtransfer)\..*`,
);

/** Settings that decide how git reaches a remote. */
const TRANSPORT = anyOf(
  String.raw`core\.(?:sshcommand|askpass|gitproxy)|credential\.(?:.*\.)?helper|protocol\.(?:.*\.)?allow`,
  String.raw`remote\..*\.(?:uploadpack|vcs)|url\..*|gc\.recentobjectshook`,
);
const NETWORK_ADDRESS = /^(?:(?:https?|ssh|git):\/\/|[\w.-]+@[\w.-]+:(?!:))/;

/** Values that run none of the folder's code: booleans, `cat`, and what `git lfs install` writes. */
const NO_PROGRAM = /^(?:|true|false|cat|git-lfs (?:filter-process|(?:clean|smudge) -- %f))$/;

export function parseSettings(listing: string): GitSetting[] {
  return Array.from(listing.matchAll(/([^\0]*)\0([^\0\n]*)\n?([^\0]*)\0/g), ([, scope = "", key = "", value = ""]) => ({
    key,
    value,
    isSetInFolder: !["system", "global", "command"].includes(scope),
  }));
}

export function namesProgram({ key, value }: GitSetting): boolean {
  return PROGRAM.test(key) && !NO_PROGRAM.test(value);
}

/** A partial clone fetches what it lacks in the middle of any command. */
export function isPartialClone(settings: readonly GitSetting[]): boolean {
  return settings.some(({ key }) =>
    /^(?:extensions\.partialclone|remote\..*\.(?:promisor|partialclonefilter))$/s.test(key),
  );
}

/** In a partial clone: a setting of the repository that makes a fetch start a program, or use a local repository. */
export function unsafeFetchSetting(settings: readonly GitSetting[]): GitSetting | undefined {
  const hasAddress = (remote: string): boolean => settings.some(({ key }) => key === `remote.${remote}.url`);
  const isUnsafe = ({ key, value }: GitSetting): boolean => {
    const [, remote = "", name] = /^remote\.(.*)\.(\w+)$/s.exec(key) ?? [];
    if (name === "url") return !NETWORK_ADDRESS.test(value);
    // Git takes the name of a remote that has no address for its address.
    if (name === "promisor" || name === "partialclonefilter") return !hasAddress(remote);
    return key === "extensions.partialclone" ? !hasAddress(value) : TRANSPORT.test(key);
  };
  return isPartialClone(settings) ? settings.find((setting) => setting.isSetInFolder && isUnsafe(setting)) : undefined;
}

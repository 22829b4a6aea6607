/** The names of files that need care: those that usually hold keys, and those that the host later runs or obeys. */

const anyOf = (patterns: readonly string[]): RegExp => new RegExp(`(?:^|/)(?:${patterns.join("|")})$`, "i");

/** The endings of data files. A name such as `secrets` counts only with one of these, so `secrets.ts` does not. */
const DATA = String.raw`\.(?:json|ya?ml|toml|ini|conf|cfg|properties|xml|txt|csv|xcconfig)`;

const SECRET_NAMES = anyOf([
  // Environment files
  String.raw`\.env(?:rc)?(?:[._-][^/]*)?|[^/]+\.env|\.(?:flaskenv|renviron)|\.dev\.vars(?:\.[^/]+)?`,
  // Private keys, key stores and password vaults
  String.raw`[^/]+\.(?:pem|key|p8|p12|pfx|pk8|pkcs12|ppk|jks|keystore|keytab|keychain(?:-db)?|kdbx?|psafe3|ovpn|secrets?)`,
  `id_(?:rsa|dsa|ecdsa|ed25519)[^/.]*|[^/.]+_(?:rsa|dsa|ecdsa|ed25519)|(?:deploy|private|ssh)[_-]key(?:${DATA})?`,
  // Infrastructure and cloud accounts
  String.raw`[^/]+\.(?:tfstate|tfvars(?:\.json)?|kubeconfig|publishsettings)|kubeconfig(?:${DATA})?|\.terraformrc`,
  String.raw`[^/]*(?:service[_-]?account|firebase-adminsdk|client_secret|(?:sa|gcp)[_-]key)[^/]*\.json`,
  String.raw`\.(?:s3cfg|boto|dockercfg|databrickscfg|vault[_-](?:token|pass(?:word)?)(?:\.txt)?)|rclone\.conf`,
  // Logins of package managers, databases, servers and editors
  String.raw`[._]netrc|\.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials|my\.cnf|mylogin\.cnf|sentryclirc|httr-oauth)`,
  String.raw`auth\.json|token\.(?:json|txt|pickle)|local\.settings\.json|key(?:store)?\.properties|wp-config\.php`,
  String.raw`sftp(?:-config)?\.json|\.ftpconfig|\.(?:bash|zsh|psql|mysql|python|node_repl)_history`,
  // Files that say what they hold
  String.raw`(?:[^/]*[._-])?(?:credentials|secrets?|passwords?|api[_-]?keys?)(?:\.[\w-]+)?${DATA}|\.?credentials|\.secrets?`,
  // Folders of credentials, and settings that may hold a login
  String.raw`\.(?:ssh|gnupg|aws|azure|kube|password-store)(?:/.*)?|\.config/(?:gh|gcloud)(?:/.*)?`,
  String.raw`\.docker/config\.json|\.git/config|\.m2/settings\.xml`,
]);

/** Samples that are meant to be shared, public certificates, and the texts of a sign-in page. */
const PUBLIC_NAMES = anyOf([
  String.raw`[^/]*[._-](?:example|sample|template|dist|schema)(?:${DATA})?|(?:example|sample|template)\.(?:env|tfvars)`,
  String.raw`(?:cacerts?|ca-bundle|ca-certificates|roots)\.pem`,
  `(?:locales?|i18n|lang|translations?)/(?:[^/]+/)?(?:auth|token|passwords?)${DATA}`,
  `(?:reset|forgot|change)[_-]password${DATA}`,
]);

/** The endings of backup copies. A copy is as secret as its original. */
const COPY_ENDING = /(?:~|\.(?:bak|backup|old|orig))$/i;

const IN_SECRETS_FOLDER = /(?:^|\/)\.?(?:secrets?|credentials)\/./i;

/** In a folder such as `secrets`, these are the code that handles secrets and its docs. Anything else is a secret. */
const SOURCE = anyOf([
  String.raw`[^/]+\.(?:[cm]?[jt]sx?|pyi?|go|rs|rb|java|kt|scala|cs|swift|php|exs?|[ch](?:pp)?|cc|r|sh|tf|nix|proto)`,
  String.raw`[^/]+\.(?:vue|svelte|html|s?css|mdx?|rst|pyc|map|snap)|\.git(?:ignore|keep)|(?:package|tsconfig)\.json`,
]);

/**
 * Whether a file's name says that it holds keys or credentials. Give `root` with an absolute path, so that a project
 * that is itself kept under a folder named `secrets` does not count as secret.
 */
export function isSecretPath(path: string, root?: string): boolean {
  const inRoot = root !== undefined && path.startsWith(root) && /[/\\]/.test(path.charAt(root.length));
  const name = path.replaceAll("\\", "/").replace(COPY_ENDING, "");
  const matches =
    SECRET_NAMES.test(name) || (IN_SECRETS_FOLDER.test(inRoot ? name.slice(root.length) : name) && !SOURCE.test(name));
  return matches && !PUBLIC_NAMES.test(name);
}

/** Files and folders that git, editors, shells and agents act on later, on the host, without being asked to. */
export const CONTROLLING_NAMES: readonly string[] = [
  ...[".git", ".githooks", ".husky", ".gitconfig"],
  ...[".vscode", ".idea"],
  ...[".envrc", ".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile"],
  ...[".vibe", ".agents", ".mcp.json"],
];

/** Whether a path with forward slashes is or lies inside one of the `CONTROLLING_NAMES`, in any letter case. */
export function isControlling(path: string): boolean {
  return path.split("/").some((name) => CONTROLLING_NAMES.includes(name.toLowerCase()));
}

/** The host's package registry settings, without their logins, to pass on to another program. */

const REGISTRY_SETTING =
  /^(npm_config_(@.+:)?registry|(bun_config|yarn|corepack_npm)_registry|(pip|uv)_(extra_)?index_url|uv_(default_)?index|uv_python_install_mirror|pip_trusted_host|uv_insecure_host|goproxy)$/i;
/** The places in an address where a login goes: before the host, in the query, or as a part of the path. */
const LOGIN_PLACE = /(?<=:\/\/)[^\s/]*@|\?[^\s,|]*|(?<![:/])\/([^\s/?,|]+)/g;
/** Patterns of a token in a path. None of them matches an ordinary name, which is words and numbers with separators. */
const RANDOM = [
  /[a-z\d]{20}/i,
  /(?=[a-z]*\d)[a-z\d]{16}/i,
  /(?=[a-z]*\d+[a-z]+\d)[a-z\d]{12}/i,
  /[a-f\d]{8}(-[a-f\d]{4}){3}-[a-f\d]{12}/i,
  /^(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{16}/,
];
const LOGIN_VARIABLE = /TOKEN|SECRET|PASSW(OR)?D|(^|_)(API)?KEY$/i;

/**
 * The variables that choose a registry, with any login removed from each address. Dropping such a variable altogether
 * would send the program to the public registry, where anybody may have taken a private package's name.
 */
export function registrySettings(): Record<string, string> {
  const variables = Object.entries(process.env);
  const logins = variables.filter(([name]) => LOGIN_VARIABLE.test(name)).map(([, value]) => value);
  const isLogin = (part: string): boolean => logins.includes(part) || RANDOM.some((pattern) => pattern.test(part));
  const withoutLogin = (address: string): string =>
    address.replace(LOGIN_PLACE, (all, part?: string) => (part === undefined || isLogin(part) ? "" : all));
  const settings = variables.filter(([name]) => REGISTRY_SETTING.test(name));
  return Object.fromEntries(settings.map(([name, value = ""]) => [name, withoutLogin(value)]));
}

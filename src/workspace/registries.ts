/** The host's choice of package registries, for a program that must not get its logins. */

const REGISTRY_SETTING =
  /^(npm_config_(@.+:)?registry|(bun_config|yarn|corepack_npm)_registry|(pip|uv)_(extra_)?index_url|uv_(default_)?index|uv_python_install_mirror|pip_trusted_host|uv_insecure_host|goproxy)$/i;
/** The places in an address where a login goes: before the host, in the query, or as a part of the path. */
const LOGIN_PLACE = /(?<=:\/\/)[^\s/]*@|\?[^\s,|]*|(?<![:/])\/([^\s/?,|]+)/g;
/** A name is words and numbers with separators between them. These are not. */
const RANDOM = [
  /[a-z\d]{20}/i,
  /(?=[a-z]*\d)[a-z\d]{16}/i,
  /(?=[a-z]*\d+[a-z]+\d)[a-z\d]{12}/i,
  /[a-f\d]{8}(-[a-f\d]{4}){3}-[a-f\d]{12}/i,
  /^(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{16}/,
];
const LOGIN_VARIABLE = /TOKEN|SECRET|PASSW(OR)?D|(^|_)(API)?KEY$/i;

/**
 * An address that has a login is given without it. Leaving the setting out would send the program to the public
 * registry, where anybody may have taken the name of a private package.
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

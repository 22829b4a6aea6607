/** The host's choice of package registries, for a program that must not get its logins. */

const REGISTRY_SETTING =
  /^(npm_config_(@.+:)?registry|(bun_config|yarn|corepack_npm)_registry|(pip|uv)_(extra_)?index_url|uv_(default_)?index|uv_python_install_mirror|pip_trusted_host|uv_insecure_host|goproxy)$/i;
/** The places in an address where a login goes: before the host, in the query, or as a random part of the path. */
const LOGIN =
  /(?<=:\/\/)[^\s/]*@|\?[^\s,|]*|\/(?:[a-f\d]{32,}|(?=[\w-]*[a-z])(?=[\w-]*[A-Z])(?=[\w-]*\d)[\w-]{16,})(?=\/|\s|$)/g;

/**
 * An address that has a login is given without it. Leaving the setting out would send the program to the public
 * registry, where anybody may have taken the name of a private package.
 */
export function registrySettings(): Record<string, string> {
  const settings = Object.entries(process.env).filter(([name]) => REGISTRY_SETTING.test(name));
  return Object.fromEntries(settings.map(([name, value = ""]) => [name, value.replace(LOGIN, "")]));
}

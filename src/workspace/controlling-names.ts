/** Files and folders that git, editors, shells and agents act on later, on the host, without being asked to. */
export const CONTROLLING_NAMES: readonly string[] = [
  ...[".git", ".githooks", ".husky", ".gitconfig"],
  ...[".vscode", ".idea"],
  ...[".envrc", ".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile"],
  ...[".vibe", ".agents", ".mcp.json"],
];

/** Whether a path with forward slashes is one of them or lies in one, in any letter case. */
export function isControlling(path: string): boolean {
  return path.split("/").some((name) => CONTROLLING_NAMES.includes(name.toLowerCase()));
}

// Vitest's global set-up. Tests import the built package, so in watch mode this builds it before each run.
import { spawnSync } from "node:child_process";

export default function setup(project) {
  if (!project.vitest.config.watch || !project.isRootProject()) return;
  // A failed build prints its errors, and the watch goes on.
  const build = () => void spawnSync("npm run --silent build", { shell: true, stdio: ["ignore", 2, 2] });
  build();
  project.onTestsRerun(build);
}

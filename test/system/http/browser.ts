// With SCREENSHOTS=<folder>, tests in Chromium also save pictures of the page. docs/page.png is one of them.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { chromium, firefox } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

export const DESKTOP = { width: 1280, height: 900 };
export const PHONE = { width: 390, height: 800 };

export const BROWSERS = {
  chromium: { type: chromium, program: "chromium", context: { deviceScaleFactor: 1.25 } },
  // Debian's Firefox is driven over WebDriver BiDi, and cannot emulate media features.
  firefox: {
    type: firefox,
    program: "firefox-esr",
    channel: "moz-firefox",
    context: { colorScheme: null, contrast: null, forcedColors: null, reducedMotion: null },
  },
};

/** Starts the browser for the enclosing suite. Gives a function that opens a server's page in a fresh profile. */
export function useBrowser(name) {
  const { type, program, channel } = BROWSERS[name];
  let browser;
  beforeAll(async () => {
    const executablePath = execFileSync("bash", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();
    browser = await type.launch({ executablePath, channel });
  }, 120_000);
  afterAll(() => browser.close());

  return async function visit(server, { hash = `#token=${server.token}`, viewport = DESKTOP } = {}) {
    const context = await browser.newContext({ viewport, ...BROWSERS[name].context });
    const page = await context.newPage();
    const [errors, requested] = [[], []];
    page.on("pageerror", (error) => errors.push(error));
    page.on("request", (request) => requested.push(request.url()));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
      expect(requested.filter((url) => !url.startsWith(server.url) && !url.startsWith("data:"))).toEqual([]);
    });
    await page.goto(`${server.url}/${hash}`);
    const button = (name) => page.getByRole("button", { name, exact: true });
    const click = (name) => button(name).click();
    const say = async (text) => {
      await page.getByLabel("Message").fill(text);
      await page.keyboard.press("Enter");
    };
    const status = (label) => page.locator(".status", { hasText: label }).waitFor();
    return { page, button, click, say, status };
  };
}

export async function photograph(page, name) {
  if (!process.env.SCREENSHOTS || page.context().browser().browserType() !== chromium) return;
  const save = async (variant) => {
    await page.waitForTimeout(700);
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${variant}.png`) });
  };
  await save("light");
  await page.emulateMedia({ colorScheme: "dark" });
  await save("dark");
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize(PHONE);
  await save("narrow");
  await page.setViewportSize(DESKTOP);
}

/** Runs in a worker, and answers each page that it is sent with its Markdown. */
import { parentPort } from "node:worker_threads";
import TurndownService from "turndown";

type Page = { html: string; url: string };

const UNSEEN = new Set(["SCRIPT", "STYLE", "NOSCRIPT", "TEMPLATE", "SVG", "IFRAME"]);

/** Links become absolute, so that the model can follow them. Images leave only their description. */
function convert({ html, url }: Page): string {
  let base = url;
  const service = new TurndownService({ headingStyle: "atx", codeBlockStyle: "fenced", bulletListMarker: "-" })
    .remove((node) => UNSEEN.has(node.nodeName.toUpperCase()))
    .addRule("image", { filter: "img", replacement: (_, node) => node.getAttribute("alt") ?? "" })
    .addRule("base", {
      filter: (node) => node.nodeName === "BASE" && node.hasAttribute("href"),
      replacement(_, node) {
        base = absolute(node.getAttribute("href") ?? "", url) || url;
        return "";
      },
    })
    .addRule("link", {
      filter: "a",
      replacement(text, node) {
        const href = node.getAttribute("href") ?? "#";
        const target = href.startsWith("#") ? "" : absolute(href, base);
        return text.trim() && /^(https?|mailto):/.test(target) ? `[${text.trim()}](${target})` : text;
      },
    })
    // Turndown knows code only as <pre><code>, and would escape any other <pre> as prose. A <pre> whose lines are made
    // by <br> or <div> is left to Turndown, since its plain text has no line breaks.
    .addRule("pre", {
      filter: (node) =>
        node.nodeName === "PRE" && node.firstChild?.nodeName !== "CODE" && !node.querySelector("br, div"),
      replacement: (_, node) => `\n\n\`\`\`\n${node.textContent?.trimEnd()}\n\`\`\`\n\n`,
    })
    .addRule("cell", { filter: ["td", "th"], replacement: (text) => `${text.trim()} | ` })
    .addRule("row", { filter: "tr", replacement: (text) => `\n| ${text.trim()}\n` });
  return service.turndown(html);
}

function absolute(href: string, base: string): string {
  return URL.parse(href, base)?.href ?? "";
}

/** The last page is cached, since a long page is sent again for each piece that the model reads. */
let last: (Page & { markdown: string }) | undefined;

parentPort?.on("message", (page: Page) => {
  if (last?.html !== page.html || last.url !== page.url) last = { ...page, markdown: convert(page) };
  parentPort?.postMessage(last.markdown);
});

/** A reply's Markdown. All of it is parsed each time, so that text which streams in ends as it does after a reload. */
import { decodeHTMLStrict } from "entities/decode";
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { parse } from "sugar-high/core";
import { lang, languages } from "sugar-high/lang";
import { Link } from "./values.js";

/** Longer text is shown plain, since parsing it would freeze the page. */
const MOST_PARSED_CHARS = 200_000;
const MOST_HIGHLIGHTED_CHARS = 20_000;
/** What is nested deeper is shown as it was written. */
const MOST_DEPTH = 40;
const COLOURED = ["keyword", "string", "comment", "class", "entity"];
const COPIED_MS = 1500;

export function Markdown({ text }: { text: string }) {
  const blocks = lex(text);
  if (!blocks) return <p class="markdown verbatim">{text}</p>;
  // A definition at the end changes the links in the blocks before it.
  const links = JSON.stringify(blocks.links);
  return (
    <div class="markdown">
      {blocks.map((token, at) => (
        <Block key={at} token={token} links={links} />
      ))}
    </div>
  );
}

function lex(text: string): ReturnType<typeof Lexer.lex> | undefined {
  try {
    return text.length > MOST_PARSED_CHARS ? undefined : Lexer.lex(text);
  } catch {
    // Thousands of nested quotes overflow the parser's stack.
    return undefined;
  }
}

function Block({ token, links }: { token: Token; links: string }) {
  return <>{useMemo(() => nodeOf(token, 0), [token.raw, token.type, links])}</>;
}

function nodeOf(given: Token, depth: number): ComponentChildren {
  const token = given as MarkedToken;
  const all = (tokens: Token[] = []): ComponentChildren => tokens.map((each) => nodeOf(each, depth + 1));
  if (depth > MOST_DEPTH) return token.raw;
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "heading":
      return token.depth < 3 ? <h3>{all(token.tokens)}</h3> : <h4>{all(token.tokens)}</h4>;
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return <token.type>{all(token.tokens)}</token.type>;
    case "br":
      return <br />;
    case "hr":
      return <hr />;
    case "code":
      return <Code text={token.text} language={token.lang?.split(/\s/)[0] ?? ""} />;
    case "codespan":
      return <code>{token.text}</code>;
    case "link":
      return <Link href={decodeHTMLStrict(token.href)}>{all(token.tokens)}</Link>;
    // An image is not loaded: that would send its host whatever the model chose to put in the address.
    case "image":
      return <Link href={token.href}>Image: {token.text || token.href}</Link>;
    case "list":
      return token.ordered ? <ol start={Number(token.start)}>{all(token.items)}</ol> : <ul>{all(token.items)}</ul>;
    case "list_item":
      return <li>{all(token.tokens)}</li>;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table": {
      const row = (Cell: "th" | "td", cells: Tokens.TableCell[]) => (
        <tr>
          {cells.map(({ align, tokens }, at) => (
            <Cell key={at} class={align ?? undefined}>
              <span>{all(tokens)}</span>
            </Cell>
          ))}
        </tr>
      );
      return (
        <div class="table">
          <table>
            <thead>{row("th", token.header)}</thead>
            <tbody>{token.rows.map((cells) => row("td", cells))}</tbody>
          </table>
        </div>
      );
    }
    case "text":
      return token.tokens ? all(token.tokens) : decodeHTMLStrict(token.text);
    case "escape":
      return token.text;
    case "html":
      // A table's cell has no other way to break a line.
      if (/^<br ?\/?>$/i.test(token.raw)) return <br />;
      return token.block ? <p class="verbatim">{token.raw.trimEnd()}</p> : token.raw;
    default:
      return given.raw;
  }
}

function Code({ text, language }: { text: string; language: string }) {
  const [label, setLabel] = useState("Copy");
  const code = useRef<HTMLPreElement>(null);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      setLabel("Copied");
    } catch {
      // A page on plain HTTP has no clipboard, unless it is on this machine.
      if (code.current) getSelection()?.selectAllChildren(code.current);
      setLabel("Selected");
    }
    setTimeout(() => setLabel("Copy"), COPIED_MS);
  };
  return (
    <div class="code">
      <header>
        <span class="label">{language}</span>
        <button type="button" class="quiet small" onClick={copy}>
          {label}
        </button>
      </header>
      <pre ref={code}>{useMemo(() => highlighted(text, language), [text, language])}</pre>
    </div>
  );
}

function highlighted(text: string, language: string): ComponentChildren {
  const config = languages.find(({ id }) => id === lang(language))?.config;
  if (!config || text.length > MOST_HIGHLIGHTED_CHARS) return text;
  return parse(text, config).lines.flatMap(({ tokens }, at) => [
    at > 0 && "\n",
    ...tokens.map(({ type, value }, index) =>
      COLOURED.includes(type) ? (
        <span key={`${at} ${index}`} class={`token-${type}`}>
          {value}
        </span>
      ) : (
        value
      ),
    ),
  ]);
}

// Turns what TypeDoc read into Markdown. Each name gets its comment, its signature, a list of its members and its
// examples. TypeDoc's own Markdown theme spends a heading on every parameter list and return type, which buries them.
import { Comment, ReflectionKind as Kind, makeRecursiveVisitor } from "typedoc";

const NOTICE = "<!-- Generated from the doc comments in src/. Edit those, then run: npm run docs -->";
const GLOSSARY = 'The [glossary](../glossary.md) explains words such as "turn", "record" and "park".';

export function indexPage(entries) {
  const rows = entries.map(({ specifier, file, summary }) => `| [\`${specifier}\`](${file}) | ${summary} |`);
  const table = ["| Import | Holds |", "|---|---|", ...rows].join("\n");
  const command = "[The `vibe` command](command.md) has a page of its own: its flags, its output and its settings.";
  return `${paragraphs(NOTICE, "# API reference", table, command, GLOSSARY)}\n`;
}

export function commandPage(sections) {
  const guides = "[the terminal](../terminal.md), [scripts](../cli.md) and [configuration](../configuration.md)";
  return `${paragraphs(NOTICE, "# The `vibe` command", `For a start, read the guides to ${guides}.`, ...sections)}\n`;
}

export function pageOf(entry, entries) {
  const exported = exportsOf(entry.module);
  const own = exported.filter((item) => !item.isReference());
  const values = own.filter(isValue);
  const types = own.filter((item) => !isValue(item) && !values.some((value) => value.name === item.name));
  const link = (item, name = item.name) => {
    const { file } = entries.find(({ module }) => module === item.parent) ?? entry;
    return `[\`${name}\`](${file === entry.file ? "" : file}#${anchorOf(item)})`;
  };
  const unexported = new Map();
  const describe = (item) => {
    const mentioned = new Set();
    const text = descriptionOf(item, mentioned);
    const others = [...mentioned].filter((other) => other.name !== item.name);
    for (const other of others) {
      if (!isExported(other) && !own.some(({ name }) => name === other.name)) unexported.set(other.name, other);
    }
    const links = new Set(others.map((other) => link(other)));
    return paragraphs(`### ${headingOf(item)}`, text, links.size > 0 && `See ${[...links].join(", ")}.`);
  };
  const section = (title, items) =>
    items.length > 0 && paragraphs(`## ${title}`, items.map((item) => link(item)).join(" · "), ...items.map(describe));
  const sections = [section("Functions, classes and constants", values), section("Types", types)];
  // The map grows while it is read, as these types mention more of their kind.
  const supporting = Array.from(unexported.values(), describe).sort();
  const elsewhere = exported
    .filter((item) => item.isReference())
    .map((item) => link(item.getTargetReflectionDeep(), item.name));
  return `${paragraphs(
    NOTICE,
    `# \`${entry.specifier}\``,
    entry.summary,
    GLOSSARY,
    ...sections,
    elsewhere.length > 0 && paragraphs("## Also exported here", [...new Set(elsewhere)].join(" · ")),
    supporting.length > 0 &&
      paragraphs("## Supporting types", "The signatures above mention these. They cannot be imported.", ...supporting),
  )}\n`;
}

const paragraphs = (...parts) => parts.filter(Boolean).join("\n\n");
const indented = (text) => text.replace(/^(?=.)/gm, "  ");
const isValue = (item) => item.kindOf([Kind.Function, Kind.Class, Kind.Variable]);
const isExported = (item) => item.parent.parent?.isProject();
const exportsOf = (module) =>
  module.children.filter((item) => !item.kindOf(Kind.Module)).sort((a, b) => a.name.localeCompare(b.name, "en"));

/** Anchors ignore case, so the heading of a function or a constant says which it is: `tool` is not `Tool`. */
function headingOf(item) {
  return `${item.name}${item.kindOf(Kind.Function) ? " function" : isLowerCase(item.name[0]) ? " constant" : ""}`;
}
const isLowerCase = (letter) => letter === letter.toLowerCase();
const anchorOf = (item) => headingOf(item).toLowerCase().replaceAll(" ", "-");

/** Adds to `mentioned` each type of the package that the text names. */
function descriptionOf(item, mentioned) {
  const note = makeRecursiveVisitor({
    reference({ reflection }) {
      if (reflection?.parent?.kindOf(Kind.Module)) mentioned.add(reflection);
    },
  });
  const typeText = (type) => {
    type?.visit(note);
    return String(type ?? "unknown");
  };
  const textOf = (parts = []) =>
    parts
      .map(({ kind, text, target }) => {
        if (kind !== "inline-tag") return text;
        if (target?.parent?.kindOf(Kind.Module)) mentioned.add(target);
        return `\`${text}\``;
      })
      .join("")
      .trim();
  /** All of a comment but its examples. */
  const summaryOf = ({ comment, parameters = [] }) =>
    paragraphs(
      textOf(comment?.summary),
      ...parameters.map((each) => each.comment && `\`${each.name}\`: ${textOf(each.comment.summary)}`),
      ...(comment?.blockTags ?? []).map(
        ({ tag, content }) => tag !== "@example" && `*${tag.slice(1)}:* ${textOf(content)}`,
      ),
    );
  const examplesOf = ({ comment }) => (comment?.getTags("@example") ?? []).map(({ content }) => textOf(content));
  const optionalTypeText = ({ type, flags }) =>
    flags.isOptional ? typeText(type).replace(/^undefined \| | \| undefined$/, "") : typeText(type);
  const generics = ({ typeParameters }) =>
    typeParameters?.length ? `<${typeParameters.map(({ name }) => name).join(", ")}>` : "";
  const parameter = (each) => {
    const name = each.name === "__namedParameters" ? "options" : each.name;
    const mark = each.flags.isOptional || each.defaultValue ? "?" : "";
    return `${each.flags.isRest ? "..." : ""}${name}${mark}: ${optionalTypeText(each)}`;
  };
  const callText = (signature, name) =>
    `${name}${generics(signature)}(${(signature.parameters ?? []).map(parameter).join(", ")}): ${typeText(signature.type)}`;

  const bullet = (code, documented) => {
    const text = paragraphs(summaryOf(documented), ...examplesOf(documented));
    const span = code.includes("`") ? `\`\` ${code} \`\`` : `\`${code}\``;
    return `- ${span}${text && `<br>\n${indented(text)}`}`;
  };
  const bulletsOf = (member) => {
    const key = member.name.replace(/^\[(?=\w+\]$)/, "[Symbol.");
    const name = `${member.flags.isStatic ? "static " : ""}${key}${member.flags.isOptional ? "?" : ""}`;
    if (member.kindOf(Kind.Constructor))
      return member.signatures.map((each) => bullet(callText(each, `new ${item.name}`), each));
    if (member.signatures) return member.signatures.map((each) => bullet(callText(each, name), each));
    const property = member.getSignature ?? member;
    const nested = commentedMembersOf(property.type);
    const own = bullet(`${name}: ${optionalTypeText(property)}`, property);
    return [own, ...nested.flatMap(bulletsOf).map(indented)];
  };

  const signatures = item.signatures ?? [];
  const members = membersOf(item);
  let code = signatures.map((signature) => `function ${callText(signature, item.name)}`).join("\n");
  if (item.kindOf(Kind.Variable)) code = `const ${item.name}: ${typeText(item.type)}`;
  else if (item.kindOf(Kind.Class | Kind.Interface) || members.length > 0) {
    // The list of members includes the inherited ones, so only a base that users can import is worth naming.
    const bases = (item.extendedTypes ?? []).filter((base) => base.reflection && isExported(base.reflection));
    code = `${item.kindOf(Kind.Class) ? "class" : "interface"} ${item.name}${generics(item)}`;
    if (bases.length > 0) code += ` extends ${bases.map(typeText).join(", ")}`;
  } else if (item.kindOf(Kind.TypeAlias)) {
    const isLongUnion = item.type?.type === "union" && String(item.type).length > 80;
    const value = isLongUnion ? item.type.types.map((type) => `\n  | ${typeText(type)}`) : [` ${typeText(item.type)}`];
    code = `type ${item.name}${generics(item)} =${value.join("")}`;
  }
  const parameterTypes = signatures.flatMap(({ parameters = [] }) => parameters.map(({ type }) => type));
  const inPlace = [item.type, ...parameterTypes].flatMap(commentedMembersOf);
  const cases = (item.type?.elementSummaries ?? []).flatMap((summary, i) =>
    summary.length > 0 ? bullet(String(item.type.types[i]), { comment: new Comment(summary) }) : [],
  );
  const documented = [item, ...signatures];
  return paragraphs(
    ...new Set(documented.map(summaryOf)),
    `\`\`\`ts\n${code}\n\`\`\``,
    [...cases, ...new Set([...members, ...inPlace].flatMap(bulletsOf))].join("\n"),
    ...new Set(documented.flatMap(examplesOf)),
  );
}

/** The constructor first. Members that start with an underscore only carry types, and are left out. */
const membersOf = (item) =>
  (item?.children ?? [])
    .filter(({ name }) => !name.startsWith("_"))
    .sort((a, b) => b.kindOf(Kind.Constructor) - a.kindOf(Kind.Constructor));

/** The members of an object type that is written in place, alone or as part of a union or an intersection. */
const commentedMembersOf = (type) =>
  type?.types?.flatMap(commentedMembersOf) ?? membersOf(type?.declaration).filter((each) => each.comment);

/** Form fields made from a JSON Schema, and the value that they hold. A field's name is its path in the value. */
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Json, JsonObject } from "../src/client/index.js";
import { asText, fieldsOf, parseJson } from "../src/support/json.js";
import { Folded, ValueView } from "./values.js";

/**
 * From this depth on, a value is entered as JSON. Otherwise a schema that refers to itself would make an endless form.
 */
const MOST_DEPTH = 5;
const INPUT_TYPES: Record<string, string> = { email: "email", uri: "url", date: "date" };

/** One value's place in a form. `root` is the schema that its references lead into. */
interface Field {
  schema: JsonObject;
  root: JsonObject;
  path: string[];
  required: boolean;
  nullable: boolean;
}

type Choice = { label: string; value: Json };
type Shape =
  | { kind: "choice" | "choices"; choices: Choice[] }
  | { kind: "object"; fields: [string, Field][] }
  | { kind: "list"; item(id: string): Field }
  | { kind: "checkbox" | "number" | "text" | "json" };

/** Goes inside a `<form>`. `label` names the one field of a schema that is not an object. */
export function SchemaFields({ schema, label }: { schema: JsonObject; label: string }) {
  const field = fieldAt(schema, schema, [], true);
  const shape = shapeOf(field);
  return shape.kind === "object" ? <Members fields={shape.fields} /> : <Control field={field} label={label} />;
}

export function readForm(form: HTMLFormElement, schema: JsonObject): Json {
  return read(fieldAt(schema, schema, [], true), new FormData(form)) ?? null;
}

/** Resolves a `$ref`. A schema of "T or null" becomes T, marked as `nullable`, so that its field may be left blank. */
function fieldAt(given: Json | undefined, outerRoot: JsonObject, path: string[], required: boolean): Field {
  let schema = fieldsOf(given);
  const root = schema.$defs || schema.definitions ? schema : outerRoot;
  const options = alternativesOf(schema);
  const others = options.filter(({ type }) => type !== "null");
  if (others.length === 1) schema = { ...others[0], ...schema, anyOf: [], oneOf: [] };
  if (typeof schema.$ref === "string" && schema.$ref.startsWith("#")) {
    const target = schema.$ref
      .split("/")
      .slice(1)
      .reduce((part, key) => fieldsOf(part[key]), root);
    schema = { ...target, ...schema };
  }
  const types = [schema.type ?? []].flat();
  const nullable = others.length < options.length || types.includes("null");
  if (nullable && types.length === 2) schema = { ...schema, type: types.find((type) => type !== "null") ?? null };
  return { schema, root, path, required, nullable };
}

function alternativesOf({ anyOf, oneOf }: JsonObject): JsonObject[] {
  return [anyOf ?? oneOf ?? []].flat().map(fieldsOf);
}

function shapeOf({ schema, root, path, required, nullable }: Field): Shape {
  const { type, properties, items } = schema;
  const choices = choicesOf(schema);
  if (choices) return { kind: "choice", choices };
  if (type === "string") return { kind: "text" };
  if (type === "number" || type === "integer") return { kind: "number" };
  if (type === "boolean") {
    if (required && !nullable && path.length > 0) return { kind: "checkbox" };
    return {
      kind: "choice",
      choices: [
        { label: "Yes", value: true },
        { label: "No", value: false },
      ],
    };
  }
  if (path.length >= MOST_DEPTH) return { kind: "json" };
  if (properties && (Object.keys(fieldsOf(properties)).length > 0 || path.length === 0)) {
    const needed = required && !nullable ? [schema.required ?? []].flat() : [];
    const member = ([name, each]: [string, Json]): [string, Field] => [
      name,
      fieldAt(each, root, [...path, name], needed.includes(name)),
    ];
    return { kind: "object", fields: Object.entries(fieldsOf(properties)).map(member) };
  }
  if (type !== "array" || !items || schema.prefixItems || Array.isArray(items)) return { kind: "json" };
  const item = (id: string): Field => fieldAt(items, root, [...path, id], true);
  const several = choicesOf(item("").schema);
  return several ? { kind: "choices", choices: several } : { kind: "list", item };
}

function choicesOf(schema: JsonObject): Choice[] | undefined {
  const choice = (value: Json, title?: Json): Choice => ({
    value,
    label: asText(title ?? value),
  });
  if (Array.isArray(schema.enum)) return schema.enum.map((value) => choice(value));
  const options = schema.const === undefined ? alternativesOf(schema) : [{ const: schema.const }];
  const constants = options.flatMap((option: JsonObject) =>
    option.const === undefined ? [] : choice(option.const, option.title),
  );
  return constants.length > 0 && constants.length === options.length ? constants : undefined;
}

/** Undefined for an optional field that was left blank. */
function read(field: Field, form: FormData): Json | undefined {
  const shape = shapeOf(field);
  const entries = form.getAll(JSON.stringify(field.path)).map(String);
  const [text = ""] = entries;
  const blank = field.required && field.nullable ? null : undefined;
  const orBlank = (value: Json, size: number): Json | undefined =>
    size > 0 || (field.required && !field.nullable) ? value : blank;
  switch (shape.kind) {
    case "object": {
      const members = shape.fields.flatMap(([name, member]) => {
        const value = read(member, form);
        return value === undefined ? [] : [[name, value] as const];
      });
      return orBlank(Object.fromEntries(members), members.length);
    }
    case "list":
      return orBlank(
        entries.map((id) => read(shape.item(id), form) ?? null),
        entries.length,
      );
    case "choices":
      return orBlank(
        entries.map((at) => shape.choices[Number(at)]?.value ?? null),
        entries.length,
      );
    case "checkbox":
      return entries.length > 0;
    case "choice":
      return text ? shape.choices[Number(text)]?.value : blank;
    case "number":
      return text ? Number(text) : blank;
    case "text":
      return text || blank;
    case "json": {
      if (!text) return blank;
      const parsed = parseJson(text);
      return parsed === undefined ? text : parsed;
    }
  }
}

function Members({ fields }: { fields: [string, Field][] }) {
  return (
    <>
      {fields.map(([name, field]) => (
        <Control key={name} field={field} label={name} />
      ))}
    </>
  );
}

function Control({ field, label }: { field: Field; label: string }) {
  const { schema } = field;
  const shape = shapeOf(field);
  const name = JSON.stringify(field.path);
  const required = field.required && !field.nullable;
  const caption = (
    <span class="caption">
      {String(schema.title ?? label)}
      {!required && <small>optional</small>}
      {typeof schema.description === "string" && <small>{schema.description}</small>}
    </span>
  );
  const group = (content: ComponentChildren) => (
    <fieldset class="form group">
      <legend>{caption}</legend>
      {content}
    </fieldset>
  );
  const number = (value: Json | undefined): number | undefined => (typeof value === "number" ? value : undefined);
  const initial = schema.default === undefined || schema.default === null ? undefined : String(schema.default);

  switch (shape.kind) {
    case "object":
      return group(<Members fields={shape.fields} />);
    case "list":
      return group(<Items name={name} item={shape.item} label={label} />);
    case "choices":
      return group(
        shape.choices.map(({ label, value }, at) => (
          <label key={at} class="option">
            <input type="checkbox" name={name} value={at} defaultChecked={[schema.default].flat().includes(value)} />
            {label}
          </label>
        )),
      );
    case "checkbox":
      return (
        <label class="option">
          <input type="checkbox" name={name} defaultChecked={schema.default === true} />
          {caption}
        </label>
      );
    case "choice":
      return (
        <label class="field">
          {caption}
          <select name={name} required={required}>
            <option value="" />
            {shape.choices.map(({ label, value }, at) => (
              <option key={at} value={at} selected={value === schema.default || undefined}>
                {label}
              </option>
            ))}
          </select>
        </label>
      );
    case "number":
      return (
        <label class="field">
          {caption}
          <input
            type="number"
            name={name}
            required={required}
            defaultValue={initial}
            step={schema.type === "integer" ? 1 : "any"}
            min={number(schema.minimum)}
            max={number(schema.maximum)}
          />
        </label>
      );
    case "text":
      return (
        <label class="field">
          {caption}
          <input
            type={(INPUT_TYPES[String(schema.format)] ?? "text") as "text"}
            name={name}
            required={required}
            defaultValue={initial}
            placeholder={String(schema.format ?? schema.pattern ?? "")}
          />
        </label>
      );
    case "json":
      return (
        <div>
          <label class="field">
            {caption}
            <textarea name={name} required={required} rows={2} placeholder="JSON, or plain text" />
          </label>
          {Object.keys(schema).length > 0 && (
            <Folded class="note" summary="Its JSON Schema">
              {() => <ValueView value={schema} />}
            </Folded>
          )}
        </div>
      );
  }
}

/** A list that the user can lengthen. The hidden inputs tell `read` which items there are. */
function Items({ name, item, label }: { name: string; item(id: string): Field; label: string }) {
  const [ids, setIds] = useState<number[]>([]);
  return (
    <>
      {ids.map((id, at) => (
        <div key={id} class="item">
          <input type="hidden" name={name} value={id} />
          <Control field={item(String(id))} label={`${label} ${at + 1}`} />
          <button type="button" class="quiet" onClick={() => setIds(ids.filter((other) => other !== id))}>
            Remove
          </button>
        </div>
      ))}
      <button type="button" aria-label={`Add to ${label}`} onClick={() => setIds([...ids, (ids.at(-1) ?? 0) + 1])}>
        Add
      </button>
    </>
  );
}

import { type Schema, type SchemaDraft, Validator } from "@cfworker/json-schema";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { copyJson } from "../../support/json.js";

/** In a longer value only the first fault is looked for. A list of all of them could fill the memory. */
const THOROUGH_CHARS = 100_000;

/** Validates against plain JSON Schema, with results in Standard Schema's shape. */
export function jsonValidator(schema: object): (value: unknown) => StandardSchemaV1.Result<unknown> {
  // The library writes into the schema that it is given.
  const copy: Schema = copyJson(schema);
  const thorough = new Validator(copy, draftOf(copy), false);
  return (value) => {
    // The library throws on a property that is undefined, as a tool's result may have.
    const text = JSON.stringify(value) ?? "null";
    const validator = text.length > THOROUGH_CHARS ? new Validator(copyJson(schema), draftOf(copy), true) : thorough;
    const { valid, errors } = validator.validate(JSON.parse(text));
    if (valid) return { value };
    // An error whose location starts another's only says that something beneath it failed.
    const causes = errors.filter(
      (error, index) => !errors[index + 1]?.keywordLocation.startsWith(`${error.keywordLocation}/`),
    );
    return {
      issues: causes
        .filter(({ keyword }) => keyword !== "false" || causes.length === 1)
        .map(({ instanceLocation, error }) => ({ path: instanceLocation.split("/").slice(1), message: error })),
    };
  };
}

function draftOf({ $schema = "" }: Schema): SchemaDraft {
  if ($schema.includes("draft-04")) return "4";
  return $schema.includes("draft-0") ? "7" : "2020-12";
}

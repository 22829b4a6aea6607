import { recogniseAcrossCopies } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions } from "../support/options.js";
import type { Annotations, ImageBlock } from "./record.js";

/** With `status`, so that an `afterTool` hook can spread a completed output into a new result. */
const RULES = { value: is.ANYTHING, annotations: is.OBJECT, images: is.LIST, status: is.oneOf("completed") };

/**
 * A tool's value, together with annotations for the host or images for the model.
 *
 * In the record, `annotations` are at `payload.state.output.annotations` of the result entry.
 */
export class ToolResult<Value = unknown> {
  readonly value: Value;
  /** Kept on the result entry for the host. The model never sees them. */
  readonly annotations: Annotations | undefined;
  /** Shown to the model as images. */
  readonly images: readonly ImageBlock[] | undefined;

  constructor(result: {
    value: Value;
    annotations?: Annotations | undefined;
    images?: readonly ImageBlock[] | undefined;
  }) {
    checkOptions("ToolResult", result, RULES);
    this.value = result.value;
    this.annotations = result.annotations;
    this.images = result.images;
  }

  static {
    recogniseAcrossCopies(ToolResult, "ToolResult");
  }
}

/** A failure whose message is meant for the model. */
export class ToolError extends Error {
  override name = "ToolError";
  readonly annotations: Annotations | undefined;

  constructor(message: string, options: ErrorOptions & { annotations?: Annotations } = {}) {
    super(message, options);
    this.annotations = options.annotations;
  }

  static {
    recogniseAcrossCopies(ToolError, "ToolError");
  }
}

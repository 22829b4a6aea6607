/**
 * An error on its way from the process that carried out a command to the one that was asked. A provider's error stays a
 * `ModelError`, since a server must not show its text to a caller.
 */

import { type Failure, failureOf } from "../protocol/errors.js";
import { VibeError } from "../support/errors.js";
import { ModelError } from "./model.js";

export type RelayedFailure = Failure & { isModelError?: true };

export function relayed(error: unknown): RelayedFailure {
  return { ...failureOf(error), ...(error instanceof ModelError && { isModelError: true }) };
}

export function errorFrom({ code, message, isModelError }: RelayedFailure): VibeError {
  return new (isModelError ? ModelError : VibeError)(code, message);
}

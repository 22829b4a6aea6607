import { type DiffLine, parseDiff } from "../../../support/unified-diff.js";
import { chop, dim, green, literal, red } from "../style.js";

const LOOKS = {
  added: { sign: "+", paint: green },
  removed: { sign: "-", paint: red },
  same: { sign: " ", paint: dim },
};

/** A unified diff in colour, with line numbers. Long lines wrap. */
export function diffRows(diff: string, width: number): string[] {
  const { hunks } = parseDiff(diff);
  const highest = hunks.flat().reduce((most, { number }) => Math.max(most, number), 0);
  const digits = width < 40 ? 0 : String(highest).length + 1;
  const rowsOf = ({ kind, text, number }: DiffLine): string[] => {
    if (kind === "remark") return chop(literal(text), width).map(dim);
    const { sign, paint } = LOOKS[kind];
    const label = digits ? `${number} `.padStart(digits) : "";
    return chop(literal(text), width - digits - 2).map(
      (row, at) => dim(at === 0 ? label : " ".repeat(digits)) + paint(`${at === 0 ? sign : "↪"} ${row}`),
    );
  };
  return hunks.flatMap((lines, at) => [...(at === 0 ? [] : [dim("⋮".padStart(digits - 1))]), ...lines.flatMap(rowsOf)]);
}

/** An error in the form of Node's own file errors, with a `code` such as `ENOENT`. */
export function fileError(code: string, problem: string, path: string): NodeJS.ErrnoException {
  return Object.assign(new Error(`${code}: ${problem}, '${path}'`), { code });
}

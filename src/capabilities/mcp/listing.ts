/** Reads a server's lists, keeping what is usable in them. */
import { isObject, type JsonObject } from "../../support/json.js";
import { Failure } from "./failure.js";

const MOST_PAGES = 1000;

export interface Listing {
  /** The entries that have an id. Of several with the same id, only the first is kept. */
  items: JsonObject[];
  /** How many entries had no id. */
  invalid: number;
}

/** Follows pages until they end or start to repeat. Each page lists its entries under `field`. */
export async function readList(
  fetchPage: (params: JsonObject) => Promise<unknown>,
  field: string,
  idField: string,
): Promise<Listing> {
  const items = new Map<string, JsonObject>();
  const cursors = new Set<string>();
  let invalid = 0;
  for (let params: JsonObject = {}; cursors.size < MOST_PAGES; ) {
    const page = await fetchPage(params);
    if (!isObject(page) || !Array.isArray(page[field]))
      throw new Failure("request", `its reply has no list of ${field}`);
    for (const item of page[field]) {
      const id = isObject(item) && item[idField];
      if (!id || typeof id !== "string") invalid++;
      else if (!items.has(id)) items.set(id, item as JsonObject);
    }
    const cursor = page.nextCursor;
    if (!cursor || typeof cursor !== "string" || cursors.has(cursor)) return { items: [...items.values()], invalid };
    cursors.add(cursor);
    params = { cursor };
  }
  throw new Failure("request", `its list of ${field} has more than ${MOST_PAGES} pages`);
}

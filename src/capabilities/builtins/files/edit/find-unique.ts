/** Looks for many strings in one pass over a text, by Aho and Corasick's method. */

/** For up to this many strings, an `indexOf` for each is quicker. */
const FEW = 32;

/**
 * There is a state for each prefix of a sought string. Its `fallback` is the state of the longest suffix that is also
 * such a prefix. `count` is how often the prefix occurs in the text, and `end` is where one occurrence ends.
 */
type State = { next: Map<number, State>; fallback?: State; count: number; end: number };

/** For each of `sought`, where it starts if it occurs in `text` exactly once, and otherwise -1. */
export function findUnique(text: string, sought: readonly string[]): number[] {
  if (sought.length <= FEW) {
    return sought.map((each) => {
      const at = each ? text.indexOf(each) : -1;
      return at < 0 || text.includes(each, at + 1) ? -1 : at;
    });
  }
  const root = newState();
  const finals = sought.map((each) => addString(root, each));
  const advance = (from: State | undefined, code: number): State => {
    let state = from;
    while (state && !state.next.has(code)) state = state.fallback;
    return state?.next.get(code) ?? root;
  };
  const shortestFirst = [root];
  for (const state of shortestFirst) {
    for (const [code, child] of state.next) {
      child.fallback = advance(state.fallback, code);
      shortestFirst.push(child);
    }
  }

  for (let [state, at] = [root, 0]; at < text.length; at++) {
    state = advance(state, text.charCodeAt(at));
    state.count++;
    state.end = at + 1;
  }
  // Wherever a prefix occurred, its suffixes occurred too.
  for (const { fallback, count, end } of shortestFirst.reverse()) {
    if (!fallback || count === 0) continue;
    fallback.count += count;
    fallback.end = end;
  }
  return finals.map((state, index) =>
    state !== root && state.count === 1 ? state.end - (sought[index] as string).length : -1,
  );
}

function newState(): State {
  return { next: new Map(), count: 0, end: 0 };
}

function addString(root: State, text: string): State {
  let state = root;
  for (let at = 0; at < text.length; at++) {
    const next = state.next.get(text.charCodeAt(at)) ?? newState();
    state.next.set(text.charCodeAt(at), next);
    state = next;
  }
  return state;
}

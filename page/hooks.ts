/** What the page's components share: when to draw, and where the focus goes. */
import { useEffect, useState } from "preact/hooks";

/** After work that took a while, the page rests this many times as long. */
const REST_FACTOR = 4;
const TICK_MS = 1000;

/**
 * Gives a function that asks for `work` in a coming frame. Work that is slow, such as laying out one huge
 * paragraph, is done less often, so that the page stays quick to answer.
 */
export function paced(work: () => void): () => void {
  let asked = false;
  let restsUntil = 0;
  const run = (): void => {
    const start = performance.now();
    asked = false;
    work();
    const end = performance.now();
    restsUntil = end + REST_FACTOR * (end - start);
  };
  return () => {
    if (!asked) setTimeout(() => requestAnimationFrame(run), restsUntil - performance.now());
    asked = true;
  };
}

/** A click handler that ignores the second click of a double click, for an action that must not run twice. */
export function onSingleClick(action: () => unknown): (event: MouseEvent) => void {
  return ({ detail }) => void (detail < 2 && action());
}

/** The time. While `ticking`, the component is drawn again every second. */
export function useNow(ticking: boolean): number {
  const [, setTime] = useState(0);
  useEffect(() => {
    const timer = ticking ? setInterval(() => setTime(Date.now()), TICK_MS) : undefined;
    return () => clearInterval(timer);
  }, [ticking]);
  return Date.now();
}

/**
 * Focuses the open question, or else the message box. On a touch screen that box would raise the keyboard, so the
 * transcript gets the focus instead.
 */
export function focusNextInput(): void {
  const resting = matchMedia("(pointer: coarse)").matches ? ".scroller" : "textarea.message";
  const target = document.querySelector<HTMLElement>(".ask") ?? document.querySelector<HTMLElement>(resting);
  target?.focus({ preventScroll: true });
}

/** A browser drops the focus when its element is moved or removed. This gives it back, or passes it on. */
export function keepFocus(): void {
  let last: HTMLElement | undefined;
  addEventListener("focusin", ({ target }) => (last = target instanceof HTMLElement ? target : undefined));
  // A click on plain text gives up the focus on purpose. A click on a control is followed by its own `focusin`.
  addEventListener("pointerdown", ({ target }) => {
    if (!last?.contains(target as Node)) last = undefined;
  });
  new MutationObserver(() => {
    if (!last || document.activeElement !== document.body) return;
    if (last.isConnected) last.focus({ preventScroll: true });
    else focusNextInput();
  }).observe(document.body, { childList: true, subtree: true });
}

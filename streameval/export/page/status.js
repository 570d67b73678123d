// The status page's loop: ask, draw, wait, and ask again.

import { chosenView, load } from "./api.js";
import { draw } from "./layout.js";
import { currentPlace, focusOnSought, pin } from "./place.js";
import { duration } from "./words.js";

const LEAST_PAUSE_MS = 2000;
const MOST_PAUSE_MS = 30000;
const PATIENCE_MS = 5000;

let nextRefresh;
let patience;
let latestRefresh = 0;
let shown = {};
let whyNoAnswer = null;

function redraw() {
  const { loaded, at, hash } = shown;
  const isCurrent = hash === location.hash;
  if (!isCurrent && !whyNoAnswer) return;
  const age = loaded ? `; these figures are ${duration(Math.max(Date.now() - at, 0) / 1000)} old` : "";
  const view = chosenView(loaded?.live, redraw);
  draw(loaded, view, whyNoAnswer && `No answer from streameval (${whyNoAnswer})${age}`);
  if (isCurrent && !view?.monitor.isAwaited) focusOnSought();
}

function showNoAnswer(why) {
  whyNoAnswer = why;
  redraw();
}

async function refresh() {
  clearTimeout(nextRefresh);
  const [own, started, hash] = [++latestRefresh, performance.now(), location.hash];
  // A hung daemon refuses nothing, so the page says so while it goes on waiting.
  patience ??= setInterval(() => showNoAnswer(`none in ${PATIENCE_MS / 1000} s`), PATIENCE_MS);
  const loaded = await load(currentPlace()).catch((error) => ({ error }));
  if (own !== latestRefresh) return;
  clearInterval(patience);
  patience = undefined;

  // A monitor that is costly to report on is asked less often. A hidden tab still asks, to keep its title true.
  const pause = document.hidden ? MOST_PAUSE_MS : Math.max(LEAST_PAUSE_MS, 5 * (performance.now() - started));
  nextRefresh = setTimeout(refresh, Math.min(pause, MOST_PAUSE_MS));
  if (loaded.error) return showNoAnswer(loaded.error.message);
  const isOvertaken = hash !== location.hash;
  const isMidClick = hash === shown.hash && document.querySelector("main:active"); // its target must not move away
  if (isOvertaken || isMidClick) return;
  if (loaded.live) pin(loaded.live.place);
  [shown, whyNoAnswer] = [{ loaded, at: Date.now(), hash: location.hash }, null];
  redraw();
}

addEventListener("hashchange", () => {
  getSelection().removeAllRanges(); // or a card with selected text would go on showing the old choice
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();

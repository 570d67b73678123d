// Which model and which baseline the figures are of, for the page and the reports alike.

import { whyNoFigures } from "./health.js";
import { html } from "./libraries.js";
import { banner, choice, choices, modelOf } from "./parts.js";
import { capitalised, counted, isKnown, spanOf } from "./words.js";

function volumeWords(view, model) {
  const { pairs, predictions } = view.volumeOf(model);
  if (!isKnown(pairs) || view.monitor.report === "backtest") return null;
  return view.monitor.has_labels ? counted(pairs, "pair") : counted(predictions, "prediction");
}

export function modelChoices(view) {
  const links = view.allModels.map((model) => {
    const about = [model === view.monitor.champion && model !== "champion" && "champion", volumeWords(view, model)];
    const content = html`${modelOf(view, model)} <small>${about.filter(Boolean).join(", ")}</small>`;
    return choice(model, view.link({ model }), model === view.model, content);
  });
  return links.length > 0 && choices("Model", links);
}

export function baselineWords(view) {
  const { baseline, model, now } = view;
  if (!view.allModels.includes(model)) return null;
  if (!baseline?.allModels.includes(model)) return `has no baseline: no earlier record of ${model} is at hand.`;
  const { from, time } = baseline.monitor;
  const [size, when] = [volumeWords(baseline, model), spanOf(from, time, now)];
  return `against its baseline of ${size}, ${when}, without the time of any fault.`;
}

/** Such as that the ledger does not reach back so far. `said` are shown elsewhere. */
export function noticeBanners(view, said = []) {
  return view.monitor.warnings
    .filter((text) => !said.includes(text))
    .map((text) => banner("warning", text, capitalised(text)));
}

export function unknownBanner(view) {
  const why = whyNoFigures(view);
  return html`<div id="unknown">${why && banner("plain", "", why)}</div>`;
}

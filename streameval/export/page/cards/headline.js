// A tile for each main figure: every drawn model's value, its interval, its baseline and its course.

import { html } from "../libraries.js";
import { note } from "../parts.js";
import { historyOf, trendOf } from "../series.js";
import { TimeChart } from "../time-chart.js";
import { isAbout } from "../view.js";
import { badness, figure, isKnown, qualifierOf, titleOf } from "../words.js";

/** How to read a figure whose name does not say. */
function legendOf(view, { name, labels }) {
  if (name === "mean_error") return "below 0, predictions are too low";
  return name === "mean_rating" ? `on a scale of ${view.monitor.scale.join(" to ")}` : qualifierOf(labels);
}

/** Their 95% intervals do not meet. */
function isSurelyWorse(name, now, before) {
  const ends = ({ lower, upper }) => [lower, upper].map((end) => badness(name, end));
  return isKnown(now.lower) && isKnown(before?.lower) && Math.min(...ends(now)) > Math.max(...ends(before));
}

function reading(view, model, headline) {
  const [now, before] = [view, view.baseline].map((one) => one?.reading(model, headline));
  const pages = (one) => one.severity === "critical" && one.model === model && isAbout(one, headline);
  const isBad = view.live || view.isReport ? isSurelyWorse(headline.name, now, before) : view.findings.some(pages);
  const earlier = `${isBad ? "worse than " : ""}baseline ${figure(before?.value)}`;
  return html`
    <div key=${model} class="reading model ${view.colour(model)}" title=${model}>
      <b class=${isBad ? "bad" : undefined}>${figure(now.value)}</b>
      ${isKnown(now.lower) && html`<small title="95% interval">${figure(now.lower)} – ${figure(now.upper)}</small>`}
      ${isKnown(before?.value) && html`<span class="before">${earlier}</span>`}
    </div>
  `;
}

function tile(view, headline) {
  const chart = view.live || view.isReport ? historyOf(view, headline) : trendOf(view, headline);
  const [title, baseline] = [titleOf(headline.name), view.baseline?.reading(view.model, headline).value];
  return html`
    <section class="card" data-metric=${headline.name}>
      <h2>${title}<small>${legendOf(view, headline)}</small></h2>
      ${view.models.map((model) => reading(view, model, headline))}
      ${chart && html`<${TimeChart} isSmall title="Trend of ${title}" ...${{ view, baseline, ...chart }} />`}
      ${!chart && !view.isReport && html`<div class="chart small">${note("No trend yet")}</div>`}
    </section>
  `;
}

export function headlineTiles(view) {
  return view.monitor.has_labels && view.models.length > 0 && view.monitor.headline.map((one) => tile(view, one));
}

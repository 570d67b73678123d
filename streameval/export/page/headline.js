// A tile for each main figure: every drawn model's value, its interval and its recent trend.

import { timeChart, timeExtent } from "./charts.js";
import { html } from "./dom.js";
import { note } from "./parts.js";
import { hasLabels } from "./view.js";
import { duration, figure, isKnown, qualifierOf, titleOf } from "./words.js";

export function trendOf(view, trends, model, { name, labels }) {
  const isOf = (trend) => trend.name === name && hasLabels(trend, { window: view.window, model, ...labels });
  return trends.find(isOf)?.points ?? [];
}

function trendChart(view, trends, headline) {
  const lines = view.models
    .map((model) => ({ points: trendOf(view, trends, model, headline), colour: view.colour(model) }))
    .filter(({ points }) => points.length > 0);
  const [first, last] = timeExtent(lines);
  if (!(first < last)) return note("No trend yet");
  const ago = (time) => `${duration(Math.max(view.now - time, 0))} ago`;
  const captions = [ago(first), view.now - last < 60 ? "now" : ago(last)];
  return timeChart({ title: `Trend of ${titleOf(headline.name)}`, lines, times: [first, last], captions });
}

function reading(view, model, headline) {
  const { value, lower, upper } = view.reading(model, headline);
  const isAbout = (one) =>
    one.severity === "critical" && one.model === model && one.metric === headline.name && !isKnown(one.class);
  return html(
    "div",
    { class: `reading model ${view.colour(model)}`, title: model, "data-key": model },
    html("b", { class: view.findings.some(isAbout) ? "bad" : undefined }, figure(value)),
    isKnown(lower) && html("small", { title: "95% interval" }, `${figure(lower)} – ${figure(upper)}`),
  );
}

export function headlineTiles({ view, trends }) {
  if (!view.monitor.has_labels || !view.models.length) return [];
  return view.monitor.headline.map((headline) =>
    html(
      "section",
      { class: "card", "data-metric": headline.name },
      html("h2", {}, titleOf(headline.name), html("small", {}, qualifierOf(headline.labels))),
      view.models.map((model) => reading(view, model, headline)),
      trendChart(view, trends, headline),
    ),
  );
}

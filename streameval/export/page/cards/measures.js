// Small tables of figures: errors by their side, forecasts, each k of a ranking, projections, and what needs no labels.

import { html } from "../libraries.js";
import { bar, card, compared, modelOf, row, subtitleOf, table } from "../parts.js";
import { count, figure, isKnown, percent, titleOf } from "../words.js";

const UNLABELLED = [
  "predicted_positive_rate",
  "prediction_psi",
  "prediction_ks",
  "estimated_precision",
  "estimated_recall",
];
const PROJECTED = ["precision", "recall", "positive_rate"];
const PERCENTAGES = ["mean_absolute_percentage_error", "weighted_absolute_percentage_error"];
const SIDES = { over: "Too high", under: "Too low", exact: "Exact" };

/** Each line is a title, and a function from a model to its cell. */
function byModel(view, lines) {
  const rows = lines.map(([title, cellOf]) => row(title, title, ...view.models.map(cellOf)));
  return table(["", ...view.models.map((model) => modelOf(view, model))], rows);
}

export function errorCard(view) {
  const errorsOf = (one) => one.detailOf(view.model)?.errors;
  if (!errorsOf(view) || !view.volumeOf(view.model).pairs) return null;
  const rows = Object.entries(SIDES).map(([side, title]) => {
    const shareOf = (one) => {
      const { over, under, exact, [side]: own } = errorsOf(one) ?? {};
      return own && own.pairs / (over.pairs + under.pairs + exact.pairs || 1);
    };
    const share = [bar(shareOf(view)), compared(view, shareOf, percent)];
    return row(
      side,
      title,
      count(errorsOf(view)[side].pairs),
      share,
      compared(view, (one) => errorsOf(one)?.[side].mean),
    );
  });
  return card("errors", "Over or under", subtitleOf(view), table(["Prediction", "Pairs", "Share", "Mean size"], rows));
}

export function forecastCard(view) {
  const isKept = (name) => view.all(name, { window: view.window }).length > 0;
  const cellsOf = (name, labels, format) => (model) =>
    compared(view, (one) => one.ofModel(model, name, labels), format);
  const asPercent = (share) => (isKnown(share) ? `${figure(100 * share)}%` : "–");
  const ofQuantiles = ["quantile_coverage", "pinball_loss"].flatMap((name) => {
    const levels = new Set(view.all(name, { window: view.window }).map(({ labels }) => labels.quantile));
    return [...levels].map((quantile) => [`${titleOf(name)} at ${quantile}`, cellsOf(name, { quantile })]);
  });
  const ofLabels = PERCENTAGES.filter(isKept).map((name) => [titleOf(name), cellsOf(name, {}, asPercent)]);
  const lines = [...ofLabels, ...ofQuantiles];
  const legend = [ofQuantiles.length && "a quantile's coverage should be its level", view.baseline && "baseline → now"];
  if (!lines.length) return null;
  return card("forecast", "As a forecast", legend.filter(Boolean).join(" · "), byModel(view, lines));
}

export function cutoffCard(view) {
  const names = view.monitor.headline.filter(({ labels }) => "k" in labels).map(({ name }) => name);
  const samples = names.flatMap((name) => view.all(name, { window: view.window, model: view.model }));
  const ks = [...new Set(samples.map(({ labels }) => labels.k))].sort((a, b) => a - b);
  if (ks.length < 2) return null;
  const cellOf = (name, k) => compared(view, (one) => one.ofModel(view.model, name, { k }));
  const rows = names.map((name) => row(name, titleOf(name), ...ks.map((k) => cellOf(name, k))));
  return card("cutoffs", "At each k", subtitleOf(view), table(["", ...ks.map((k) => `k = ${k}`)], rows));
}

export function unlabelledCard(view) {
  if (!view.models.length || view.monitor.isAwaited) return null;
  const known = UNLABELLED.filter((name) => view.all(name).length > 0);
  const lines = [
    ["Predictions", (model) => count(view.volumeOf(model).predictions)],
    ...known.map((name) => [titleOf(name), (model) => compared(view, (one) => one.ofModel(model, name))]),
  ];
  return card("unlabelled", "From predictions alone", view.baseline && "baseline → now", byModel(view, lines));
}

/** Only while labels are outstanding, or are a sample: otherwise it would repeat the headline. */
export function projectedCard(view) {
  const readingOf = (model, name) => view.reading(model, { name: `projected_${name}`, labels: {} });
  const isOpen = (name) => view.models.map((model) => readingOf(model, name)).some(({ lower, upper }) => lower < upper);
  if (!PROJECTED.some(isOpen)) return null;
  const withInterval = ({ value, lower, upper }) => [
    figure(value),
    lower !== undefined && html`<small class="under">${figure(lower)} to ${figure(upper)}</small>`,
  ];
  const lines = [
    ...PROJECTED.map((name) => [titleOf(name), (model) => withInterval(readingOf(model, name))]),
    ["Share of labels in", (model) => figure(view.ofModel(model, "label_maturity"))],
  ];
  return card("projected", "Once every label is in", "projected, with 95% intervals", byModel(view, lines));
}

// Choosing a threshold: what the mistakes would cost at each, and the one that gives a wanted precision or recall.

import { html, useState } from "../libraries.js";
import { card, compared, modelOf, note, row, table } from "../parts.js";
import { Plot, aligned, along, leastBy, pointerIn } from "../plot.js";
import { figure, isKnown } from "../words.js";

const WITH_THRESHOLDS = ["binary", "multilabel"];

/** To six digits, and never rounded up, which would leave out the records that have this very score. */
function spelled(threshold) {
  const nearest = Number(threshold.toPrecision(6));
  const step = 10 ** (Math.floor(Math.log10(Math.abs(threshold))) - 5);
  return String(nearest > threshold ? Number((nearest - step).toPrecision(6)) : nearest);
}

function costsOf(view, model) {
  const costs = view?.detailOf(model)?.costs;
  if (!costs?.threshold.length) return null;
  return { model, ...costs, points: costs.threshold.map((threshold, at) => [threshold, costs.mean_cost[at]]) };
}

/** Its thresholds fall. */
const costAt = ({ points, unflagged }, threshold) => points.findLast(([one]) => one >= threshold)?.[1] ?? unflagged;

function costChart(view, curves, pointed, point) {
  const own = curves.find(({ model }) => model === view.model) ?? curves[0];
  const earlier = costsOf(view.baseline, own.model);
  const drawn = [earlier, ...curves].filter(Boolean);
  const { xs, lines } = aligned(
    drawn.map((one) => ({ points: one.points, colour: view.colour(one.model), isDashed: one === earlier })),
  );
  const [low, high] = [Math.min(xs[0], own.in_use), Math.max(xs.at(-1), own.in_use)];
  const costs = drawn.flatMap(({ mean_cost, unflagged }) => [unflagged, ...mean_cost]);
  const dearest = costs.reduce((a, b) => Math.max(a, b));
  const xRange = low < high ? [low, high] : [low - 0.5, high + 0.5];
  const yRange = [0, 1.05 * dearest || 1];
  const mark = (style, curve, threshold) => {
    if (!isKnown(threshold)) return null;
    const place = { left: along(xRange, threshold), bottom: along(yRange, costAt(curve, threshold)) };
    return html`<i class="${style} ${view.colour(curve.model)}" style=${place} />`;
  };
  const under = (event) => {
    const x = xRange[0] + pointerIn(event)[0] * (xRange[1] - xRange[0]);
    return own.threshold[leastBy(own.threshold, (one) => Math.abs(one - x))];
  };
  const axes = { xAxis: { label: "Threshold" }, yAxis: { label: "Mean cost" } };
  return html`
    <div class="chart curve">
      <${Plot} ...${{ xRange, yRange, xs, lines, ...axes }}>
        ${curves.map((curve) => [
          mark("dot", curve, curve.in_use),
          mark("ring", curve, pointed ?? view.ofModel(curve.model, "best_threshold")),
        ])}
        <div
          class="surface" role="img" aria-label="Mean cost against threshold"
          onPointerMove=${(event) => point(under(event))} onPointerLeave=${() => point(null)}
        />
      <//>
    </div>
  `;
}

function Costs({ view }) {
  const [pointed, point] = useState(null);
  const curves = view.models.map((model) => costsOf(view, model)).filter(Boolean);
  if (!curves.length) return null;
  const rows = curves.map((curve) => {
    const read = (name) => (one) => one.ofModel(curve.model, name);
    const [best, least] = ["best_threshold", "best_mean_cost"].map((name) => read(name)(view));
    const otherwise = isKnown(least) && least >= curve.unflagged ? "flag nothing" : "–";
    const there = isKnown(pointed)
      ? [spelled(pointed), figure(costAt(curve, pointed))]
      : [isKnown(best) ? spelled(best) : otherwise, compared(view, read("best_mean_cost"))];
    return row(curve.model, modelOf(view, curve.model), compared(view, read("mean_cost")), ...there);
  });
  const legend = ["dots mark the threshold in use, and rings the best", view.baseline && "dashed is the baseline"];
  return card(
    "costs",
    "Cost by threshold",
    legend.filter(Boolean).join(" · "),
    costChart(view, curves, pointed, point),
    table(["", "Cost now", isKnown(pointed) ? "Threshold" : "Best threshold", "Cost there"], rows),
  );
}

/** Of the points that reach it, the one that is best in the other figure. It is -1 if there is none. */
function placeFor(curve, name, wanted) {
  const other = curve[name === "precision" ? "recall" : "precision"];
  const reaches = (at) => curve[name][at] >= wanted - 1e-12 && isKnown(curve.threshold[at]);
  const place = leastBy(other, (value, at) => (reaches(at) ? -value : Infinity));
  return reaches(place) ? place : -1;
}

/** As 0.9, 0,9, 90 or 90%. */
function shareOf(text) {
  const number = Number(text.replace(",", ".").replace("%", "").trim() || NaN);
  const share = text.includes("%") || number > 1 ? number / 100 : number;
  return share >= 0 && share <= 1 ? share : null;
}

function Wanted({ view }) {
  const [texts, setTexts] = useState({ precision: "0.9", recall: "0.9" });
  const models = view.models.filter((model) => view.detailOf(model)?.curves?.pr?.threshold.length);
  if (!models.length) return null;
  const answer = (name, model) => {
    const curve = view.detailOf(model).curves.pr;
    const at = placeFor(curve, name, shareOf(texts[name]));
    const threshold = curve.threshold[at];
    const href = view.link({ threshold });
    const link = at < 0 ? "out of reach" : html`<a class="link" href=${href}>${spelled(threshold)}</a>`;
    return row(model, modelOf(view, model), link, figure(curve.precision[at]), figure(curve.recall[at]));
  };
  const question = (name) => html`
    <div key=${name} data-wanted=${name}>
      <label class="threshold">
        For a ${name} of at least
        <input
          size="5" inputmode="decimal" value=${texts[name]}
          onInput=${({ target }) => setTexts({ ...texts, [name]: target.value })}
        />
      </label>
      ${isKnown(shareOf(texts[name]))
        ? table(["", "Threshold", "Precision", "Recall"], models.map((model) => answer(name, model)))
        : note("Type a share from 0 to 1.")}
    </div>
  `;
  return card("wanted", "Which threshold?", "click one to see it on the curves", Object.keys(texts).map(question));
}

export const costCard = (view) => html`<${Costs} view=${view} />`;
export const wantedCard = (view) => WITH_THRESHOLDS.includes(view.monitor.task) && html`<${Wanted} view=${view} />`;

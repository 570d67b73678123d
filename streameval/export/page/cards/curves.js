// The P-R and ROC curves. Pointing at one reads a threshold off. A click or the slider fixes it, and the link keeps it.

import { html, useState } from "../libraries.js";
import { card, change, modelOf, row, table } from "../parts.js";
import { go } from "../place.js";
import { Plot, aligned, along, leastBy, pointerIn } from "../plot.js";
import { isKnown } from "../words.js";

const UNIT = [0, 1];
const KINDS = [
  {
    id: "pr",
    title: "Precision-recall",
    axes: ["recall", "precision"],
    axisTitles: ["Recall", "Precision"],
    gauges: ["recall", "precision"],
    origin: [0, null],
  },
  {
    id: "roc",
    title: "ROC",
    axes: ["fpr", "tpr"],
    axisTitles: ["False positive rate", "True positive rate"],
    gauges: ["false_positive_rate", "recall"],
    origin: [0, 0],
  },
];

/** A curve's points run from the highest threshold to the lowest. Its `mark` is where its model works. */
function curveOf(view, model, { id, axes, gauges }) {
  const curve = view?.detailOf(model)?.curves?.[id];
  if (!curve?.threshold.length) return null;
  const mark = gauges.map((name) => view.ofModel(model, name, { average: "micro" }) ?? view.ofModel(model, name));
  const thresholds = curve.threshold.map((threshold) => threshold ?? -Infinity);
  return { model, thresholds, points: thresholds.map((_, at) => axes.map((axis) => curve[axis][at])), mark };
}

const nearest = ({ points, thresholds }, [x, y]) => thresholds[leastBy(points, ([a, b]) => Math.hypot(a - x, b - y))];
const placeOf = ({ thresholds }, threshold) => thresholds.findLastIndex((one) => one >= threshold);

/** From the P-R curve for both charts, since every task has the gauges that mark it. */
function usualThreshold(curve) {
  return curve.mark.every(isKnown) ? nearest(curve, curve.mark) : curve.thresholds[curve.thresholds.length >> 1];
}

function slider(curve, threshold, { point, fix }) {
  const max = curve.thresholds.length - 1;
  const text = threshold === -Infinity ? "none" : String(Number(threshold.toPrecision(6)));
  const of = ({ target }) => curve.thresholds[max - target.value];
  return html`
    <label class="threshold">
      Threshold
      <input
        type="range" max=${max} value=${max - Math.max(placeOf(curve, threshold), 0)} aria-valuetext=${text}
        onInput=${(event) => point(of(event))} onChange=${(event) => fix(of(event))}
      />
      <b>${text}</b>
    </label>
  `;
}

function curveCard(view, kind, threshold, acts) {
  const curves = view.models.map((model) => curveOf(view, model, kind)).filter(Boolean);
  if (!curves.length) return null;
  const own = curves.find(({ model }) => model === view.model) ?? curves[0];
  const earlier = curveOf(view.baseline, own.model, kind);
  const lineOf = (curve) => ({
    points: [kind.origin, ...curve.points],
    colour: view.colour(curve.model),
    isDashed: curve === earlier,
  });
  const pointOf = (curve) => (curve ? (curve.points[placeOf(curve, threshold)] ?? kind.origin) : []);
  const dot = (style, { model }, [x, y]) =>
    isKnown(x) &&
    isKnown(y) &&
    html`<i class="${style} ${view.colour(model)}" style=${{ left: along(UNIT, x), bottom: along(UNIT, y) }} />`;
  const rows = curves.map((curve) => {
    const before = pointOf(curveOf(view.baseline, curve.model, kind));
    return row(
      curve.model,
      modelOf(view, curve.model),
      ...pointOf(curve).map((value, at) => change(before[at], value)),
    );
  });
  const { xs, lines } = aligned([earlier, ...curves].filter(Boolean).map(lineOf));
  const isFixed = isKnown(view.place.threshold);
  const under = (event) => nearest(own, pointerIn(event));
  const [xAxis, yAxis] = kind.axisTitles.map((label) => ({ label, splits: () => [0, 0.25, 0.5, 0.75, 1] }));
  const legend = [
    "class_curves" in view.detailOf(own.model) ? "all classes pooled" : "dots mark the threshold in use",
    earlier && "dashed is the baseline",
  ];
  return card(
    kind.id,
    kind.title,
    [
      legend.filter(Boolean).join(" · "),
      isFixed && html` · <a class="link" href=${view.link({ threshold: null })}>free the threshold</a>`,
    ],
    html`
      <div class="chart curve">
        <${Plot} xRange=${UNIT} yRange=${UNIT} ...${{ xAxis, yAxis, xs, lines }}>
          ${curves.map((curve) => [dot("dot", curve, curve.mark), dot("ring", curve, pointOf(curve))])}
          <div
            class="surface" role="img" aria-label="${kind.title} curve" onClick=${(event) => acts.fix(under(event))}
            onPointerMove=${(event) => isFixed || acts.point(under(event))}
            onPointerLeave=${() => isFixed || acts.point(null)}
          />
        <//>
      </div>
    `,
    slider(own, threshold, acts),
    table(["", ...kind.axisTitles], rows),
  );
}

function Curves({ view }) {
  // What is pointed at holds until the link's own threshold changes.
  const [pointed, setPointed] = useState({});
  const first = [view.model, ...view.models].map((model) => curveOf(view, model, KINDS[0])).find(Boolean);
  if (!first) return null;
  const fixed = Number.isNaN(Number(view.place.threshold)) ? null : Number(view.place.threshold);
  if (pointed.over !== fixed) Object.assign(pointed, { over: fixed, threshold: null });
  const point = (threshold) => setPointed({ threshold, over: fixed });
  const fix = (threshold) => go(view.link({ threshold }));
  return KINDS.map((kind) =>
    curveCard(view, kind, pointed.threshold ?? fixed ?? usualThreshold(first), { point, fix }),
  );
}

export const curveCards = (view) => html`<${Curves} view=${view} />`;

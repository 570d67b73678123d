// One figure over up to 90 days, with the findings marked on it.

import { html } from "../libraries.js";
import { card, choice, choices, note } from "../parts.js";
import { VOLUME, historyOf } from "../series.js";
import { TimeChart } from "../time-chart.js";
import { capitalised, count, figure, fullTitleOf, isoOf, lengthOf, secondsOf } from "../words.js";

const DAY = 86400;
const SPANS = new Map(Object.entries({ "6h": "5m", "1d": "5m", "7d": "1h", "30d": "1h", "90d": "6h" }));
const LONGER_STEPS = ["15m", "1h", "3h", "6h", "12h", "1d"];
const PAIRS_A_STEP = 200;
const AROUND = "around";
/** Each with the longest span that it is used for, and the age to which the daemon keeps it. */
const STEPS = [
  ["5m", 2 * DAY, 2 * DAY],
  ["1h", 30 * DAY, 90 * DAY],
  ["6h", 90 * DAY, 90 * DAY],
  ["1d", Infinity, Infinity],
];

const spansOf = (view) => [...(view.period?.from ? [AROUND] : []), ...SPANS.keys()];

/** A stream that is new has too little for hourly steps. */
function spanOf(view) {
  if (spansOf(view).includes(view.place.span)) return view.place.span;
  if (view.period?.from) return AROUND;
  const oldest = (view.live ?? view).value("ledger_oldest_timestamp_seconds");
  return secondsOf((view.live ?? view).monitor.time) - oldest < DAY ? "1d" : "7d";
}

/** The `step`, `from` and `to` to ask for. Around a period, it has twice its length before it and its length after. */
export function historySpan(view) {
  const [span, now] = [spanOf(view), secondsOf((view.live ?? view).monitor.time ?? view.now)];
  if (span !== AROUND) return { step: SPANS.get(span), from: isoOf(now - lengthOf(span)) };
  const { from, to = now } = view.period;
  const margin = (step) => Math.max(to - from, 12 * lengthOf(step));
  const [step] = STEPS.find(([one, longest, age]) => 4 * margin(one) <= longest && now - from + 2 * margin(one) <= age);
  const end = to + margin(step);
  return { step, from: isoOf(Math.max(from - 2 * margin(step), 0)), to: end < now ? isoOf(end) : null };
}

/**
 * That step, or a longer one if it would hold so few pairs that noise hid the figure's course. The period keeps at least
 * a few steps. Without one, the `seconds` on show keep some dozens.
 */
export function steadyStep(view, step, pairsASecond, seconds) {
  const { from, to = view.now } = view.period ?? {};
  const longest = Math.min(from ? (to - from) / 4 : Infinity, seconds / 24);
  const longer = LONGER_STEPS.filter((one) => lengthOf(one) > lengthOf(step) && lengthOf(one) <= longest);
  const allowed = view.monitor.has_labels ? [step, ...longer] : [step];
  return allowed.find((one) => lengthOf(one) * pairsASecond >= PAIRS_A_STEP) ?? allowed.at(-1);
}

export function historyChart(view, shown) {
  const chart = historyOf(view, shown);
  const [title, format] = [`History of ${fullTitleOf(shown)}`, shown === VOLUME ? count : figure];
  const baseline = shown === VOLUME ? null : view.baseline?.reading(view.model, shown).value;
  return (
    chart && html`<${TimeChart} findings=${view.monitor.findings} ...${{ view, title, format, baseline, ...chart }} />`
  );
}

export function historyCard(view) {
  const { has_labels, headline, history, step, historyNotes = [] } = view.monitor;
  if (!view.models.length || (view.isReport && !history.length)) return null;
  const hasVolume = !has_labels || history[0]?.samples.some(({ name }) => name === VOLUME.name);
  const figures = [...(has_labels ? headline : []), ...(hasVolume ? [VOLUME] : [])];
  const shown =
    figures.find((one) => fullTitleOf(one) === view.place.figure) ?? (has_labels ? view.leadingFigure : VOLUME);
  const links = (key, values, chosen) =>
    values.map((one) => choice(one, view.link({ [key]: one }), one === chosen, one));
  const controls = html`
    <div class="controls">
      ${choices("Figure", links("figure", figures.map(fullTitleOf), fullTitleOf(shown)))}
      ${!view.isReport && choices("Span", links("span", spansOf(view), spanOf(view)))}
    </div>
  `;
  const legend = [
    view.place.where.join(" and "),
    `each point is of ${step ?? history[0]?.samples[0].labels.window} alone`,
    "red marks a critical finding, and amber a warning",
    !view.isReport && "drag to choose a period",
  ];
  const chart = historyChart(view, shown);
  const notes = historyNotes.length || chart ? historyNotes : ["No history of this figure in that time."];
  const content = chart ?? html`<div class="chart" />`;
  return card(
    "history",
    "History",
    legend.filter(Boolean).join(" · "),
    controls,
    notes.map((one) => note(capitalised(one))),
    content,
  );
}

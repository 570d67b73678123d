// Figures against time. Pointing, a tap or the arrow keys read a step off, and dragging or Shift chooses a period.

import { html, useRef, useState } from "./libraries.js";
import { modelOf } from "./parts.js";
import { go } from "./place.js";
import { Plot, along, leastBy, pointerIn } from "./plot.js";
import { medianOf } from "./series.js";
import { clockOf, counted, dayOf, figure, isKnown, isSameDay, isoOf, secondsOf, spanOf, timeOf } from "./words.js";

const LEAST_DRAG_PIXELS = 6;
const MOST_FINDINGS_READ = 2;
const FEW_PAIRS = 30;

/** Without a least range, noise would fill the chart and look like an event. */
function rangeOf(values) {
  const [low, high] = values.reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [Infinity, -Infinity]);
  const range = Math.max(0.2 * Math.max(Math.abs(low), Math.abs(high)) || 1, 1.15 * (high - low));
  const top = Math.min((low + high + range) / 2, high <= 1 ? 1 : Infinity);
  return [low >= 0 ? Math.max(top - range, 0) : top - range, top];
}

/** Without the steps that have far fewer pairs than most, which are drawn pale since they are largely noise. */
function steadyValues({ values, pairs = [] }) {
  const least = Math.min(FEW_PAIRS, medianOf(pairs.filter(isKnown)) / 5);
  return values.map((value, at) => ((pairs[at] ?? least) < least ? null : value));
}

/** The first tick of each day has its date. */
function tickTexts(ticks, now) {
  return ticks.map((time, at) =>
    clockOf(time) === "00:00" ? dayOf(time) : at && isSameDay(time, ticks[at - 1]) ? clockOf(time) : timeOf(time, now),
  );
}

const spanIn = (range, from, to) => ({ left: along(range, from), right: along(range.toReversed(), to) });
const overlaps = ({ onset, end }, { from, to }) => secondsOf(onset) < to && secondsOf(end ?? Infinity) > from;

function readout(view, { steps, lines, baseline, findings, format }, at) {
  const step = steps[at];
  const when = step.from < step.to ? spanOf(step.from, step.to, view.now) : timeOf(step.to, view.now);
  const ofModel = ({ model, values, pairs }) => html`
    <p>
      ${modelOf(view, model)} <b>${format(values[at])}</b>
      ${isKnown(pairs?.[at]) && html` <small>${counted(pairs[at], "pair")}</small>`}
    </p>
  `;
  const own = findings.filter((one) => overlaps(one, step)).toSorted((a, b) => a.severity.localeCompare(b.severity));
  const content = html`
    <time>${when}</time>
    ${lines.map(ofModel)}
    ${isKnown(baseline) && html`<small>baseline ${format(baseline)}</small>`}
    ${own.slice(0, MOST_FINDINGS_READ).map((one) => html`<p class="about ${one.severity}">${one.summary}</p>`)}
  `;
  return { content, text: [when, ...lines.map(({ model, values }) => `${model} ${format(values[at])}`)].join(", ") };
}

/** The handlers of the chart's surface, the step that is read, and the other end of a choice that is under way. */
function useReading(view, steps, range) {
  // By their times, which keep their meaning when a refresh moves the steps.
  const [{ read, anchor }, setState] = useState({});
  const pressed = useRef(null);
  const nearest = (x) => leastBy(steps, (step) => (step.isGap ? Infinity : Math.abs(step.x - x)));
  const under = (event) => range[0] + pointerIn(event)[0] * (range[1] - range[0]);
  const spanned = (...xs) => {
    const [first, last] = xs.map(nearest).sort((a, b) => a - b);
    return { from: steps[first].from, to: steps[last].to };
  };
  const choose = ({ from, to }) => {
    setState({});
    if (from < to && !view.isReport) go(view.linkToPeriod(isoOf(from), isoOf(Math.ceil(to))));
  };
  const isDrag = ({ clientX }) => !view.isReport && Math.abs(clientX - pressed.current?.clientX) >= LEAST_DRAG_PIXELS;
  const clear = () => {
    pressed.current = null;
    setState({});
  };
  const onKeyDown = (event) => {
    const xs = steps.filter(({ isGap }) => !isGap).map(({ x }) => x);
    const at = xs.indexOf(steps[nearest(read ?? range[1])].x);
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: Infinity };
    if (event.key === "Enter") choose(spanned(anchor ?? xs[at], xs[at]));
    else if (event.key === "Escape") clear();
    else if (event.key in moves) {
      const isChoosing = event.shiftKey && !view.isReport;
      setState({
        read: xs[Math.min(Math.max(moves[event.key], 0), xs.length - 1)],
        anchor: isChoosing ? (anchor ?? xs[at]) : undefined,
      });
    } else return;
    event.preventDefault();
  };
  const handlers = {
    onPointerDown: (event) => {
      if (event.button) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      pressed.current = { clientX: event.clientX, x: under(event) };
      setState({ read: under(event) });
    },
    onPointerMove: (event) => setState({ read: under(event), anchor: isDrag(event) ? pressed.current.x : undefined }),
    onPointerUp: (event) => {
      if (isDrag(event)) choose(spanned(pressed.current.x, under(event)));
      pressed.current = null;
    },
    onPointerLeave: ({ pointerType }) => pointerType === "mouse" && clear(), // what was tapped stays
    onPointerCancel: clear,
    onFocus: () => setState((state) => ({ read: range[1], ...state })),
    onBlur: clear,
    onKeyDown,
  };
  return { handlers, at: isKnown(read) ? nearest(read) : null, choosing: isKnown(anchor) && spanned(anchor, read) };
}

/**
 * Each of the `steps` is drawn at its `x`, and stands for the time between `from` and `to`, unless it `isGap`.
 * Each of the `lines` has a `model`, and `values` and maybe `pairs` for those steps.
 */
export function TimeChart({ view, title, steps, lines, baseline, findings = [], format = figure, isSmall }) {
  const xRange = [steps[0].from, Math.max(steps.at(-1).to, steps[0].from + 1)];
  const pale = lines.map(({ model, values }) => ({ values, colour: view.colour(model), isPale: true }));
  const steady = lines.map((one) => ({ values: steadyValues(one), colour: view.colour(one.model) }));
  const yRange = rangeOf([...lines.flatMap(({ values }) => values), baseline].filter(isKnown));
  const { handlers, at, choosing } = useReading(view, steps, xRange);
  const reading = at !== null && readout(view, { steps, lines, baseline, findings, format }, at);
  const bands = findings.filter((one) => overlaps(one, { from: xRange[0], to: xRange[1] }));
  const band = ({ severity, onset, end }) =>
    html`<i class="band ${severity}" style=${spanIn(xRange, secondsOf(onset), secondsOf(end ?? Infinity))} />`;
  const { from = -Infinity, to = Infinity } = choosing || view.period || {};
  const isNarrower = (from > steps[0].to && from < xRange[1]) || (to < steps.at(-1).from && to > xRange[0]);
  const left = reading && along(xRange, steps[at].x);
  const side = parseFloat(left) > 50 ? "left" : "right";
  const dot = ({ model, values }) =>
    isKnown(values[at]) && html`<i class="dot ${view.colour(model)}" style=${{ bottom: along(yRange, values[at]) }} />`;
  const xAxis = {
    space: isSmall ? 70 : 96,
    grid: { show: false },
    values: (_, ticks) => tickTexts(ticks, isSmall ? ticks[0] : view.now),
  };
  return html`
    <div class=${isSmall ? "chart small" : "chart"}>
      <${Plot} isTime xs=${steps.map(({ x }) => x)} lines=${[...pale, ...steady]} ...${{ xRange, yRange, xAxis }}>
        ${bands.map(band)}
        ${(choosing || isNarrower) && html`<i class="chosen" style=${spanIn(xRange, from, to)} />`}
        ${isKnown(baseline) && html`<i class="usual" style=${{ bottom: along(yRange, baseline) }} />`}
        ${reading && html`<i class="cursor" style=${{ left }}>${lines.map(dot)}</i>`}
        <div
          class="surface" tabindex="0" role="slider" aria-label=${title} aria-valuetext=${reading.text} ...${handlers}
          aria-valuemin="0" aria-valuemax=${steps.length - 1} aria-valuenow=${at ?? steps.length - 1}
        />
        ${reading && html`<div class="readout ${side}" style=${{ "--at": left }}>${reading.content}</div>`}
      <//>
    </div>
  `;
}

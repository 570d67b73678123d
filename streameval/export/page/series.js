// The API's history and trends, as the steps and lines of a time chart.

import { hasLabels } from "./view.js";
import { isKnown, lengthOf, secondsOf } from "./words.js";

export const VOLUME = { name: "window_predictions", labels: {} };

export const medianOf = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1] ?? 0;

function chartOf(steps, lines) {
  const drawn = lines.filter(({ values }) => values.some(isKnown));
  return drawn.length > 0 ? { steps, lines: drawn } : null;
}

/** A line across steps without a figure would hide that there was none. */
function withGaps(steps, spacing) {
  return steps.flatMap((step, at) => {
    const isAfterGap = at > 0 && step.end - steps[at - 1].end > spacing;
    return isAfterGap ? [{ isGap: true, x: (step.x + steps[at - 1].x) / 2, samples: [] }, step] : [step];
  });
}

/** A step is drawn at its middle. A backtest's points are of windows that overlap, and are drawn at their ends. */
export function historyOf(view, { name, labels }) {
  const { history, report, time } = view.monitor;
  const isOfWindows = report === "backtest";
  const ends = history.map((point) => secondsOf(point.time));
  const spacing = isOfWindows
    ? ends.reduce((least, end, at) => (at ? Math.min(least, end - ends[at - 1]) : least), Infinity)
    : lengthOf(view.monitor.step ?? history[0]?.samples[0].labels.window ?? "");
  const latest = view.isReport ? Infinity : secondsOf((view.live?.monitor.time ?? time) || Infinity);
  const points = history.map(({ samples }, at) => {
    const [from, to] = isOfWindows ? [ends[at], ends[at]] : [ends[at] - spacing, Math.min(ends[at], latest)];
    return { from, to: Math.max(from, to), x: (from + Math.max(from, to)) / 2, end: ends[at], samples };
  });
  // The volume of the step under way would look like a fall.
  const steps = withGaps(
    points.filter(({ end }) => name !== VOLUME.name || end <= latest),
    spacing,
  );
  const valuesOf = (model, metric, own) => {
    const wanted = { model, ...own, ...(isOfWindows && { window: view.window }) };
    const isIt = (one) => one.name.replace(/^slice_/, "") === metric && hasLabels(one, wanted);
    return steps.map(({ samples }) => samples.find(isIt)?.value ?? null);
  };
  const lineOf = (model) => ({
    model,
    values: valuesOf(model, name, labels),
    pairs: name === VOLUME.name ? [] : valuesOf(model, "window_pairs"),
  });
  return chartOf(steps, view.models.map(lineOf));
}

export function trendOf(view, { name, labels }) {
  const pointsOf = (model) => {
    const isIt = (trend) => trend.name === name && hasLabels(trend, { window: view.window, model, ...labels });
    return new Map(view.monitor.trends.find(isIt)?.points);
  };
  const byModel = view.models.map((model) => [model, pointsOf(model)]);
  const times = [...new Set(byModel.flatMap(([, points]) => [...points.keys()]))].sort((a, b) => a - b);
  const lines = byModel.map(([model, points]) => ({ model, values: times.map((time) => points.get(time) ?? null) }));
  return times.length > 1
    ? chartOf(
        times.map((x) => ({ x, from: x, to: x })),
        lines,
      )
    : null;
}

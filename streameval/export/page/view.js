// One monitor's JSON, seen through one window or period and one model. It is all that a card is given.

import { hashOf } from "./place.js";
import { isKnown, secondsOf, typedTime } from "./words.js";

const MOST_MODELS_DRAWN = 6;

export const hasLabels = (sample, labels) =>
  Object.entries(labels).every(([key, value]) => sample.labels[key] === value);

/** A finding has a figure's quantile or slice field as its `class`. */
export const isAbout = (finding, { name, labels }) =>
  finding.metric === name && (finding.class ?? null) === (labels.quantile ?? labels.slice_by ?? null);

const worstFirst = (findings) => findings.toSorted((a, b) => (b.severity === "critical") - (a.severity === "critical"));

/** Critical first, and otherwise in the order in which they opened. */
export const openFindings = (findings) => worstFirst(findings.filter(({ end }) => !end));

/** What the monitor's own route lacks. The live page adds these from other routes. */
const PARTS = { details: [], slices: [], features: [], examples: [], trends: [], history: [] };

export class View {
  #samples = new Map();

  /**
   * `now` is the daemon's wall clock, which a report lacks. What `place` leaves open is chosen to show what is wrong.
   * A view of a period or a segment has the view of the present as `live`, and may have a `baseline`.
   */
  constructor(monitor, place, now, live = null) {
    Object.assign(this, { monitor: { ...PARTS, ...monitor }, now, live, isReport: Boolean(monitor.report) });
    this.period = periodOf(monitor, live ? place : {}, now);
    const { from = -Infinity, to = Infinity } = this.period ?? {};
    const isWithin = ({ onset, end }) => secondsOf(onset) <= to && secondsOf(end ?? Infinity) > from;
    this.findings = this.period ? worstFirst(monitor.findings.filter(isWithin)) : openFindings(monitor.findings);
    for (const sample of monitor.samples) {
      if (!this.#samples.has(sample.name)) this.#samples.set(sample.name, []);
      this.#samples.get(sample.name).push(sample);
    }
    this.window = monitor.windows.includes(place.window) ? place.window : monitor.windows[0];
    this.allModels = [...new Set(monitor.models.map(({ model }) => model))].sort();
    this.champion = monitor.champion ?? monitor.comparisons.at(-1)?.against;
    const busiest = monitor.models.toSorted((a, b) => b.predictions - a.predictions)[0]?.model;
    const notable = [...this.findings.map(({ model }) => model), this.champion];
    this.model = place.model ?? [...notable, busiest].find((model) => this.allModels.includes(model));
    // Not by volume, which would swap two like models from one refresh to the next.
    const active = this.allModels.filter((model) => this.volumeOf(model).predictions > 0);
    const ranked = [...new Set([this.model, ...notable, ...active, ...this.allModels])];
    this.models = ranked
      .filter((model) => this.allModels.includes(model))
      .slice(0, MOST_MODELS_DRAWN)
      .sort();
    this.place = { monitor: monitor.monitor, window: this.window, model: this.model, ...place };
    const before = monitor.baseline && { ...monitor, ...monitor.baseline, baseline: null };
    this.baseline = before ? new View(before, this.place, now) : null;
  }

  /** Its curves, confusion and errors. */
  detailOf(model) {
    return this.monitor.details.find((one) => one.model === model && one.window === this.window);
  }

  /** The chosen model's `slices`, `features` or `examples`. */
  own(parts) {
    return this.monitor[parts].filter(
      ({ model, window }) => model === this.model && (window ?? this.window) === this.window,
    );
  }

  /** Whether a link to a period or a segment can be answered. */
  get hasLedger() {
    return !this.isReport && isKnown((this.live ?? this).value("ledger_oldest_timestamp_seconds"));
  }

  all(name, labels = {}) {
    return (this.#samples.get(name) ?? []).filter((sample) => hasLabels(sample, labels));
  }

  value(name, labels) {
    return this.all(name, labels)[0]?.value;
  }

  ofModel(model, name, labels = {}) {
    return this.value(name, { window: this.window, model, ...labels });
  }

  volumeOf(model) {
    const isOf = (one) => one.model === model && one.window === this.window;
    return this.monitor.models.find(isOf) ?? { pairs: 0, predictions: 0 };
  }

  /** A figure and its interval. `metrics` may have left out either gauge, and then `intervals` stands in. */
  reading(model, { name, labels }) {
    const [gauge, lower, upper] = ["", "_lower", "_upper"].map((end) => this.ofModel(model, name + end, labels));
    if (gauge !== undefined && lower !== undefined) return { value: gauge, lower, upper };
    const isOf = (one) => one.name === name && hasLabels(one, { model, window: this.window });
    const known = this.monitor.intervals.find(isOf);
    // Only one variant of a metric, such as its micro average, has an interval: the one with the same value.
    const isSame = gauge === undefined ? !Object.keys(labels).length : Math.abs(known?.value - gauge) <= 1e-9 * gauge;
    return (isSame && known) || { value: gauge };
  }

  /** The headline figure that a finding of the chosen model is about, or else the first. */
  get leadingFigure() {
    const own = this.findings.filter(({ model }) => model === this.model);
    const { headline } = this.monitor;
    return own.map((finding) => headline.find((figure) => isAbout(finding, figure))).find(Boolean) ?? headline[0];
  }

  /** Seconds since the stream's latest record, by the wall clock: stream time stops under `max_silence`. */
  ageOf(stream) {
    const last = this.value("last_record_timestamp_seconds", { stream });
    return last === undefined ? undefined : Math.max(this.now - last, 0);
  }

  get streams() {
    return this.monitor.has_labels ? ["predictions", "labels"] : ["predictions"];
  }

  colour(model) {
    return this.models.includes(model) ? `series-${this.models.indexOf(model)}` : "undrawn";
  }

  link(change) {
    return hashOf({ ...this.place, ...change });
  }

  /** With no `to` it goes on to the present, and with neither it is the window again. */
  linkToPeriod(from, to, change = {}) {
    return this.link({ from, to, span: null, ...change });
  }
}

/** In seconds. An end that is open is left out. */
function periodOf(monitor, place, now) {
  const seconds = (text) => (isKnown(text) && typedTime(text, now)) || undefined;
  if (monitor.report) return { from: seconds(monitor.from), to: seconds(monitor.time) };
  return place.from || place.to ? { from: seconds(place.from), to: seconds(place.to) } : null;
}

// The records themselves: what predictions say before their labels, the join, and rejections.

import { html } from "./dom.js";
import { card, modelOf, note, row, table } from "./parts.js";
import { count, duration, figure, timeOf, titleOf } from "./words.js";

const UNLABELLED = [
  "predicted_positive_rate",
  "prediction_psi",
  "prediction_ks",
  "estimated_precision",
  "estimated_recall",
];

export function unlabelledCard({ view }) {
  if (!view.models.length) return null;
  const line = (title, textOf) => row(title, title, ...view.models.map(textOf));
  const known = UNLABELLED.filter((name) => view.all(name).length > 0);
  const rows = [
    line("Predictions", (model) => count(view.volumeOf(model).predictions)),
    known.map((name) => line(titleOf(name), (model) => figure(view.ofModel(model, name)))),
  ];
  const headings = ["", ...view.models.map((model) => modelOf(view, model))];
  return card("unlabelled", "From predictions alone", "", table(headings, rows));
}

const PROJECTED = ["precision", "recall", "positive_rate"];

/** Only while labels are outstanding, or are a sample: otherwise it would repeat the headline. */
export function projectedCard({ view }) {
  const readingOf = (model, name) => view.reading(model, { name: `projected_${name}`, labels: {} });
  const isOpen = (name) => view.models.map((model) => readingOf(model, name)).some(({ lower, upper }) => lower < upper);
  if (!PROJECTED.some(isOpen)) return null;
  const line = (title, textOf) => row(title, title, ...view.models.map(textOf));
  const withInterval = ({ value, lower, upper }) =>
    lower === undefined ? figure(value) : `${figure(value)} (${figure(lower)} to ${figure(upper)})`;
  const rows = [
    PROJECTED.map((name) => line(titleOf(name), (model) => withInterval(readingOf(model, name)))),
    line("Share of labels in", (model) => figure(view.ofModel(model, "label_maturity"))),
  ];
  const headings = ["", ...view.models.map((model) => modelOf(view, model))];
  return card("projected", "Once every label is in", "projected, with 95% intervals", table(headings, rows));
}

export function joinCard({ view }) {
  const line = (title, textOf) => row(title, title, ...view.streams.map(textOf));
  const counts = (title, name, labels) => line(title, (stream) => count(view.value(name, { stream, ...labels })));
  const age = (stream) => (view.ageOf(stream) === undefined ? "never" : `${duration(view.ageOf(stream))} ago`);
  const { has_labels } = view.monitor;
  const rows = [
    ["accepted", "duplicate", "rejected"].map((outcome) => counts(titleOf(outcome), "records_total", { outcome })),
    has_labels && [counts("Waiting for a match", "waiting_records"), counts("Never matched", "unmatched_total")],
    line("Latest", age),
  ];
  const content = table(["", ...view.streams.map(titleOf)], rows);
  if (!has_labels) return card("join", "Records", "this monitor has no labels", content);
  const matched = view.value("label_delay_seconds_count");
  const delay = matched ? `, after ${duration(view.value("label_delay_seconds_sum") / matched)} on average` : "";
  return card("join", "The join", `${count(matched)} matched${delay}`, content);
}

export function sourceCard({ view }) {
  const rows = view.all("source_records_total", { outcome: "accepted" }).map(({ labels: { stream, source }, value }) => {
    const rejected = view.value("source_records_total", { stream, source, outcome: "rejected" });
    const last = view.value("source_last_record_timestamp_seconds", { stream, source });
    const age = last === undefined ? "never" : `${duration(Math.max(view.now - last, 0))} ago`;
    return row([stream, source], source, stream, count(value), count(rejected), age);
  });
  return rows.length > 0 && card("sources", "Sources", "", table(["", "Of", "Accepted", "Rejected", "Latest"], rows));
}

export function rejectionCard({ view }) {
  const rows = view.monitor.rejections.toReversed().map(({ time, stream, where, field, cause }) => {
    const why = [field ? html("code", {}, field) : "the record", ` ${cause}`];
    return row([stream, where], timeOf(time, view.now, true), stream, where, why);
  });
  const content = rows.length ? table(["Time", "Stream", "Where", "Why"], rows) : note("None since the start.");
  return card("rejected", "Latest rejections", "", content);
}

// The records themselves, as they are now: the join, the sources and rejections.

import { html } from "../libraries.js";
import { card, note, row, table } from "../parts.js";
import { count, duration, timeOf, titleOf } from "../words.js";

export function joinCard(view) {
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
  return card("join", "The join", `${count(matched)} matched so far${delay}`, content);
}

export function sourceCard(view) {
  const rows = view
    .all("source_records_total", { outcome: "accepted" })
    .map(({ labels: { stream, source }, value }) => {
      const rejected = view.value("source_records_total", { stream, source, outcome: "rejected" });
      const last = view.value("source_last_record_timestamp_seconds", { stream, source });
      const age = last === undefined ? "never" : `${duration(Math.max(view.now - last, 0))} ago`;
      return row([stream, source], source, stream, count(value), count(rejected), age);
    });
  return rows.length > 0 && card("sources", "Sources", "", table(["", "Of", "Accepted", "Rejected", "Latest"], rows));
}

export function rejectionCard(view) {
  const rows = view.monitor.rejections.toReversed().map(({ time, stream, where, field, cause }) => {
    const why = [field ? html`<code>${field}</code>` : "the record", ` ${cause}`];
    return row([stream, where], timeOf(time, view.now, true), stream, where, why);
  });
  const content = rows.length ? table(["Time", "Stream", "Where", "Why"], rows) : note("None since the start.");
  return card("rejected", "Latest rejections", "", content);
}

// What is wrong, since when, and the suspects.

import { html } from "./dom.js";
import { banner, card, folded, linkTo, nameOf, note, row, table } from "./parts.js";
import { counted, figure, isKnown, percent, timeOf } from "./words.js";

const MOST_UNFOLDED = 4;
const SIGNALS = {
  missing: "has gone missing",
  stuck: "is stuck",
  out_of_range: "has left its range",
  unseen: "has unseen categories",
};

export const signalOf = (signal) => SIGNALS[signal] ?? signal;

const keyOf = (one) =>
  JSON.stringify([one.kind, one.model, one.metric, one.slice_by, one.slice, one.feature, one.class, one.start]);

function suspectWords(view, model, suspect) {
  if ("mix" in suspect) {
    const shares = `from ${percent(suspect.share_before)} to ${percent(suspect.share_now)} of the traffic`;
    return ["Only the mix has changed: ", nameOf(suspect.mix), " ", nameOf(suspect.grew), ` grew ${shares}`];
  }
  if ("slice" in suspect) {
    const { slice_by, slice, before, now, explains } = suspect;
    const link = linkTo("slices", view.link({ model, slice_by, slice }), nameOf(slice_by), " ", nameOf(slice));
    const moved = isKnown(before) ? `went from ${figure(before)} to ${figure(now)}` : `is new, at ${figure(now)}`;
    return [link, ` ${moved}, which explains ${percent(explains)} of the change`];
  }
  if ("feature" in suspect) {
    const link = linkTo("features", view.link({ model }), nameOf(suspect.feature));
    return ["The feature ", link, ` ${signalOf(suspect.signal)}`];
  }
  const link = linkTo("choices", view.link({ model: suspect.model }), nameOf(suspect.model));
  return ["The model ", link, " appeared at about that time"];
}

/** Its class, and how its figure has moved since it opened. */
function detailWords(view, { class: className, start, now, latest }) {
  const moved = isKnown(now) && isKnown(latest);
  return [
    isKnown(className) && ["Class ", nameOf(className), moved && ". "],
    moved && `${figure(now)} when it opened at ${timeOf(start, view.now)}, and now ${figure(latest)}`,
  ].filter(Boolean);
}

function findingBanner(view, finding) {
  const { severity, summary, onset, slice_by, slice, feature, suspects } = finding;
  const model = finding.model ?? view.model;
  const whole = isKnown(finding.class) ? "classes" : "headline";
  const target = isKnown(feature) ? "features" : isKnown(slice) ? "slices" : whole;
  const details = detailWords(view, finding);
  const text = finding.kind === "stream" ? summary : linkTo(target, view.link({ model, slice_by, slice }), summary);
  const items = suspects.map((suspect) => html("li", {}, suspectWords(view, model, suspect)));
  return banner(
    severity,
    keyOf(finding),
    html("b", {}, text),
    ", since ",
    html("time", { datetime: onset, title: onset }, timeOf(onset, view.now)),
    details.length > 0 && html("div", { class: "course" }, details),
    items.length > 0 && html("ol", { class: "suspects", "aria-label": "Suspects" }, items),
  );
}

export function findingBanners(view) {
  const banners = view.findings.map((finding) => findingBanner(view, finding));
  const rest = banners.splice(MOST_UNFOLDED);
  return [banners, rest.length > 0 && folded("more", counted(rest.length, "more finding"), rest)];
}

export function learningNotes({ monitor: { learning } }) {
  const title = "The judge is still learning, and does not see everything";
  return learning.length > 0 && folded("learning", title, learning.map((text) => note(text)));
}

export function smallestDropNotes({ monitor: { smallest_drops: drops } }) {
  const title = "What size of drop this stream can show";
  return drops.length > 0 && folded("smallest", title, drops.map(({ summary }) => note(summary)));
}

export function closedFindingCard({ monitor, now }) {
  const closed = monitor.findings.filter(({ end }) => end).reverse();
  const times = (one) => [one.onset, one.start, one.end].map((time) => timeOf(time, now));
  const rows = closed.map((one) => row(keyOf(one), ...times(one), one.summary));
  return rows.length > 0 && card("closed", "Closed findings", "", table(["Began", "Opened", "Closed", "What"], rows));
}

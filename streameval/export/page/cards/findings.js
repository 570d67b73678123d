// What is wrong, since when, and the suspects. Each leads to the finding's period.

import { html } from "../libraries.js";
import { banner, card, flag, folded, linkTo, nameOf, note, scrolling, segmentOf } from "../parts.js";
import { conditionOf } from "../place.js";
import { counted, duration, figure, isKnown, percent, secondsOf, timeOf, titleOf } from "../words.js";

const MOST_UNFOLDED = 3;
const SIGNALS = {
  missing: "has gone missing",
  stuck: "is stuck",
  out_of_range: "has left its range",
  unseen: "has unseen categories",
  shifted: "has shifted",
};

export const signalOf = (signal) => SIGNALS[signal] ?? signal;

const keyOf = (one) =>
  JSON.stringify([
    one.kind,
    one.model,
    one.metric,
    one.slice_by,
    one.slice,
    one.segment,
    one.feature,
    one.class,
    one.start,
  ]);

/** The values past `max_slice_values` are no condition on records. */
export const whereOf = (one) =>
  one.where ?? one.segment ?? (isKnown(one.slice) && one.slice !== "__other__" ? [conditionOf(one)] : []);

/** Without a ledger, as in a report, it can only choose the model and show the card. */
function lead(view, { onset, end, model }, cardId, change, ...content) {
  const place = { model: model ?? view.model, kind: null, class: null, figure: null, ...change };
  const href = view.hasLedger
    ? view.linkToPeriod(onset, end, { where: [], ...place })
    : view.link({ ...place, where: [] });
  return linkTo(cardId, href, ...content);
}

function suspectWords(view, finding, suspect) {
  if ("mix" in suspect) {
    const shares = `from ${percent(suspect.share_before)} to ${percent(suspect.share_now)} of the traffic`;
    return ["Only the mix has changed: ", nameOf(suspect.mix), " ", nameOf(suspect.grew), ` grew ${shares}`];
  }
  if ("slice" in suspect || "where" in suspect) {
    const { slice_by, slice, where, metric = finding.metric, before, now, explains } = suspect;
    const name = where ? segmentOf(where) : [nameOf(slice_by), " ", nameOf(slice)];
    const link = lead(view, finding, view.hasLedger ? "choices" : "slices", { where: whereOf(suspect) }, name);
    const moved = isKnown(before) ? `went from ${figure(before)} to ${figure(now)}` : `is new, at ${figure(now)}`;
    const subject = metric === finding.metric ? "" : `: ${titleOf(metric)}`;
    return [link, `${subject} ${moved}, which explains ${percent(explains)} of the change`];
  }
  if ("box_error" in suspect) {
    const link = lead(view, finding, "box-errors", {}, titleOf(suspect.box_error));
    return [link, ` errors went from ${figure(suspect.before)} to ${figure(suspect.now)} per object`];
  }
  if ("feature" in suspect) {
    return [
      "The feature ",
      lead(view, finding, "features", {}, nameOf(suspect.feature)),
      ` ${signalOf(suspect.signal)}`,
    ];
  }
  const link = lead(view, finding, "choices", { model: suspect.model }, nameOf(suspect.model));
  return ["The model ", link, " appeared at about that time"];
}

/** A finding of these metrics has a quantile or a slice field as its `class`. */
function cardOfVariants(metric) {
  if (/^(pinball_loss|quantile_coverage)$/.test(metric)) return "forecast";
  return /^(demographic_parity|equalized_odds)_/.test(metric) ? "fairness" : null;
}

/** The summary is as it was at the opening, so the latest figure stands beside it. */
function courseWords(view, { metric, onset, start, end, now, latest, class: className }) {
  const format = metric in SIGNALS && metric !== "shifted" ? percent : figure;
  const time = (iso) => html`<time datetime=${iso} title=${iso}>${timeOf(iso, view.now)}</time>`;
  const isCurrent = !end && !view.isReport;
  return [
    end ? ["From ", time(onset), " to ", time(end)] : ["Since ", time(onset)],
    (end || isCurrent) && ` (${duration(Math.max(secondsOf(end ?? view.now) - secondsOf(onset), 0))})`,
    [" · opened ", time(start), isKnown(now) && isKnown(latest) && ` at ${format(now)}`],
    isKnown(now) &&
      isKnown(latest) && [" · ", html`<b class="latest">${isCurrent ? "now" : "last"} ${format(latest)}</b>`],
    !end && view.isReport && " · still open",
    isKnown(className) && !cardOfVariants(metric) && [" · class ", nameOf(className)],
  ];
}

function findingBanner(view, finding) {
  const { kind, severity, summary, feature, suspects } = finding;
  const ofClass = isKnown(finding.class) ? "classes" : "choices";
  const target = isKnown(feature) ? "features" : (cardOfVariants(finding.metric) ?? ofClass);
  const text =
    kind === "stream"
      ? summary
      : lead(view, finding, target, { where: whereOf(finding), class: finding.class }, summary);
  const items = suspects.map((suspect) => html`<li>${suspectWords(view, finding, suspect)}</li>`);
  return banner(
    finding.end && !view.isReport ? `${severity} closed` : severity,
    keyOf(finding),
    html`${flag(severity, severity === "critical" ? "Page" : "Warning")} <b class="summary">${text}</b>`,
    html`<div class="course">${courseWords(view, finding)}</div>`,
    items.length > 0 && html`<ol class="suspects" aria-label="Suspects">${items}</ol>`,
  );
}

export function findingBanners(view, most = MOST_UNFOLDED) {
  const banners = view.findings.map((finding) => findingBanner(view, finding));
  const rest = banners.splice(most);
  return [banners, rest.length > 0 && folded("more", counted(rest.length, "more finding"), rest)];
}

export function judgeNotes({ monitor: { learning, smallest_drops: drops } }) {
  return [
    learning.length > 0 &&
      folded(
        "learning",
        "The judge is still learning, and does not see everything",
        learning.map((text) => note(text)),
      ),
    drops.length > 0 &&
      folded(
        "smallest",
        "What size of drop this stream can show",
        drops.map(({ summary }) => note(summary)),
      ),
  ];
}

function listCard(view, id, title, findings) {
  const banners = findings.map((one) => findingBanner(view, one));
  return banners.length > 0 && card(id, title, "", scrolling(html`<div class="findings">${banners}</div>`));
}

/** Those that are open stand at the top of the page, as all of a report's do. */
export function periodFindingCard(view) {
  return (
    view.live &&
    listCard(
      view,
      "past",
      "Closed findings of this period",
      view.findings.filter(({ end }) => end),
    )
  );
}

export const closedFindingCard = (view) =>
  listCard(view, "closed", "Closed findings", view.monitor.findings.filter(({ end }) => end).reverse());
